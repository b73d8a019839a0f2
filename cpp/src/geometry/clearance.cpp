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

/// What the pairs that are done with show of the least distance.
struct LeastGap {
  double lower = kUnbounded;   ///< None of them is nearer.
  double enough = kUnbounded;  ///< A bound this high is within the tolerance, and so need not be sharpened.

  void include(double bound) {
    lower = std::min(lower, bound);
    enough = std::min(enough, bound);
  }
};

/// Includes their gap in `found`. Returns the unit direction from `a` to `b` at their nearest pieces.
Vec3<float> measure_bodies(const MovingPieces& a, const MovingPieces& b, LeastGap& found) {
  Vec3<float> toward{0, 0, 1};
  double nearest = kUnbounded;
  all_piece_pairs(a, b, found.lower, {}, [&](const MovingConvex& ours, const MovingConvex& theirs) {
    const GjkResult hulls =
        gjk([&](const Vec3<double>& direction) { return probe(ours.start, theirs.start, direction); },
            first_direction(ours.start, theirs.start), ours.start.shape.rounding + theirs.start.shape.rounding,
            [&](double lower, double upper) { return lower >= found.enough || upper - lower < tolerance(upper); });
    if (hulls.lower < nearest) {
      nearest = hulls.lower;
      toward = cast<float>(scaled(hulls.normal, -1.0));
    }
    const bool hulls_apart = hulls.upper > 0 && !hulls.overlaps;
    // A mesh may be further off than its hull.
    if (hulls_apart && !is_bound(ours, theirs))
      found.enough = std::min(found.enough, hulls.upper - tolerance(hulls.upper));
    double gap = hulls_apart || hulls.lower >= found.enough
                     ? hulls.lower
                     : proximity(ours.start, theirs.start, found.enough).distance;
    if (gap < found.enough && is_bound(ours, theirs)) {
      double of_surfaces = found.enough;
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
    found.include(gap);
    return found.lower > kDeepest;
  });
  return toward;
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
  [[nodiscard]] float extent(int body, const Vec3<float>& direction) const {
    return extent_along(arm_->body(body), lane_of(frames_[arm_->frame_of(body)], row_), direction);
  }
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

/// The pair of bodies with the least bound is measured, until no bound needs sharpening. The first bounds come from
/// enclosing spheres. The direction that served one pair then raises those of most others.
void measure_arms(const PlacedArm& a, const PlacedArm& b, LeastGap& found) {
  const bool one_base = a.model().shares_base_with(b.model());
  const BodyMask ours = one_base ? a.bodies() & kMovingBodies : a.bodies();
  std::array<PerBody, kBodyCount> bounds;  // From each body of a, to each of b.
  for_each_body(ours, [&](int body) {
    for (int half = 0; half < 2; ++half)
      bounds[body].lanes[half] = gaps(a.centre(body), a.radius(body), b.around(half));
    if (one_base) bounds[body].set(0, kInfinity);
  });
  const auto at_most = [](const PerBody& values, float limit) {
    return lane_bits(values.lanes[0] <= limit) | lane_bits(values.lanes[1] <= limit) << kLanes;
  };
  while (found.lower > kDeepest) {
    PerBody nearest{splat(kInfinity), splat(kInfinity)};
    for_each_body(ours, [&](int body) {
      for (int half = 0; half < 2; ++half) nearest.lanes[half] = min(nearest.lanes[half], bounds[body].lanes[half]);
    });
    const float bound = least(min(nearest.lanes[0], nearest.lanes[1]));
    if (!(bound < found.enough)) return found.include(bound);
    const int other = std::countr_zero(at_most(nearest, bound));
    BodyMask at_bound = 0;
    for_each_body(ours, [&](int body) { at_bound |= static_cast<unsigned>(bounds[body][other] <= bound) << body; });
    const int first = std::countr_zero(at_bound);
    bounds[first].set(other, kInfinity);
    const Vec3<float> toward = measure_bodies(a.body(first), b.body(other), found);

    BodyMask doubtful = 0, theirs = 0;
    for_each_body(ours, [&](int body) {
      const BodyMask near = at_most(bounds[body], static_cast<float>(found.enough));
      theirs |= near;
      doubtful |= static_cast<unsigned>(near != 0) << body;
    });
    PerBody fronts{splat(-kInfinity), splat(-kInfinity)};
    for_each_body(theirs, [&](int body) { fronts.set(body, -b.extent(body, scaled(toward, -1.0F))); });
    for_each_body(doubtful, [&](int body) {
      const float extent = a.extent(body, toward);
      for (int half = 0; half < 2; ++half)
        bounds[body].lanes[half] = max(bounds[body].lanes[half], fronts.lanes[half] - extent);
    });
  }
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
      LeastGap found;
      for (std::size_t a = 0; a < arm_count; ++a) {
        placed[a].select(static_cast<int>(row));
        for (std::size_t b = 0; b < a; ++b) measure_arms(placed[a], placed[b], found);
      }
      distances[first + row] = std::max(found.lower - kRounding, static_cast<double>(kDeepest));
    }
  }
}

}  // namespace duomind
