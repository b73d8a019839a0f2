#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "duomind/motion/step_limits.hpp"

namespace duomind {

/// One move from rest to rest through evenly spaced points, timed by Ruckig.
class Leg {
 public:
  /// At its top speed it would take at least `steady_seconds` for the whole way.
  Leg(const StepLimits& limits, std::vector<Config> points, double steady_seconds = 0);

  /// Whether it must not be hurried.
  [[nodiscard]] bool steady() const { return steady_; }
  [[nodiscard]] double duration() const { return duration_; }
  [[nodiscard]] const std::vector<Config>& points() const { return points_; }
  /// How far it has moved by that time.
  [[nodiscard]] Config offset(double time) const;
  /// When it has gone that share of the way.
  [[nodiscard]] double time_at(double share) const;

  [[nodiscard]] double share_at(double time) const;

 private:
  struct Profile;

  std::vector<Config> points_;
  std::shared_ptr<const Profile> profile_;
  double length_ = 0, duration_ = 0;
  bool steady_;
};

/// A leg, and when it starts. Where legs overlap their motions add, which rounds the corner between them.
struct TimedLeg {
  const Leg* leg;
  double start;
};

struct TimedPath {
  std::vector<Config> points;     ///< Control points, one a tick, within limits. Empty if there are none such.
  std::vector<double> leg_times;  ///< For each point, its time on the legs' own clock.
};

/// Follows the curve that the legs trace as fast as the joints and their motors allow. A `pace` below 1 slows it all.
TimedPath time_legs(const StepLimits& limits, const Inertia& load, std::span<const TimedLeg> legs, double pace = 1);

/// The same for any curve, given by points that lie about half a tick apart or closer. Its `leg_times` may be any
/// clock.
TimedPath time_curve(const StepLimits& limits, const Inertia& load, const TimedPath& curve, double pace);

/// Of the given points of a path, those from which the step is too fast. Nothing if no slowing will do.
using TooFast = std::function<std::optional<std::vector<int>>(const TimedPath&, std::vector<int>)>;

/// As `time_legs`, but slower on each stretch that is too fast, until none is. It has no points if that fails.
TimedPath time_legs_slowed(const StepLimits& limits, const Inertia& load, std::span<const TimedLeg> legs, double pace,
                           const TooFast& too_fast);

/// An arm's part in a motion that it makes together with others.
struct LegInStep {
  const StepLimits* limits;
  const Inertia* load;
  Leg leg;
};

/// Control points for each arm, such that all have always gone the same share of their way. Empty if there are none.
std::vector<std::vector<Config>> time_in_step(std::span<const LegInStep> parts);

}  // namespace duomind
