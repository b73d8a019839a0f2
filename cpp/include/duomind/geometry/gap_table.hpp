#pragma once

#include <array>

#include "duomind/geometry/exact_gap.hpp"
#include "duomind/kinematics/chain.hpp"

namespace duomind {

/// The least gap between two bodies that only the last two joints separate, for each position of the first of those
/// joints and whatever that of the second. Such bodies are near each other in every posture, so measuring them afresh
/// would be most of the work of every check.
class GapTable {
 public:
  /// Both joints must turn. `near` is in the frame before the first, and `far` in that of the second.
  GapTable(const Body& near, const Joint& first, const Joint& second, const Body& far, const LinkRules& rules);

  /// A lower bound while the first joint is anywhere from `low` to `high`.
  [[nodiscard]] float between(float low, float high) const;
  /// The same at eight positions.
  [[nodiscard]] Float8 at(Float8 positions) const;

 private:
  static constexpr int kCells = 64;

  float lower_, cells_per_radian_;
  std::array<float, kCells> least_gaps_;
};

}  // namespace duomind
