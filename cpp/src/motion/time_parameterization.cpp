#include "motion/time_parameterization.hpp"

#include <ruckig/ruckig.hpp>

#include "duomind/common/errors.hpp"
#include "duomind/motion/effort.hpp"

namespace duomind {
namespace {

/// What plans leave unused is what lets an arm begin to brake without leaving its path.
constexpr double kPlannedShare = 0.98;
constexpr double kCheckedShare = 0.995;
constexpr double kGridSeconds = kTickSeconds / 4;
constexpr double kMaxRate = 1.5;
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

/// The fastest rate at which to follow the legs, on a grid of their own time. A steady rate is always within limits.
class RateProfile {
 public:
  RateProfile(const StepLimits& limits, const Inertia& load, std::span<const TimedLeg> legs)
      : limits_(limits),
        legs_(legs),
        duration_(legs.back().start + legs.back().leg->duration()),
        last_(std::max(8, static_cast<int>(std::ceil(duration_ / kGridSeconds)))),
        spacing_(duration_ / last_) {
    std::vector<Config> grid;
    for (int index = 0; index <= last_; ++index) grid.push_back(position_at(legs, index * spacing_));
    effort_ = path_effort(limits.arm(), load, grid, spacing_);
    const double top_rate = legs.front().leg->steady() ? 1 : kMaxRate;
    for (int index = 0; index <= last_; ++index) {
      effort_.acceleration[index].steady /= kPlannedShare;
      effort_.acceleration[index].speeding /= kPlannedShare;
      const Config velocity = (grid[std::min(index + 1, last_)] - grid[std::max(index - 1, 0)]) / (2 * spacing_);
      const Config fastest = (limits.largest(grid[index], velocity) * (kCheckedShare / kTickSeconds)).max(1e3 * kTiny);
      squares_.push_back(
          std::min({top_rate * top_rate, (fastest / velocity.abs().max(kTiny)).square().minCoeff(),
                    effort_.acceleration[index].fastest_squared(), effort_.torque[index].fastest_squared()}));
    }
    limit_changes();
  }

  [[nodiscard]] const std::vector<double>& rates() const { return rates_; }

  /// The range of grid points that spans the path from one of its points to another.
  [[nodiscard]] std::pair<int, int> spanning(const TimedPath& path, int from, int to) const {
    const auto on_grid = [&](int point) {
      return path.leg_times[std::clamp<int>(point, 0, static_cast<int>(path.points.size()) - 1)] / spacing_;
    };
    return {static_cast<int>(on_grid(from)), std::min(static_cast<int>(std::ceil(on_grid(to))), last_) + 1};
  }

  /// Lowers the rate a little on the step from each of these points.
  void slow(const TimedPath& path, std::span<const int> points) {
    constexpr double kShare = 0.92;
    for (const int point : points) {
      const auto [from, to] = spanning(path, point, point + 1);
      for (int index = from; index < to; ++index) squares_[index] = std::pow(kShare * rates_[index], 2);
    }
    limit_changes();
  }

  [[nodiscard]] TimedPath timed(double pace) const {
    std::vector<double> times{0};
    for (int index = 0; index < last_; ++index) {
      times.push_back(times.back() + 2 * spacing_ / (rates_[index] + rates_[index + 1]));
    }
    // The grid only approximates the curve, so the points themselves have the last word.
    for (double ticks = std::ceil(times.back() / (pace * kTickSeconds)); ticks < kMaxTicks;) {
      TimedPath path;
      int index = 0;
      for (int tick = 0; tick < ticks; ++tick) {
        const double time = times.back() * tick / ticks;
        while (times[index + 1] < time) ++index;
        const double elapsed = time - times[index];
        const double gain = (rates_[index + 1] - rates_[index]) / (times[index + 1] - times[index]);
        path.leg_times.push_back(index * spacing_ + elapsed * (rates_[index] + gain * elapsed / 2));
        path.points.push_back(position_at(legs_, path.leg_times.back()));
      }
      path.leg_times.push_back(duration_);
      path.points.push_back(legs_.back().leg->points().back());
      const double factor = excess(limits_, path.points);
      if (factor <= 1) return path;
      ticks = std::max(ticks + 1, std::floor(ticks * factor));
    }
    return {};
  }

 private:
  void limit_changes() {
    const auto limit_change = [&](int index, int from, double sign) {
      const auto room = [&](int at) {
        return std::min(effort_.acceleration[at].room(squares_[from], sign),
                        effort_.torque[at].room(squares_[from], sign));
      };
      squares_[index] = std::min(squares_[index], squares_[from] + 2 * spacing_ * std::min(room(index), room(from)));
    };
    for (int index = last_ - 1; index >= 0; --index) limit_change(index, index + 1, -1);
    for (int index = 1; index <= last_; ++index) limit_change(index, index - 1, 1);
    rates_ = squares_;
    for (double& rate : rates_) rate = std::sqrt(rate);
  }

  const StepLimits& limits_;
  std::span<const TimedLeg> legs_;
  double duration_;
  int last_;
  double spacing_;
  PathEffort effort_;
  std::vector<double> squares_, rates_;
};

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
  jerk[kWidth] = kFingerAcceleration / kGridSeconds;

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
  return RateProfile(limits, load, legs).timed(pace);
}

TimedPath time_legs_slowed(const StepLimits& limits, const Inertia& load, std::span<const TimedLeg> legs, double pace,
                           const TooFast& too_fast) {
  constexpr int kRounds = 40;
  RateProfile profile(limits, load, legs);
  std::vector<double> checked_rates(profile.rates().size());
  for (int round = 0; round < kRounds; ++round) {
    TimedPath path = profile.timed(pace);
    if (path.points.empty()) break;
    // Steps whose rates have not changed have passed already.
    std::vector<int> changed;
    for (int point = 0; point + 1 < std::ssize(path.points); ++point) {
      const auto [from, to] = profile.spanning(path, point - 1, point + 2);
      if (!std::equal(checked_rates.begin() + from, checked_rates.begin() + to, profile.rates().begin() + from)) {
        changed.push_back(point);
      }
    }
    const std::optional<std::vector<int>> points = too_fast(path, std::move(changed));
    if (!points) break;
    if (points->empty()) return path;
    checked_rates = profile.rates();
    profile.slow(path, *points);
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
      for (const Effort& torque : path_effort(part.limits->arm(), *part.load, points, kTickSeconds).torque) {
        factor = std::max(factor, 1 / std::sqrt(torque.fastest_squared()));
      }
    }
    if (factor <= 1) return paths;
    ticks = std::max(ticks + 1, std::floor(ticks * factor));
  }
  return {};
}

}  // namespace duomind
