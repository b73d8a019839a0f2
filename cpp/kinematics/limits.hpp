#pragma once

#include <algorithm>
#include <cmath>

#include "common/time.hpp"

namespace duomind {

/// One joint's limits, in rad or m, and seconds.
struct JointLimits {
  double lower, upper;  ///< Infinite for a joint that turns without end.
  double speed, acceleration, jerk;
  /// The vendor's speed envelope: toward an end, at most sqrt(2 x deceleration x distance) - offset. A joint without
  /// one has its acceleration, no offset, and its position limits as the ends.
  double envelope_deceleration, envelope_offset, envelope_lower, envelope_upper;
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
