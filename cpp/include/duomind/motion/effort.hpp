// What motion asks of the motors, as shares of what they can give.
#pragma once

#include <span>
#include <vector>

#include "duomind/geometry/arm_model.hpp"

namespace duomind {

/// At one point of a path that is followed at some rate, each joint uses the share
/// `standing` + `steady` x rate^2 + `speeding` x the rate's change a second, which must stay within -1 and 1.
struct Effort {
  Config standing, steady, speeding;

  /// The square of the fastest steady rate.
  [[nodiscard]] double fastest_squared() const;
  /// How fast the rate may rise (`sign` 1) or fall (-1); never less than zero.
  [[nodiscard]] double room(double rate_squared, double sign) const;
};

/// A point of a path, with its velocity and acceleration at the steady rate 1.
struct PathState {
  Config position, velocity, acceleration;
};

std::vector<Effort> torque_efforts(const ArmModel& arm, const Inertia& load, std::span<const PathState> states);
/// For control points, one a tick at rate 1, from rest to rest.
std::vector<Effort> torque_efforts(const ArmModel& arm, const Inertia& load, std::span<const Config> points);

/// How much of a change of step, and of the hardest brake after it, the motors can give. Neither is above 1.
struct StepShares {
  double change, brake;
};

/// `most_change` is the acceleration limit, as a change of step.
StepShares step_shares(const ArmModel& arm, const Inertia& load, const Config& position, const Config& last,
                       const Config& step, const Config& most_change);

}  // namespace duomind
