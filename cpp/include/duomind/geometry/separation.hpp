// Proofs that a motion keeps its distance. When one fails, the motion may still be clear, but only just.
#pragma once

#include <optional>

#include "duomind/geometry/sweep.hpp"

namespace duomind {

/// A part of a sweep.
struct Stretch {
  static constexpr int kNever = -1;

  const Sweep* sweep;
  StepRange steps;
  /// The sample at which the arm is now. Bodies that are too close there need only get no closer, so an arm can always
  /// back away, and bodies that do not move are not checked. With `kNever`, every body must keep the full distance.
  int now = kNever;
  /// It includes the robot's own stop from any moment of these steps. Between two arms, stops count if both do.
  bool stops = false;

  /// With the robot's own stops, if the arm declares any.
  [[nodiscard]] Stretch with_stops() const { return {sweep, steps, now, sweep->arm().tracking().declares_stop()}; }
  /// Around all of it, allowance included.
  [[nodiscard]] Bounds bounds() const {
    Bounds all = sweep->bounds();
    if (!stops) return all;
    sweep->any_stop(steps, [&](const Stop& stop) {
      all.include(stop.bounds);
      return false;
    });
    return all;
  }
};

/// A body that comes within `margin` and its tracking allowance of the solid.
std::optional<int> body_near_solid(const Stretch& mover, BodyMask bodies, const Solid& solid, float margin);

/// A body of `mover` that comes too near any place that `other` passes through, whenever it does so.
/// `exempt` holds, for each body of the mover, the bodies of the other that it may touch.
std::optional<int> body_near_arm(const Stretch& mover, const Stretch& other, float margin,
                                 const BodyPairs& exempt = {});

/// A body that comes too near another of the same arm. Its tight pairs keep `margin` less `waived`.
std::optional<int> body_near_itself(const Stretch& mover, float margin, float waived = 0);

}  // namespace duomind
