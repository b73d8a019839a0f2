// The path is cut at its sharp corners into runs. Each run is smoothed, and is followed at a steady speed between two
// ramps. The ramps of neighbours overlap and their motions add, which rounds the corner between them.
#include "motion/steady_timing.hpp"

#include "duomind/motion/effort.hpp"
#include "kinematics/forward.hpp"

namespace duomind {
namespace {

constexpr double kEndRampSeconds = 0.16;
/// Over how long a change of direction is spread [s], in the order tried. Longer is gentler, but further off the lines.
constexpr std::array kBlendSeconds{0.08, 0.1, 0.125, 0.16, 0.05};
constexpr double kSampleSeconds = kTickSeconds / 4;
/// How far one corner is rounded [m, rad].
constexpr double kRoundingLength = 0.001, kRoundingAngle = 0.015;

// What the command keeps to. The rest of 2 mm, 2 degrees, 5%, 0.2 s and 0.1 s is left for the robot's tracking.
constexpr double kStrayLength = 0.0013, kStrayAngle = 0.025, kSpeedError = 0.03;
constexpr double kEndSeconds = 0.17, kCornerSeconds = 0.075;
/// What is left of the limits lets the arm brake without leaving its path.
constexpr double kSteadyShare = 0.95;

bool is_within(const Pose& one, const Pose& other, double length, double angle) {
  // The norm of two rotations' difference is about root 2 times their angle.
  return (one.translation() - other.translation()).norm() <= length &&
         (one.linear() - other.linear()).squaredNorm() <= 2 * angle * angle;
}

/// Each point becomes the mean of those up to `reach` away. The ends are mirrored through themselves, and so stay.
std::vector<Config> moving_average(const std::vector<Config>& points, int reach) {
  const int last = static_cast<int>(points.size()) - 1;
  const auto at = [&](int index) -> Config {
    if (index < 0) return 2 * points.front() - points[-index];
    return index > last ? Config(2 * points.back() - points[2 * last - index]) : points[index];
  };
  std::vector<Config> means = points;
  Config sum = (2 * reach + 1) * points.front();
  for (int index = 1; index < last; ++index) {
    sum += at(index + reach) - at(index - reach - 1);
    means[index] = sum / (2 * reach + 1);
  }
  return means;
}

/// How far something has gone, in seconds at full speed, that speeds up evenly over `ramp` around time zero.
double ramped(double time, double ramp) {
  return time >= ramp / 2 ? time : std::pow(std::max(time + ramp / 2, 0.0), 2) / (2 * ramp);
}

struct Run {
  double length;                   ///< Along the straight lines [m].
  double swerve;                   ///< Of the corner at its end.
  std::vector<Config> exact;       ///< Evenly spaced along the lines.
  std::vector<Pose> X_world_tool;  ///< At each of them.

  std::vector<Config> smooth{};
  std::vector<double> seconds{};  ///< That the tool takes to each smooth point, at full speed.
  double start = 0, end = 0;      ///< The middles of its ramps [s].
  double first_ramp = 0, last_ramp = 0;

  /// Smooths over `blend` seconds, or as much less as keeps it near the lines.
  void smooth_over(const Chain& chain, double blend, double speed) {
    const int last = static_cast<int>(exact.size()) - 1;
    for (int reach = std::min(static_cast<int>(std::lround(blend / kSampleSeconds / 2)), last);; --reach) {
      smooth = moving_average(exact, reach);
      seconds.assign(1, 0);
      Eigen::Vector3d before = X_world_tool.front().translation();
      for (int index = 1; index <= last; ++index) {
        const Pose X_world_smooth = tool_pose(chain, smooth[index].data());
        if (reach > 0 && !is_within(X_world_smooth, X_world_tool[index], kRoundingLength, kRoundingAngle)) break;
        seconds.push_back(seconds.back() + (X_world_smooth.translation() - before).norm() / speed);
        before = X_world_smooth.translation();
      }
      if (seconds.size() == smooth.size()) return;
    }
  }

  /// The smooth points' index at that time, with its fraction.
  [[nodiscard]] double index_at(double time) const {
    const double gone = std::max(ramped(time - start, first_ramp) - ramped(time - end, last_ramp), 0.0);
    const auto next = std::ranges::upper_bound(seconds, gone);
    const auto index = static_cast<double>(next - seconds.begin() - 1);
    return next == seconds.end() ? index : index + (gone - next[-1]) / (*next - next[-1]);
  }
};

class SteadyTimer {
 public:
  SteadyTimer(const StepLimits& limits, const Inertia& load, const ToolPath& path, std::span<const Config> configs,
              double speed)
      : limits_(limits), chain_(limits.arm().chain()), load_(load), path_(path), configs_(configs), speed_(speed) {
    double start = 0;
    for (const ToolPath::Waypoint& waypoint : path.waypoints()) {
      if (waypoint.swerve == 0 && &waypoint != &path.waypoints().back()) continue;
      Run& run = runs_.emplace_back(Run{waypoint.distance - start, waypoint.swerve, {}, {}});
      const int count = 1 + static_cast<int>(run.length / (speed * kSampleSeconds));
      for (int index = 0; index <= count; ++index) {
        run.exact.push_back(exact_at(start + run.length * index / count));
        run.X_world_tool.push_back(tool_pose(chain_, run.exact.back().data()));
      }
      start = waypoint.distance;
    }
  }

  SteadyTiming attempt(double blend) {
    schedule(blend);
    SteadyTiming timing = sample();
    std::optional<int> point = first_beyond_limits(timing.points);
    if (!point) point = first_astray(timing);
    return point ? SteadyTiming{{}, {}, timing.distances[*point]} : timing;
  }

