#include "duomind/geometry/clearance.hpp"

#include <bit>

#include "geometry/body_extent.hpp"
#include "geometry/piece_search.hpp"

namespace duomind {
namespace {

/// A deeper overlap is not measured [m].
constexpr float kDeepest = -0.03F;
/// More than single precision loses within 50 m of the origin.
constexpr double kRounding = 2e-5;
/// Whole turns are taken off angles beyond this [rad], which single precision would blur.
constexpr double kLargestAngle = 8;

/// How much a distance may be understated by [m], which saves most of the work of finding it.
double tolerance(double distance) { return std::clamp(distance / 10, 1e-4, 0.02); }

/// From one sphere to each of eight.
Float8 gaps(const Vec3<float>& centre, float radius, const SphereBlock& others) {
  const Vec3<Float8> apart = others.centre - in_all_lanes(centre);
  return sqrt(dot(apart, apart)) - others.radius - radius;
}

/// A lower bound on the gap, within the tolerance, or `best` if that is less. `toward` takes its direction.
double lower_to_bodies(double best, const MovingPieces& a, const MovingPieces& b, Vec3<float>& toward) {
  all_piece_pairs(a, b, best, {}, [&](const MovingConvex& ours, const MovingConvex& theirs) {
    const GjkResult hulls =
        gjk([&](const Vec3<double>& direction) { return probe(ours.start, theirs.start, direction); },
            first_direction(ours.start, theirs.start), ours.start.shape.rounding + theirs.start.shape.rounding,
            [&](double lower, double upper) { return lower >= best || upper - lower < tolerance(upper); });
    if (hulls.lower >= best) return true;
    toward = cast<float>(scaled(hulls.normal, -1.0));
    double gap = hulls.upper > 0 && !hulls.overlaps ? hulls.lower : proximity(ours.start, theirs.start, best).distance;
    if (is_bound(ours, theirs)) {
      double of_surfaces = best;
      int budget = std::numeric_limits<int>::max();
      const auto apart = [&](const MovingConvex& one, const MovingConvex& other, Vec3<double>& normal) {
        if (plane_between(one.start, other.start, std::max(of_surfaces, kTouching), normal)) return true;
        if (is_bound(one, other)) return false;
        const double distance = proximity(one.start, other.start, kUnbounded, kTouching).distance;
        of_surfaces = std::min(of_surfaces, distance - tolerance(distance));
        return distance >= kTouching;
      };
      if (MeshSearch(budget, apart).finds_apart(ours, theirs, hulls.normal)) gap = std::max(gap, of_surfaces);
    }
    best = std::min(best, gap);
    return best > kDeepest;
  });
  return best;
}

/// One arm in one of eight rows.
class PlacedArm {
 public:
  void place(const ArmModel& arm, std::span<const Config> rows) {
    arm_ = &arm;
    arm.place(rows, frames_);
    std::array<Vec3<Float8>, kBodyCount> centres{};
    PerBody radii{splat(-kInfinity), splat(-kInfinity)};
    for_each_body(arm.bodies(), [&](int body) {
      centres[body] = frames_[arm.frame_of(body)].apply(arm.body(body).centre);
      radii.set(body, arm.body(body).radius);
    });
    for (int half = 0; half < 2; ++half) {
      const auto by_row = std::span(centres).subspan(static_cast<std::size_t>(half) * kLanes).first<kLanes>();
      transpose(by_row);
      for (int row = 0; row < kLanes; ++row) around_[row][half] = {by_row[row], radii.lanes[half]};
    }
  }

  void select(int row) { row_ = row; }

  [[nodiscard]] const ArmModel& model() const { return *arm_; }
  [[nodiscard]] BodyMask bodies() const { return arm_->bodies(); }
  /// The spheres around bodies 0 to 7, or 8 to 15.
  [[nodiscard]] const SphereBlock& around(int half) const { return around_[row_][half]; }
  [[nodiscard]] Vec3<float> centre(unsigned body) const { return lane_of(around(body / kLanes).centre, body % kLanes); }
  [[nodiscard]] float radius(int body) const { return arm_->body(body).radius; }
  [[nodiscard]] MovingBody body(int body) const {
    const Rigid<float> pose = lane_of(frames_[arm_->frame_of(body)], row_);
    const auto width = static_cast<float>(arm_->max_width());
    return {&arm_->body(body), pose, pose, 0, 0, {width, width}};
  }

