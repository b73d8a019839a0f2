#pragma once

#include <vector>

#include "duomind/geometry/arm_model.hpp"
#include "duomind/motion/compliance.hpp"

namespace duomind {

/// A motion that ends at rest: the cubic B-spline of its control points.
struct Trajectory {
  struct State {
    Config position, velocity, acceleration;
  };

  Stamp start;
  std::vector<Config> points;  ///< One a tick. The second belongs to `start`, and the last repeats for ever.
  int joint_count;
  bool squeezing;  ///< Whether the fingers close on until they hold something.
  Compliance compliance{};
  Payload payload{};

  /// When it comes to rest.
  [[nodiscard]] Stamp end() const;
  /// Stamps before the start give the start.
  [[nodiscard]] State at(Stamp stamp) const;
};

}  // namespace duomind
