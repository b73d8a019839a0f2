#pragma once

#include <span>
#include <vector>

#include "duomind/geometry/body.hpp"

namespace duomind {

/// A fixture or object: a main solid, perhaps hollow, and parts attached to it.
class Shape {
 public:
  Shape(const Solid& solid) : Shape(solid, {}, {}) {}  // NOLINT(google-explicit-constructor)
  /// `walls`, if there are any, take the main solid's place as an obstacle. They and `parts` are given in its frame.
  Shape(const Solid& main, const std::vector<Solid>& walls, const std::vector<Solid>& parts);

  [[nodiscard]] const Solid& main() const { return main_; }
  [[nodiscard]] const Pose& pose() const { return main_.pose(); }
  [[nodiscard]] const Bounds& bounds() const { return bounds_; }
  /// What an arm must keep clear of, in the world.
  [[nodiscard]] std::span<const Solid> pieces() const { return placed_.empty() ? std::span(&main_, 1) : placed_; }
  /// As a load at that pose. A container counts as filled, which covers whatever lies in it. A hull's walls are the
  /// convex pieces of a mesh, and count as they are.
  [[nodiscard]] Body body_at(const Pose& pose) const;

  /// It never allocates.
  void move_to(const Pose& pose);

 private:
  struct AsLoad;

  Bounds bounds_;
  Solid main_;
  std::vector<Solid> own_, placed_;  ///< The pieces in its own frame and in the world; the parts come last.
  int part_count_ = 0;
  std::shared_ptr<AsLoad> as_load_;  ///< Copies share it, so a tick that drops a load frees nothing.
};

}  // namespace duomind
