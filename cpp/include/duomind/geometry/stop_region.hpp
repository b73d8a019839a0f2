// Where a robot may go once it is cut off and stops by itself.
#pragma once

#include "duomind/geometry/arm_model.hpp"

namespace duomind {

/// The configurations `centre` + s x `along` + an offset within `half`, for s from -1 to 1. The line is the motion that
/// the joints make together, and the box is what each may add alone.
struct JointRegion {
  using Values = Eigen::Array<float, kConfigSize, 1>;

  Config centre;
  Values along, half;
  Values speed;  ///< At the cut.

  /// The most that each entry differs from the centre.
  [[nodiscard]] Values extent() const { return along.abs() + half; }
  [[nodiscard]] bool moves_joints() const { return (extent().head<kMaxArmJoints>() > 0).any(); }
  /// It may miss a region that only just fits.
  [[nodiscard]] bool contains(const JointRegion& other) const;
};

/// All that the arm passes through if it is cut off during one step of a spline. `points` are the step's four control
/// points, and then any that follow.
JointRegion stop_region(const ArmModel& arm, std::span<const Config> points);

/// A region, and the arm at its centre.
struct PlacedRegion {
  PlacedRegion() {}  // NOLINT(modernize-use-equals-default): most are never used, so they are not zeroed

  /// Through one link's joint, a unit speed of `entry` gives the point p the velocity `angular` x p + `linear`.
  struct Twist {
    Vec3<float> angular, linear;
    int entry;
  };

  /// `poses` holds the arm at the region's centre in that lane.
  void place(const ArmModel& arm, const Body& load, const ArmFrames<Float8>& poses, int lane);

  std::array<SphereBlock, 2> around;  ///< One sphere around each body.
  PerBody speeds;                     ///< At the cut, which set the tracking allowance.
  JointRegion joints;
  ArmFrames<float> frames;
  std::array<Twist, kMaxArmJoints> twists;
};

}  // namespace duomind
