#include "duomind/geometry/gap_table.hpp"

#include <numbers>

namespace duomind {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;
constexpr int kStepsPerTurn = 32;
/// Larger gaps [m] are not worth knowing, and smaller ones are rounded down to a multiple of the second.
constexpr float kHighest = 0.014F, kLevel = 0.001F;

Pose turned(double angle) { return Pose(Eigen::AngleAxisd(angle, Eigen::Vector3d::UnitZ())); }

/// `lever` is how far the body's points are from the axis.
MovingBody turning(const Body& body, const Pose& start, const Pose& end, double lever, double angle) {
  return {&body, to_rigid<float>(start), to_rigid<float>(end), 0, static_cast<float>(lever * angle * angle / 2)};
}

}  // namespace

GapTable::GapTable(const Body& near, const Joint& first, const Joint& second, const Body& far, const LinkRules& rules) {
  const double lower = std::max(first.limits.lower, -kTurn);
  const double cell_size = (std::clamp(first.limits.upper, lower, lower + 2 * kTurn) - lower) / kCells;
  lower_ = static_cast<float>(lower);
  cells_per_radian_ = static_cast<float>(1 / cell_size);

  // Seen from the link between the two joints, each body turns about one of them.
  constexpr double kStep = kTurn / kStepsPerTurn;
  std::vector<MovingPieces> far_steps;
  far_steps.reserve(kStepsPerTurn);
  for (int step = 0; step < kStepsPerTurn; ++step) {
    const Pose start = second.X_parent_joint * turned(step * kStep);
    far_steps.emplace_back(turning(far, start, start * turned(kStep), far.axial_reach, kStep));
  }
  const GapOptions options{.rules = &rules, .thorough = false, .hulls_only = true};
  const Pose X_joint_near = first.X_parent_joint.inverse();
  const double near_lever = near.reach + X_joint_near.translation().norm();
  for (int cell = 0; cell < kCells; ++cell) {
    const Pose start = turned(-lower - cell * cell_size) * X_joint_near;
    const MovingPieces near_step = turning(near, start, turned(-cell_size) * start, near_lever, cell_size);
    float floor = kHighest;
    for (const MovingPieces& far_step : far_steps) {
      while (floor > 0 && !keeps_gap(far_step, near_step, floor, options)) floor -= kLevel;
    }
    least_gaps_[cell] = floor > 0 ? floor : -kInfinity;
  }
}

float GapTable::between(float low, float high) const {
  const float from = (low - lower_) * cells_per_radian_;
  const float to = (high - lower_) * cells_per_radian_;
  if (!(from >= 0 && to < kCells)) return -kInfinity;
  return *std::min_element(least_gaps_.begin() + static_cast<int>(from),
                           least_gaps_.begin() + static_cast<int>(to) + 1);
}

Float8 GapTable::at(Float8 positions) const {
  const Float8 cells = (positions - lower_) * cells_per_radian_;
  const Int8 covered = (cells >= 0) & (cells < kCells);
  const Int8 cell = __builtin_convertvector(covered ? cells : Float8{}, Int8);
  const auto floor = [&](int lane) { return least_gaps_[cell[lane]]; };
  const Float8 floors{floor(0), floor(1), floor(2), floor(3), floor(4), floor(5), floor(6), floor(7)};
  return covered ? floors : splat(-kInfinity);
}

}  // namespace duomind
