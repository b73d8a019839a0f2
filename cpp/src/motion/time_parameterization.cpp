#include "motion/time_parameterization.hpp"

#include <ruckig/ruckig.hpp>

#include "duomind/common/errors.hpp"
#include "duomind/motion/effort.hpp"
#include "motion/speed_profile.hpp"

namespace duomind {
namespace {

/// What plans leave unused is what lets an arm begin to brake without leaving its path.
constexpr double kPlannedShare = 0.99;
constexpr double kCheckedShare = 0.998;
constexpr double kGridSeconds = kTickSeconds / 2;
/// A motion that would take longer than this many ticks has run into the closed end of a speed envelope.
constexpr double kMaxTicks = 30'000;
constexpr double kTiny = 1e-12;

Config accelerations(const StepLimits& limits) {
  return kPlannedShare * limits.change() / (kTickSeconds * kTickSeconds);
}

Config position_at(std::span<const TimedLeg> legs, double time) {
  Config position = legs.front().leg->points().front();
  for (const TimedLeg& timed : legs) {
    if (time > timed.start) position += timed.leg->offset(time - timed.start);
  }
  return position;
}

/// By what factor the points must be slowed down to obey the limits.
double excess(const StepLimits& limits, const std::vector<Config>& points) {
  double worst = 0;
  Config last_step = Config::Zero();
  for (std::size_t index = 0; index < points.size(); ++index) {
    const Config step = points[std::min(index + 1, points.size() - 1)] - points[index];
    worst = std::max({worst, (step.abs() / limits.largest(points[index], step).max(kTiny)).maxCoeff(),
                      std::sqrt(((step - last_step).abs() / (kCheckedShare * limits.change())).maxCoeff())});
    last_step = step;
  }
  return worst;
}

TimedPath traced(std::span<const TimedLeg> legs) {
  const double duration = legs.back().start + legs.back().leg->duration();
  const int count = std::max(8, static_cast<int>(std::ceil(duration / kGridSeconds)));
  TimedPath curve;
  curve.points.reserve(count + 1);
  for (int index = 0; index <= count; ++index) {
    curve.leg_times.push_back(duration * index / count);
    curve.points.push_back(index < count ? position_at(legs, curve.leg_times.back())
                                         : legs.back().leg->points().back());
  }
  return curve;
}

SpeedProfile fastest_along(const StepLimits& limits, const Inertia& load, const TimedPath& curve, double pace,
                           bool unhurried) {
  return {limits,
          load,
          curve,
          {.acceleration_share = kPlannedShare,
           .speed_share = kCheckedShare,
           // A move's first step may be a whole change of step, which is twice what an acceleration from rest covers
           // in a tick. That is as if it had begun half a tick earlier. So for its last.
           .end_seconds = pace * kTickSeconds / 2,
           .unhurried = unhurried}};
}

/// In the fewest whole ticks. The profile holds the limits only on average between its nodes, so the points themselves
/// have the last word.
TimedPath in_ticks(const StepLimits& limits, const SpeedProfile& profile, double pace) {
  for (double ticks = std::max(std::ceil(profile.duration() / (pace * kTickSeconds)), 1.0); ticks < kMaxTicks;) {
    TimedPath path = profile.sampled(static_cast<int>(ticks));
    const double factor = excess(limits, path.points);
    if (factor <= 1) return path;
    ticks = std::max(ticks + 1, std::floor(ticks * factor));
  }
  return {};
}

}  // namespace

struct Leg::Profile {
  ruckig::Trajectory<1> trajectory;
};

Leg::Leg(const StepLimits& limits, std::vector<Config> points, double steady_seconds)
    : points_(std::move(points)), steady_(steady_seconds > 0) {
  Config slope = Config::Zero();
  for (std::size_t index = 1; index < points_.size(); ++index) {
    slope = slope.max((points_[index] - points_[index - 1]).abs() * static_cast<double>(points_.size() - 1));
  }
  constexpr double kShortest = 1e-6;
  const double length = std::max(slope.maxCoeff(), kShortest);
  slope = (slope / length).max(kShortest);
  slope[0] = std::max(slope[0], slope.maxCoeff() < 1 ? 1.0 : 0.0);

  const ArmModel& arm = limits.arm();
  Config speed = Config::Constant(arm.width_speed());
  Config jerk = Config::Constant(1 / kShortest);
  for (int joint = 0; joint < arm.joint_count(); ++joint) {
    speed[joint] = arm.chain().joint(joint).limits.speed;
    jerk[joint] = arm.chain().joint(joint).limits.jerk;
  }
  // The fingers have no limit on acceleration, but a gentle one keeps their blends with other legs smooth.
  constexpr double kFingerAcceleration = 10;
  Config acceleration = accelerations(limits);
  acceleration[kWidth] = kFingerAcceleration;
  jerk[kWidth] = 2 * kFingerAcceleration / kGridSeconds;

  ruckig::InputParameter<1> input;
  input.current_position = {0};
  input.target_position = {length};
  input.max_velocity = {kCheckedShare * (speed / slope).minCoeff()};
  if (steady_) input.max_velocity[0] = std::min(input.max_velocity[0], length / steady_seconds);
  input.max_acceleration = {(acceleration / slope).minCoeff()};
  input.max_jerk = {(jerk / slope).minCoeff()};
  auto profile = std::make_shared<Profile>();
  if (ruckig::Ruckig<1>().calculate(input, profile->trajectory) < 0) {
    throw InputError(arm.name() + " has limits under which no motion can be timed");
  }
  duration_ = profile->trajectory.get_duration();
  profile_ = std::move(profile);
  length_ = length;
}

double Leg::share_at(double time) const {
  if (time >= duration_) return 1;
  std::array<double, 1> position{};
  profile_->trajectory.at_time(time, position);
  return std::clamp(position[0] / length_, 0.0, 1.0);
}

Config Leg::offset(double time) const {
  return point_along(points_, share_at(time) * static_cast<double>(points_.size() - 1)) - points_.front();
}

double Leg::time_at(double share) const {
  double early = 0;
  double late = duration_;
  for (int halving = 0; halving < 16; ++halving) {
    const double middle = (early + late) / 2;
    (share_at(middle) < share ? early : late) = middle;
  }
  return late;
}

TimedPath time_legs(const StepLimits& limits, const Inertia& load, std::span<const TimedLeg> legs, double pace) {
  return in_ticks(limits, fastest_along(limits, load, traced(legs), pace, legs.front().leg->steady()), pace);
}

TimedPath time_curve(const StepLimits& limits, const Inertia& load, const TimedPath& curve, double pace) {
  return in_ticks(limits, fastest_along(limits, load, curve, pace, false), pace);
}

TimedPath time_legs_slowed(const StepLimits& limits, const Inertia& load, std::span<const TimedLeg> legs, double pace,
                           const TooFast& too_fast) {
  constexpr int kRounds = 40;
  constexpr double kSlowing = 0.92;
  SpeedProfile profile = fastest_along(limits, load, traced(legs), pace, legs.front().leg->steady());
  std::vector<double> checked(profile.speeds().size(), -1);
  for (int round = 0; round < kRounds; ++round) {
    TimedPath path = in_ticks(limits, profile, pace);
    if (path.points.empty()) break;
    const int last = static_cast<int>(path.points.size()) - 1;
    const auto nodes = [&](int from, int to) {
      return profile.spanning(path.leg_times[std::max(from, 0)], path.leg_times[std::min(to, last)]);
    };
    // Steps whose speeds have not changed have passed already.
    std::vector<int> changed;
    for (int point = 0; point < last; ++point) {
      const auto [from, to] = nodes(point - 1, point + 2);
      if (!std::equal(checked.begin() + from, checked.begin() + to, profile.speeds().begin() + from)) {
        changed.push_back(point);
      }
    }
    const std::optional<std::vector<int>> points = too_fast(path, std::move(changed));
    if (!points) break;
    if (points->empty()) return path;
    checked = profile.speeds();
    std::vector<SpeedProfile::Nodes> stretches;
    for (const int point : *points) stretches.push_back(nodes(point, point + 1));
    profile.slow(stretches, kSlowing);
  }
  return {};
}

std::vector<std::vector<Config>> time_in_step(std::span<const LegInStep> parts) {
  // Each arm's tracking error strains the shared load, so they go more gently than they could.
  constexpr double kGentleness = 1.5;
  const Leg& slowest =
      std::ranges::max_element(parts, {}, [](const LegInStep& part) { return part.leg.duration(); })->leg;
  for (double ticks = std::ceil(kGentleness * slowest.duration() / kTickSeconds); ticks < kMaxTicks;) {
    std::vector<std::vector<Config>> paths;
    double factor = 0;
    for (const LegInStep& part : parts) {
      std::vector<Config>& points = paths.emplace_back();
      const auto last = static_cast<double>(part.leg.points().size() - 1);
      for (int tick = 0; tick <= ticks; ++tick) {
        points.push_back(point_along(part.leg.points(), last * slowest.share_at(slowest.duration() * (tick / ticks))));
      }
      factor = std::max(factor, excess(*part.limits, points));
      for (const Effort& torque : torque_efforts(part.limits->arm(), *part.load, points)) {
        factor = std::max(factor, 1 / std::sqrt(torque.fastest_squared()));
      }
    }
    if (factor <= 1) return paths;
    ticks = std::max(ticks + 1, std::floor(ticks * factor));
  }
  return {};
}

}  // namespace duomind
