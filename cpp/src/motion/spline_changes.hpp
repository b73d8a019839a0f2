#pragma once

#include "duomind/common/random.hpp"
#include "motion/spline_path.hpp"

namespace duomind {

/// Random changes to one arm's path, for a local search. They keep its ends, but not its limits.
/// `middle` is the control point, with a fraction, around which the path should change.
class SplineChanges {
 public:
  /// Both must outlive it.
  SplineChanges(const StepLimits& limits, Random& random) : limits_(&limits), random_(&random) {}

  /// A step down the gradient, in which no joint goes further than `stride` [rad].
  void descend(SplinePath& path, SplinePath::Points gradient, double stride);
  /// Takes back some of what joints go beyond the ends of a stretch, or draws them toward the line between those.
  void straighten(SplinePath& path);
  /// Makes joints earlier or later, which adds nothing to their travel.
  void retime(SplinePath& path, double middle);
  /// A detour of up to between `least` and 1 rad a joint: in any direction, or one that draws the arm in.
  void swerve(SplinePath& path, double middle, double least);

 private:
  /// A smooth rise from 0 to 1 at `middle` and back, which is 0 at both ends of the path.
  std::array<double, SplinePath::kSpans> bump(double middle);
  /// 1 for one joint, for some or for all.
  Config some_joints();

  const StepLimits* limits_;
  Random* random_;
};

}  // namespace duomind
