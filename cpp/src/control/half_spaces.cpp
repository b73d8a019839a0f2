// An active-set method on the dual problem, whose unknowns are the forces with which the boundaries push.
#include "control/half_spaces.hpp"

namespace duomind {
namespace {

/// The share of its push by which a boundary gives. It also keeps nearly parallel ones solvable together.
constexpr double kGive = 1e-4;
constexpr double kTolerance = 1e-6;
constexpr int kMaxRounds = 30;

}  // namespace

HalfSpaces::HalfSpaces(const Matrix& metric) : inverse_(Matrix::Identity(metric.rows(), metric.cols())) {
  const Eigen::LLT<Matrix> factors(metric);
  for (int column = 0; column < metric.cols(); ++column)
    inverse_.col(column) = factors.solve(Vector(inverse_.col(column)));
}

HalfSpaces::Vector HalfSpaces::nearest(const Vector& wanted) const {
  struct Push {
    int space;
    Vector motion;  ///< For a unit force.
    double force;
  };
  std::array<Push, kMaxArmJoints> pushes;
  int active = 0;
  const auto balance = [&] {
    Matrix coupling(active, active);
    Vector shortfall(active);
    for (int row = 0; row < active; ++row) {
      const Space& space = spaces_[pushes[row].space];
      for (int column = 0; column <= row; ++column) coupling(row, column) = space.normal.dot(pushes[column].motion);
      coupling(row, row) *= 1 + kGive;
      shortfall[row] = space.least - space.normal.dot(wanted);
    }
    return Vector(coupling.llt().solve(shortfall));
  };

  Vector point = wanted;
  for (int round = 0; round < kMaxRounds && active < kMaxArmJoints; ++round) {
    std::uint64_t pushing = 0;
    for (int index = 0; index < active; ++index) pushing |= std::uint64_t{1} << pushes[index].space;
    int worst = -1;
    double most = kTolerance;
    for (int index = 0; index < count_; ++index) {
      const double shortfall = spaces_[index].least - spaces_[index].normal.dot(point);
      if (shortfall <= most || (pushing >> index & 1U) != 0) continue;
      most = shortfall;
      worst = index;
    }
    if (worst < 0) break;
    pushes[active++] = {worst, solve_metric(spaces_[worst].normal), 0};

    // The forces go toward their balance, and one that would have to pull on the way is dropped.
    while (active > 0) {
      const Vector balanced = balance();
      double share = 1;
      int dropped = -1;
      for (int index = 0; index < active; ++index) {
        const double force = pushes[index].force;
        if (balanced[index] >= 0 || force >= share * (force - balanced[index])) continue;
        share = force / (force - balanced[index]);
        dropped = index;
      }
      for (int index = 0; index < active; ++index)
        pushes[index].force += share * (balanced[index] - pushes[index].force);
      if (dropped < 0) break;
      pushes[dropped] = pushes[--active];
    }
    point = wanted;
    for (int index = 0; index < active; ++index) point += pushes[index].force * pushes[index].motion;
  }
  return point;
}

}  // namespace duomind
