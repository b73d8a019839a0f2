#include "velocity_command.hpp"

#include <franka/rate_limiting.h>

#include <utility>

namespace duomind::fr3 {
namespace {

/// Together these damp an error critically [1/s].
constexpr double kPositionGain = 25, kVelocityGain = 100;
constexpr double kMaxCorrection = 0.1;  // rad/s
/// Robots report in single precision. Less than this [rad, rad/s] is rounding.
constexpr double kResolution = 1e-6;
constexpr double kJerkShare = 0.99, kSpeedReserve = 1e-5;
/// The rate limiter trails a falling speed limit by two cycles, so the limit is read further on [s].
constexpr double kLookAhead = 3e-3;

}  // namespace

Joints VelocityCommand::last_acceleration(const franka::RobotState& state) {
  const bool consecutive = std::exchange(seen_at_, state.time.toMSec()) + 1 == state.time.toMSec();
  const Joints before = std::exchange(seen_velocity_, joints_of(state.dq_d));
  // Simulated robots smooth `ddq_d`, and a jerk limit from there would hold every change of acceleration back.
  return consecutive ? Joints((seen_velocity_ - before) / franka::kDeltaT) : joints_of(state.ddq_d);
}

std::array<double, kJointCount> VelocityCommand::next(const franka::RobotState& state, const Joints& position,
                                                      const Joints& velocity, const Joints& acceleration) {
  const Joints last_velocity = joints_of(state.dq_d);
  const Joints accelerating = last_acceleration(state);
  const Joints error = position - joints_of(state.q_d);
  const Joints correction =
      (error.abs() < kResolution).select(0, kPositionGain * error).min(kMaxCorrection).max(-kMaxCorrection);
  // The last command was the mean velocity over the cycle that has just ended.
  const Joints velocity_error = velocity - acceleration * (franka::kDeltaT / 2) + correction - last_velocity;
  const Joints wanted = last_velocity + (acceleration + kVelocityGain * velocity_error) * franka::kDeltaT;

  std::array<double, kJointCount> ahead{}, command{};
  Joints::Map(ahead.data()) = joints_of(state.q_d) + last_velocity * kLookAhead;
  // This is the envelope that trajectories are planned in, and every libfranka for the FR3 has it.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
  const auto upper = franka::computeUpperLimitsJointVelocity(ahead);
  const auto lower = franka::computeLowerLimitsJointVelocity(ahead);
#pragma GCC diagnostic pop
  for (int joint = 0; joint < kJointCount; ++joint) {
    const bool stands = std::abs(wanted[joint]) < kResolution && correction[joint] == 0;
    command[joint] =
        franka::limitRate(std::max(upper[joint] - kSpeedReserve, 0.0), std::min(lower[joint] + kSpeedReserve, 0.0),
                          franka::kMaxJointAcceleration[joint], kJerkShare * franka::kMaxJointJerk[joint],
                          stands ? 0 : wanted[joint], state.dq_d[joint], accelerating[joint]);
  }
  return command;
}

}  // namespace duomind::fr3