 private:
  [[nodiscard]] Config exact_at(double distance) const { return point_along(configs_, path_.index_at(distance)); }

  void schedule(double blend) {
    double time = 0;
    for (Run& run : runs_) {
      run.smooth_over(chain_, blend, speed_);
      // Ramps that differ by more would carry a short run past its end.
      const double end_ramp = std::min(kEndRampSeconds, runs_.size() == 1 ? 1 : blend + 2 * run.seconds.back());
      run.first_ramp = &run == &runs_.front() ? end_ramp : blend;
      run.last_ramp = &run == &runs_.back() ? end_ramp : blend;
      run.start = &run == &runs_.front() ? run.first_ramp / 2 : time;
      run.end = run.start + run.seconds.back();
      // Ramps that overlap by `overlap` pass their corner at speed x swerve x overlap^2 / (8 x blend).
      const double overlap = run.swerve > 0 ? std::sqrt(8 * blend * kRoundingLength / (speed_ * run.swerve)) : blend;
      time = run.end + std::max(blend - overlap, 0.0);
    }
  }

  [[nodiscard]] double duration() const { return runs_.back().end + runs_.back().last_ramp / 2; }

  [[nodiscard]] SteadyTiming sample() const {
    SteadyTiming timing;
    auto first_open = runs_.begin();
    double finished = 0;
    for (int tick = 0; tick * kTickSeconds < duration(); ++tick) {
      const double time = tick * kTickSeconds;
      for (; first_open + 1 != runs_.end() && first_open->end + kEndRampSeconds < time; ++first_open) {
        finished += first_open->length;
      }
      Config point = first_open->smooth.front();
      double distance = finished;
      for (auto run = first_open; run != runs_.end() && run->start - kEndRampSeconds < time; ++run) {
        const double index = run->index_at(time);
        point += point_along(run->smooth, index) - run->smooth.front();
        distance += run->length * index / static_cast<double>(run->smooth.size() - 1);
      }
      // Sums round, and the fingers must stay exactly as they are.
      point[kWidth] = configs_.front()[kWidth];
      timing.points.push_back(point);
      timing.distances.push_back(distance);
    }
    timing.points.push_back(configs_.back());
    timing.distances.push_back(path_.waypoints().back().distance);
    return timing;
  }

  [[nodiscard]] std::optional<int> first_beyond_limits(const std::vector<Config>& points) const {
    const int last = static_cast<int>(points.size()) - 1;
    Config last_step = Config::Zero();
    for (int index = 0; index <= last; ++index) {
      const Config step = points[std::min(index + 1, last)] - points[index];
      if ((step.abs() > kSteadyShare * limits_.largest(points[index], step)).any() ||
          ((step - last_step).abs() > kSteadyShare * limits_.change()).any()) {
        return index;
      }
      last_step = step;
    }
    const std::vector<Effort> torque = torque_efforts(limits_.arm(), load_, points);
    const auto weak =
        std::ranges::find_if(torque, [](const Effort& effort) { return kSteadyShare * effort.fastest_squared() < 1; });
    return weak == torque.end() ? std::nullopt : std::optional(static_cast<int>(weak - torque.begin()));
  }

  /// The first point at which the curve itself is off the lines, or off the speed where it must keep it.
  [[nodiscard]] std::optional<int> first_astray(const SteadyTiming& timing) const {
    auto run = runs_.begin();
    const auto corner_time = [&] { return (run->end + run[1].start) / 2; };
    Eigen::Vector3d before = runs_.front().X_world_tool.front().translation();
    for (int index = 1; index + 1 < std::ssize(timing.points); ++index) {
      const Config curve = (timing.points[index - 1] + 4 * timing.points[index] + timing.points[index + 1]) / 6;
      const double distance =
          (timing.distances[index - 1] + 4 * timing.distances[index] + timing.distances[index + 1]) / 6;
      const Pose X_world_tool = tool_pose(chain_, curve.data());
      if (!is_within(X_world_tool, tool_pose(chain_, exact_at(distance).data()), kStrayLength, kStrayAngle))
        return index;

      const double time = (index - 0.5) * kTickSeconds;
      while (run + 1 != runs_.end() && corner_time() + kCornerSeconds < time) ++run;
      const bool may_differ = std::min(time, duration() - time) < kEndSeconds ||
                              (run + 1 != runs_.end() && corner_time() - kCornerSeconds < time);
      const double speed = (X_world_tool.translation() - before).norm() / kTickSeconds;
      if (!may_differ && std::abs(speed / speed_ - 1) > kSpeedError) return index;
      before = X_world_tool.translation();
    }
    return std::nullopt;
  }

  const StepLimits& limits_;
  const Chain& chain_;
  const Inertia& load_;
  const ToolPath& path_;
  std::span<const Config> configs_;
  double speed_;
  std::vector<Run> runs_;
};

}  // namespace

SteadyTiming time_steadily(const StepLimits& limits, const Inertia& load, const ToolPath& path,
                           std::span<const Config> configs, double speed) {
  if (configs.size() == 1) return {{configs.front()}, {0}};
  SteadyTimer timer(limits, load, path, configs, speed);
  double furthest = 0;
  for (const double blend : kBlendSeconds) {
    SteadyTiming timing = timer.attempt(blend);
    if (!timing.points.empty()) return timing;
    furthest = std::max(furthest, timing.failed_at);
  }
  return {{}, {}, furthest};
}

}  // namespace duomind
