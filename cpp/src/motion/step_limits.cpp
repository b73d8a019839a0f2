#include "duomind/motion/step_limits.hpp"

namespace duomind {
namespace {

/// Keeps rounding from carrying a step over a limit.
constexpr double kLimitShare = 0.999;
/// Aiming to brake a little under the limit leaves room to correct.
constexpr double kBrakingShare = 0.98;
/// The speed envelope closes to nothing at its ends, so goals stay this far inside [rad].
constexpr double kEndGap = 1e-3;
constexpr double kLeastDivisor = 1e-30;

}  // namespace

StepLimits::StepLimits(const ArmModel& arm)
    : arm_(&arm), change_(Config::Ones()), lower_(Config::Zero()), upper_(Config::Zero()) {
  for (int joint = 0; joint < arm.joint_count(); ++joint) {
    change_[joint] = kLimitShare * arm.chain().joint(joint).limits.acceleration * kTickSeconds * kTickSeconds;
    lower_[joint] = arm.chain().envelope(joint).lower() + kEndGap;
    upper_[joint] = arm.chain().envelope(joint).upper() - kEndGap;
  }
  upper_[kWidth] = arm.max_width();
}

Config StepLimits::largest(const Config& position, const Config& heading) const {
  Config speed = Config::Constant(arm_->width_speed());
  for (int joint = 0; joint < arm_->joint_count(); ++joint) {
    const SpeedEnvelope& envelope = arm_->chain().envelope(joint);
    speed[joint] = heading[joint] > 0 ? envelope.speed_up(position[joint]) : envelope.speed_down(position[joint]);
  }
  return speed * kTickSeconds;
}

Config StepLimits::toward(const Config& position, const Config& last, const Config& wanted, double share) const {
  const double excess = ((wanted - last).abs() / change_).maxCoeff() / share;
  Config step = excess <= 1 ? wanted : Config(last + (wanted - last) / excess);
  step[kWidth] = wanted[kWidth];
  const Config bound = largest(position, step);
  return step.min(bound).max(-bound);
}

Config StepLimits::straight(const Config& position, const Config& distance, double share) const {
  Config span = distance.abs().max(kLeastDivisor);
  span[kWidth] = kLeastDivisor;
  const double covered = std::min(stoppable_step(1, std::min(1.0, share * kBrakingShare * (change_ / span).minCoeff())),
                                  (largest(position, distance).max(kLeastDivisor) / span).minCoeff());
  Config step = distance * covered;
  step[kWidth] = distance[kWidth];
  return step;
}

double stoppable_step(double distance, double change) {
  const double later_steps = std::floor((std::sqrt(1 + 8 * distance / change) - 1) / 2);
  return distance / (later_steps + 1) + change * later_steps / 2;
}

Config point_along(std::span<const Config> path, double progress) {
  const auto index = static_cast<std::size_t>(progress);
  if (index + 1 >= path.size()) return path.back();
  return path[index] + (path[index + 1] - path[index]) * (progress - static_cast<double>(index));
}

std::array<RateRange, 2> allowed_rates(const StepLimits& limits, std::span<const Config> path, double progress,
                                       const Config& last_step) {
  const double index = std::floor(progress);
  const double to_corner = index + 1 - progress;
  const Config corner = point_along(path, index + 1);
  const Config before = corner - point_along(path, index);
  const Config after = point_along(path, index + 2) - corner;

  // On either side of the corner, the step is `offset` + rate x `slope`.
  const auto solve = [&](const Config& offset, const Config& slope, double low, double high) {
    const Config inverse = (slope.abs() < kLeastDivisor).select(kLeastDivisor, slope).inverse();
    const Config middle = (last_step - offset);
    const Config one = (middle - limits.change()) * inverse;
    const Config other = (middle + limits.change()) * inverse;
    return RateRange{std::max(low, one.min(other).maxCoeff()), std::min(high, one.max(other).minCoeff())};
  };
  return {solve(Config::Zero(), before, 0, to_corner), solve((before - after) * to_corner, after, to_corner, 1)};
}

}  // namespace duomind
