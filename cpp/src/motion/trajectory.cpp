#include "duomind/motion/trajectory.hpp"

namespace duomind {

Stamp Trajectory::end() const {
  auto first_resting = std::ssize(points) - 1;
  while (first_resting > 0 && (points[first_resting - 1] == points.back()).all()) --first_resting;
  return start + first_resting * kTickNanoseconds;
}

Trajectory::State Trajectory::at(Stamp stamp) const {
  const Stamp elapsed = std::clamp(stamp, start, start + std::ssize(points) * kTickNanoseconds) - start;
  const auto point = [&](Stamp offset) -> const Config& {
    return points[std::min<Stamp>(elapsed / kTickNanoseconds + offset, std::ssize(points) - 1)];
  };
  const double share = static_cast<double>(elapsed % kTickNanoseconds) / kTickNanoseconds;
  const Config velocity = (point(2) - point(0)) / 2;
  const Config acceleration = (point(0) - point(1)) + (point(2) - point(1));
  const Config jerk = (point(1) - point(2)) + (point(3) - point(2)) - acceleration;
  return {point(1) + acceleration * (1.0 / 6) + share * (velocity + share * (acceleration / 2 + share * jerk / 6)),
          (velocity + share * (acceleration + share * jerk / 2)) / kTickSeconds,
          (acceleration + share * jerk) / (kTickSeconds * kTickSeconds)};
}

}  // namespace duomind
