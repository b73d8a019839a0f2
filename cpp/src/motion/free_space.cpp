#include "duomind/motion/free_space.hpp"

#include "duomind/motion/checks.hpp"
#include "motion/discrete_checker.hpp"

namespace duomind {

FreeSpace::FreeSpace(const Surroundings& surroundings, int arm, const Load& load, ZoneMask barred)
    : surroundings_(&surroundings),
      index_(checked_arm(*surroundings.scene, arm)),
      load_(load.object),
      barred_(barred),
      limits_(surroundings.scene->arms[arm]),
      sweep_(surroundings.scene->arms[arm]) {
  sweep_.carry(load.body);
}

DiscreteChecker FreeSpace::discrete_checker() const { return {*surroundings_, index_, traced(), barred_}; }

std::optional<Blocker> FreeSpace::check(const SweptArm& mover) const {
  if (const auto found = surroundings_->zone_blocker(mover.claim, barred_)) return found;
  return surroundings_->blocker(index_, mover);
}

std::optional<Blocker> FreeSpace::blocker_at(const Config& config, std::span<const Touch> touches) {
  sweep_.rest_at(config);
  return check(traced(touches));
}

std::optional<Blocker> FreeSpace::blocker_between(const Config& from, const Config& to,
                                                  std::span<const Touch> touches) {
  // Over this much turning of all joints together [rad], a proof loses about this much [m], and less by the square.
  constexpr double kStepLength = 0.08, kLoss = 0.001;
  const auto check_in_steps = [&](double length) {
    sweep_.trace_line(from, to, 1 + static_cast<int>((to - from).abs().sum() / length));
    return check(traced(touches, 0));
  };
  const std::optional<Blocker> found = check_in_steps(kStepLength);
  // With small margins that loss is too much, so a refusal is checked again more finely.
  const double distance = std::max(surroundings_->scene->obstacle_margin + arm().tracking().at_rest, 1e-4F);
  return found && distance < 2 * kLoss ? check_in_steps(kStepLength * std::sqrt(distance / (4 * kLoss))) : found;
}

std::optional<Blocker> FreeSpace::blocker_along(std::span<const Config> points, std::span<const Touch> touches) {
  for (std::size_t index = 1; index < points.size(); ++index) {
    if (const auto found = blocker_between(points[index - 1], points[index], touches)) return found;
  }
  return std::nullopt;
}

std::optional<Blocker> FreeSpace::steps_blocker(StepRange steps, std::span<const Touch> touches, int ahead) const {
  return check({Stretch{&sweep_, {steps.from + 1, steps.to + 1}, steps.from + 1 - ahead}.with_stops(), load_, touches});
}

}  // namespace duomind
