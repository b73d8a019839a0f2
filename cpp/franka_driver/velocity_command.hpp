#pragma once

#include <franka/robot_state.h>

#include "franka/link.hpp"

namespace duomind::fr3 {

inline Joints joints_of(const std::array<double, kJointCount>& values) { return Joints::Map(values.data()); }

/// Gives the joint velocities that keep the robot's own command on a reference. They go on from that command within the
/// FR3's limits, so they bridge lost packets too.
class VelocityCommand {
 public:
  /// The reference is for the time of `state`.
  std::array<double, kJointCount> next(const franka::RobotState& state, const Joints& position, const Joints& velocity,
                                       const Joints& acceleration);

 private:
  Joints last_acceleration(const franka::RobotState& state);

  std::uint64_t seen_at_ = 0;  ///< On the robot's clock [ms].
  Joints seen_velocity_ = Joints::Zero();
};

}  // namespace duomind::fr3
