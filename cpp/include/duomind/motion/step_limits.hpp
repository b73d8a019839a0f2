// Commands are the control points of a cubic B-spline, one a tick. The curve's velocity and acceleration are averages
// of the points' first and second differences, so limits on those steps hold for the whole curve, between ticks too.
#pragma once

#include <span>

#include "duomind/geometry/arm_model.hpp"

namespace duomind {

/// An arm's limits, as bounds on the step from one control point to the next.
class StepLimits {
 public:
  explicit StepLimits(const ArmModel& arm);

  [[nodiscard]] const ArmModel& arm() const { return *arm_; }
  /// The most that a step may differ from the one before.
  [[nodiscard]] const Config& change() const { return change_; }
  /// The largest step from `position`, as magnitudes, in the direction that each entry of `heading` has.
  [[nodiscard]] Config largest(const Config& position, const Config& heading) const;
  /// The allowed step nearest to `wanted`, reached from `last` in a straight line where the speed envelope lets it.
  /// Here and below, `share` is how much of the acceleration limit may be used.
  [[nodiscard]] Config toward(const Config& position, const Config& last, const Config& wanted, double share = 1) const;
  /// The step that covers `distance` soonest in a straight line, and can still stop at its end.
  [[nodiscard]] Config straight(const Config& position, const Config& distance, double share) const;
  /// The nearest configuration that motion can reach.
  [[nodiscard]] Config clamp(const Config& config) const { return config.max(lower_).min(upper_); }
  /// The same posture, with each continuous joint within half a turn of `reference`.
  [[nodiscard]] Config nearest_turn(Config config, const Config& reference) const {
    arm_->chain().wind_near(reference.data(), config.data());
    return config;
  }
  [[nodiscard]] const Config& lower() const { return lower_; }
  [[nodiscard]] const Config& upper() const { return upper_; }

 private:
  const ArmModel* arm_;
  Config change_, lower_, upper_;
};

/// The largest step after which steps that shrink by `change` cover no more than `distance` in all.
double stoppable_step(double distance, double change);

/// How fast a path may be followed next, in points a tick: never faster than it was planned, which is 1.
struct RateRange {
  double slowest, fastest;

  [[nodiscard]] bool empty() const { return slowest > fastest; }
};

/// A path is the control points of a planned motion, joined by straight lines. Any steady rate along it is within
/// limits, so an arm can brake and go on without leaving it.
Config point_along(std::span<const Config> path, double progress);

/// The rates that keep the next step within limits, separately for those short of the path's next point and past it.
std::array<RateRange, 2> allowed_rates(const StepLimits& limits, std::span<const Config> path, double progress,
                                       const Config& last_step);

}  // namespace duomind
