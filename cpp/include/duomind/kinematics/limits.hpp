#pragma once

#include <algorithm>
#include <cmath>

#include "duomind/common/time.hpp"

namespace duomind {

/// One joint's limits, in rad or m, and seconds. Give them by name, as in `{.lower = -1, .upper = 1, ...}`.
struct JointLimits {
  double lower = 0, upper = 0;  ///< Infinite for a joint that turns without end.
  double speed = 0, acceleration = 0, jerk = 0;
  /// The vendor's speed envelope: toward an end, at most sqrt(2 x deceleration x distance) - offset. It is optional.
  double envelope_deceleration = acceleration, envelope_offset = 0, envelope_lower = lower, envelope_upper = upper;
};

/// The speeds at which a joint may be commanded for one tick. They keep it inside the vendor's envelope, and able to
/// stop before its position limits.
class SpeedEnvelope {
 public:
  SpeedEnvelope() = default;
  explicit SpeedEnvelope(const JointLimits& limits)
      : speed_(limits.speed - kVendorTolerance),
        deceleration_(std::min(limits.envelope_deceleration, kBrakingShare * limits.acceleration)),
        knee_(limits.envelope_offset + kVendorTolerance + deceleration_ * kLookAhead) {
    const double dead_band =
        std::pow(limits.envelope_offset + kVendorTolerance, 2) / (2 * limits.envelope_deceleration);
    lower_ = std::max(limits.lower, limits.envelope_lower + dead_band);
    upper_ = std::min(limits.upper, limits.envelope_upper - dead_band);
  }

  /// The range that motion can reach. It lies a few milliradians inside the position limits.
  [[nodiscard]] double lower() const { return lower_; }
  [[nodiscard]] double upper() const { return upper_; }

  /// Magnitudes; zero at or past the end.
  [[nodiscard]] double speed_up(double position) const { return speed_within(upper_ - position); }
  [[nodiscard]] double speed_down(double position) const { return speed_within(position - lower_); }

  /// Toward an end that lies this far ahead.
  [[nodiscard]] double speed_within(double distance) const {
    return std::min(speed_, std::sqrt(knee_ * knee_ + 2 * deceleration_ * std::max(distance, 0.0)) - knee_);
  }
  /// Whether `speed` is at most speed_within(distance), without its square root.
  [[nodiscard]] bool allows(double speed, double distance) const {
    return speed <= speed_ && speed * (speed + 2 * knee_) <= 2 * deceleration_ * distance;
  }
  [[nodiscard]] double top_speed() const { return speed_; }

 private:
  static constexpr double kVendorTolerance = 0.001;
  static constexpr double kBrakingShare = 0.8;
  /// A smoothed command still shapes the motion this long after it was given.
  static constexpr double kLookAhead = 2.5 * kTickSeconds;

  double speed_ = 0, deceleration_ = 0, knee_ = 0, lower_ = 0, upper_ = 0;
};

}  // namespace duomind