 private:
  const ArmModel* arm_ = nullptr;
  int row_ = 0;
  ArmFrames<Float8> frames_;
  std::array<std::array<SphereBlock, 2>, kLanes> around_;
};

/// Only bodies whose enclosing spheres are nearer than the best so far are measured.
float lower_to_arms(float best, const PlacedArm& a, const PlacedArm& b) {
  std::array<std::array<Float8, 2>, kBodyCount> bounds;
  const auto bound_of = [&](unsigned body, unsigned other) { return bounds[body][other / kLanes][other % kLanes]; };
  const bool one_base = a.model().shares_base_with(b.model());
  const BodyMask ours = one_base ? a.bodies() & kMovingBodies : a.bodies();
  std::array nearest{splat(kInfinity), splat(kInfinity)};  // For each body of b.
  for_each_body(ours, [&](int body) {
    for (int half = 0; half < 2; ++half) {
      bounds[body][half] = gaps(a.centre(body), a.radius(body), b.around(half));
      if (one_base && half == 0) bounds[body][0][0] = kInfinity;
      nearest[half] = min(nearest[half], bounds[body][half]);
    }
  });
  const float bound = least(min(nearest[0], nearest[1]));
  if (bound >= best) return best;

  const auto at_most = [](const std::array<Float8, 2>& values, float limit) {
    return lane_bits(values[0] <= limit) | lane_bits(values[1] <= limit) << kLanes;
  };
  Vec3<float> toward{};
  const auto measure = [&](int body, int other) {
    const MovingBody ours = a.body(body), theirs = b.body(other);
    // Most pairs are ruled out along the line between their centres, or along the one that served the last pair.
    if (dot(toward, toward) > 0 &&
        (gap_along(ours, theirs, toward) >= best || gap_along(ours, theirs, b.centre(other) - a.centre(body)) >= best))
      return;
    best = static_cast<float>(lower_to_bodies(best, ours, theirs, toward));
  };
  // The likeliest pair goes first, and rules out most of the others.
  const int nearest_other = std::countr_zero(at_most(nearest, bound));
  int nearest_body = 0;
  for_each_body(ours, [&](int body) { nearest_body = bound_of(body, nearest_other) == bound ? body : nearest_body; });
  measure(nearest_body, nearest_other);
  bounds[nearest_body][nearest_other / kLanes][nearest_other % kLanes] = kInfinity;

  std::array<std::uint64_t, kBodyCount / 4> pairs{};
  for_each_body(ours, [&](unsigned body) {
    pairs[body / 4] |= std::uint64_t{at_most(bounds[body], best)} << (body % 4 * kBodyCount);
  });
  for (int word = 0; word < std::ssize(pairs) && best > kDeepest; ++word) {
    for (std::uint64_t left = pairs[word]; left != 0; left &= left - 1) {
      const int body = 4 * word + std::countr_zero(left) / kBodyCount;
      const int other = std::countr_zero(left) % kBodyCount;
      if (bound_of(body, other) < best) measure(body, other);
    }
  }
  return best;
}

Config open_handed(const ArmModel& arm, const double* q) {
  Config config = Config::Zero();
  for (int joint = 0; joint < arm.joint_count(); ++joint) {
    const bool wound = std::abs(q[joint]) > kLargestAngle && arm.chain().periodic(joint);
    config[joint] = wound ? std::atan2(std::sin(q[joint]), std::cos(q[joint])) : q[joint];
  }
  config[kWidth] = arm.max_width();
  return config;
}

}  // namespace

void clearance(const Scene& scene, const double* Q, int stride, std::span<double> distances) {
  const std::size_t arm_count = scene.arms.size();
  thread_local std::vector<PlacedArm> scratch;
  if (scratch.size() < arm_count) scratch.resize(arm_count);
  const std::span placed(scratch);

  for (std::size_t first = 0; first < distances.size(); first += kLanes) {
    const std::size_t row_count = std::min<std::size_t>(kLanes, distances.size() - first);
    for (std::size_t index = 0; index < arm_count; ++index) {
      const ArmModel& arm = scene.arms[index];
      std::array<Config, kLanes> rows;
      for (std::size_t row = 0; row < row_count; ++row) {
        rows[row] = open_handed(arm, Q + ((first + row) * arm_count + index) * stride);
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
