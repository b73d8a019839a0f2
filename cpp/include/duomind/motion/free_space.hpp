#pragma once

#include "duomind/geometry/surroundings.hpp"
#include "duomind/motion/step_limits.hpp"

namespace duomind {

class DiscreteChecker;

/// Plans keep this much more than the margins [m], so the guard finds nothing to object to.
inline constexpr float kPlanningPad = 0.001F;

/// Moves keep less in a cell whose margins are thinner than that, or its tight goals could not be reached.
inline float move_pad(const Scene& scene) {
  return std::clamp(2 * scene.obstacle_margin, kPlanningPad / 5, kPlanningPad);
}

/// Where one arm, with its load, may plan to go among things that stand still.
class FreeSpace {
 public:
  /// `barred` are the zones that its hand must stay out of.
  FreeSpace(const Surroundings& surroundings, int arm, const Load& load, ZoneMask barred);

  /// The same arm and load in other surroundings of the same scene.
  [[nodiscard]] FreeSpace among(const Surroundings& surroundings) const {
    FreeSpace other = *this;
    other.surroundings_ = &surroundings;
    return other;
  }

  [[nodiscard]] const Surroundings& surroundings() const { return *surroundings_; }
  [[nodiscard]] const StepLimits& limits() const { return limits_; }
  [[nodiscard]] const ArmModel& arm() const { return limits_.arm(); }

  std::optional<Blocker> blocker_at(const Config& config, std::span<const Touch> touches = {});
  /// Along the straight line in joint space. What is too near at `from` already must only come no nearer.
  std::optional<Blocker> blocker_between(const Config& from, const Config& to, std::span<const Touch> touches = {});
  std::optional<Blocker> blocker_along(std::span<const Config> points, std::span<const Touch> touches = {});

  /// Follows control points at their own speed, for `steps_blocker`.
  void trace(std::span<const Config> points) { sweep_.trace_from_rest(points); }
  /// What the guard would object to on these steps from point to point, the robot's own stop included, when it
  /// sees them `ahead` steps before they begin.
  [[nodiscard]] std::optional<Blocker> steps_blocker(StepRange steps, std::span<const Touch> touches,
                                                     int ahead = 0) const;

  /// For the surroundings as they are now. It must not outlive this.
  [[nodiscard]] DiscreteChecker discrete_checker() const;

  /// What the last check traced.
  [[nodiscard]] SweptArm traced(std::span<const Touch> touches = {}, int now = Stretch::kNever) const {
    return {{&sweep_, sweep_.all(), now}, load_, touches};
  }

 private:
  [[nodiscard]] std::optional<Blocker> check(const SweptArm& mover) const;

  const Surroundings* surroundings_;
  int index_, load_;
  ZoneMask barred_;
  StepLimits limits_;
  Sweep sweep_;
};

}  // namespace duomind
