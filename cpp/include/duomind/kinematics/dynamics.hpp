// Inverse dynamics. At long reach, a joint runs out of torque before it reaches its acceleration limit.
#pragma once

#include <span>
#include <vector>

#include "duomind/common/simd.hpp"
#include "duomind/kinematics/chain.hpp"

namespace duomind {

/// Mass [kg], and its first and second moments about a frame's origin, so that parts simply add.
struct Inertia {
  float mass = 0;
  Eigen::Vector3f moment = Eigen::Vector3f::Zero();
  Eigen::Matrix3f rotational = Eigen::Matrix3f::Zero();

  /// `about_centre` is along the frame's axes.
  static Inertia at(double mass, const Eigen::Vector3d& centre, const Eigen::Matrix3d& about_centre);
  Inertia operator+(const Inertia& other) const {
    return {mass + other.mass, moment + other.moment, rotational + other.rotational};
  }
};

/// A joint's motor, and the link that it moves.
struct Drive {
  Inertia link;  ///< In the joint's frame.
  float rotor;   ///< The motor's own inertia, as the joint feels it.
  float torque;  ///< What is left to move the arm with, after friction and a reserve for control.
};

/// One joint in eight states.
struct alignas(kLaneAlignment) JointLanes {
  Float8 position, velocity, acceleration;
};

/// The torque of each free joint, as a share of its drive's, with gravity along the base frame's -z and `load` on the
/// last link. There is a drive for each link. That of a mimic joint has no motor: its leader's moves both.
void torque_shares(const Chain& chain, std::span<const Drive> drives, const Inertia& load,
                   std::span<const JointLanes> joints, Float8* shares) noexcept;

}  // namespace duomind
