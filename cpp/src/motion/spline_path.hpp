#pragma once

#include <array>
#include <vector>

#include "duomind/motion/step_limits.hpp"

namespace duomind {

/// A motion from rest to rest, as a quadratic B-spline with spans of equal duration. Its speeds and accelerations are
/// those of the control points' differences, so limits are easy to keep while its shape is changed.
struct SplinePath {
  static constexpr int kSpans = 16, kLast = kSpans - 1;
  using Points = std::array<Config, kSpans>;

  /// The weights of the control points before, at and after a span, that share of the way through it.
  static std::array<double, 3> weights(double share) {
    return {(1 - share) * (1 - share) / 2, 0.5 + share * (1 - share), share * share / 2};
  }

  /// One that runs close to these evenly timed points.
  static SplinePath along(std::span<const Config> path);

  [[nodiscard]] const Config& point(int index) const { return points[std::clamp(index, 0, kLast)]; }
  /// At that share of its duration.
  [[nodiscard]] Config at(double share) const;
  /// As a move's control points, for a duration of that many ticks.
  [[nodiscard]] std::vector<Config> sampled(int ticks) const;
  /// Moves the inner points little, so that in that many ticks it keeps to top speed and to these shares of each
  /// joint's acceleration. False
  /// if it cannot, or then leaves the joints' ranges.
  bool fit(const StepLimits& limits, const Config& shares, double ticks);

  /// The joints' travel [rad], with charges for bends and for too much speed toward a joint's limit in that many ticks.
  /// The slope of the first two by the points is added to `gradient`.
  double effort(const StepLimits& limits, double ticks, Points* gradient = nullptr) const;

  Points points;  ///< The first is the start and the last the goal.
};

}  // namespace duomind
