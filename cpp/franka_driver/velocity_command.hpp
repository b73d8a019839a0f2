#pragma once

#include <franka/robot_state.h>

#include "franka/link.hpp"

namespace duomind::fr3 {

inline Joints joints_of(const std::array<double, kJointCount>& values) { return Joints::Map(values.data()); }

/// The joint velocities that keep the robot's own command on a reference, given for the time of `state`.
/// They go on from that command within the FR3's limits, so they bridge lost packets too.
std::array<double, kJointCount> velocity_command(const franka::RobotState& state, const Joints& position,
                                                 const Joints& velocity, const Joints& acceleration);

}  // namespace duomind::fr3
