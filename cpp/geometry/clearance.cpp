#include "geometry/clearance.hpp"

#include <bit>

namespace duomind {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
/// Two bodies' spheres can overlap this much while the bodies are apart, so a deeper overlap says nothing more.
constexpr float kDeepest = -0.03F;
/// More than single precision loses within 50 m of the origin.
constexpr double kRounding = 2e-5;

Float8 gaps(const Vec3<float>& centre, float radius, const SphereBlock& others) {
  const Vec3<Float8> apart{others.centre.x - centre.x, others.centre.y - centre.y, others.centre.z - centre.z};
  return sqrt(dot(apart, apart)) - others.radius - radius;
}

Float8 gaps(const SphereBlock& spheres, int lane, const SphereBlock& others) {
  return gaps({spheres.centre.x[lane], spheres.centre.y[lane], spheres.centre.z[lane]}, spheres.radius[lane], others);
}

/// One arm in one of eight rows. A body's spheres are moved into the world when first needed.
class PlacedArm {
 public:
  void place(const ArmModel& arm, std::span<const Config> rows) {
    arm_ = &arm;
    arm.place(rows, frames_);
    for (BodyMask bodies = arm.bodies(); bodies != 0; bodies &= bodies - 1) {
      const int body = std::countr_zero(bodies);
      centres_[body] = frames_[arm.frame_of(body)].apply(arm.body(body).centre);
    }
  }

  void select(int row) {
    row_ = row;
    placed_ = 0;
    around_.fill(SphereBlock{Vec3<Float8>{}, splat(-kInfinity)});
    for (BodyMask bodies = arm_->bodies(); bodies != 0; bodies &= bodies - 1) {
      const int body = std::countr_zero(bodies);
      SphereBlock& block = around_[body / kLanes];
      block.centre.x[body % kLanes] = centres_[body].x[row];
      block.centre.y[body % kLanes] = centres_[body].y[row];
      block.centre.z[body % kLanes] = centres_[body].z[row];
      block.radius[body % kLanes] = arm_->body(body).radius;
    }
  }

  [[nodiscard]] BodyMask bodies() const { return arm_->bodies(); }
  /// The spheres around bodies 0 to 7, or 8 to 15.
  [[nodiscard]] const SphereBlock& around(int half) const { return around_[half]; }

  std::span<const SphereBlock> spheres(int index) {
    const Body& body = arm_->body(index);
    if ((placed_ >> index & 1U) == 0) {
      const Rigid<float> pose = lane_of(frames_[arm_->frame_of(index)], row_);
      for (int block = 0; block < body.block_count; ++block) {
        spheres_[index][block] = {pose.apply(body.blocks[block].centre), body.blocks[block].radius};
      }
      placed_ |= 1U << index;
    }
    return std::span(spheres_[index]).first(body.block_count);
  }

 private:
  const ArmModel* arm_ = nullptr;
  int row_ = 0;
  BodyMask placed_ = 0;
  ArmFrames<Float8> frames_;
  std::array<Vec3<Float8>, kBodyCount> centres_;
  std::array<SphereBlock, 2> around_;
  std::array<std::array<SphereBlock, Body::kMaxBlocks>, kBodyCount> spheres_;
};

float lower_to_bodies(float best, PlacedArm& a, int body_a, PlacedArm& b, int body_b) {
  const auto others = b.spheres(body_b);
  Float8 gap = splat(best);
  for (const SphereBlock& block : a.spheres(body_a)) {
    unsigned lanes = lane_bits(gaps(b.around(body_b / kLanes), body_b % kLanes, block) < best);
    for (; lanes != 0; lanes &= lanes - 1) {
      for (const SphereBlock& other : others) gap = min(gap, gaps(block, std::countr_zero(lanes), other));
    }
  }
  return least(gap);
}

float lower_to_arms(float best, PlacedArm& a, PlacedArm& b) {
  std::array<PerBody, kBodyCount> bounds;
  float nearest = kInfinity;
  int nearest_body = 0;
  for (BodyMask bodies = a.bodies(); bodies != 0; bodies &= bodies - 1) {
    const int body = std::countr_zero(bodies);
    for (int half = 0; half < 2; ++half) {
      bounds[body].lanes[half] = gaps(a.around(body / kLanes), body % kLanes, b.around(half));
    }
    const float bound = least(min(bounds[body].lanes[0], bounds[body].lanes[1]));
    nearest_body = bound < nearest ? body : nearest_body;
    nearest = std::min(nearest, bound);
  }
  if (nearest >= best) return best;

  const auto at_most = [&](int body, float limit) {
    return lane_bits(bounds[body].lanes[0] <= limit) | lane_bits(bounds[body].lanes[1] <= limit) << kLanes;
  };
  // The likeliest pair goes first, and rules out most of the others.
  const int nearest_other = std::countr_zero(at_most(nearest_body, nearest));
  best = lower_to_bodies(best, a, nearest_body, b, nearest_other);
  bounds[nearest_body].set(nearest_other, kInfinity);
  for (BodyMask bodies = a.bodies(); bodies != 0 && best > kDeepest; bodies &= bodies - 1) {
    const int body = std::countr_zero(bodies);
    for (BodyMask others = at_most(body, best); others != 0; others &= others - 1) {
      const int other = std::countr_zero(others);
      if (bounds[body][other] < best) best = lower_to_bodies(best, a, body, b, other);
    }
  }
  return best;
}

}  // namespace

void clearance(const Scene& scene, const double* Q, int stride, std::span<double> distances) {
  const std::size_t arm_count = scene.arms.size();
  thread_local std::vector<PlacedArm> placed;
  if (placed.size() < arm_count) placed.resize(arm_count);

  for (std::size_t first = 0; first < distances.size(); first += kLanes) {
    const std::size_t row_count = std::min<std::size_t>(kLanes, distances.size() - first);
    for (std::size_t index = 0; index < arm_count; ++index) {
      const ArmModel& arm = scene.arms[index];
      std::array<Config, kLanes> rows;
      for (std::size_t row = 0; row < row_count; ++row) {
        std::copy_n(Q + ((first + row) * arm_count + index) * stride, arm.joint_count(), rows[row].data());
        rows[row][kWidth] = arm.max_width();
      }
      placed[index].place(arm, std::span(rows).first(row_count));
    }
    for (std::size_t row = 0; row < row_count; ++row) {
      float best = kInfinity;
      for (std::size_t a = 0; a < arm_count; ++a) {
        placed[a].select(static_cast<int>(row));
        for (std::size_t b = 0; b < a; ++b) best = lower_to_arms(best, placed[a], placed[b]);
      }
      distances[first + row] = std::max(best - kRounding, static_cast<double>(kDeepest));
    }
  }
}

}  // namespace duomind
