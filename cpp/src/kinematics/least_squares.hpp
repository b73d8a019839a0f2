// Damped least squares inside bounds on each joint, for doubles and SIMD lanes.
#pragma once

#include "kinematics/task.hpp"

namespace duomind {

/// J Jᵀ. Only the lower triangle is used.
template <class T>
using Gram = std::array<std::array<T, 6>, 6>;

/// Solves (gram + damping I) x = b, by an LDLᵀ factorisation that is unrolled into registers. It takes the pivots in
/// pairs, whose two divisions need not wait for each other.
template <class T>
[[gnu::always_inline]] inline Twist<T> solve_damped(Gram<T> a, T damping, const Twist<T>& b) {
  std::array<T, 6> inverse_pivots, x = b.entries();
#pragma GCC unroll 6
  for (int row = 0; row < 6; ++row) a[row][row] += damping;
#pragma GCC unroll 3
  for (int first = 0; first < 6; first += 2) {
    const int second = first + 1;
    // Only rounding can take a pivot below the damping.
    const T pivot = max(a[first][first], damping);
    const T determinant = max(pivot * a[second][second] - a[second][first] * a[second][first], pivot * damping);
    inverse_pivots[first] = 1 / pivot;
    inverse_pivots[second] = pivot / determinant;
#pragma GCC unroll 2
    for (int column = first; column <= second; ++column) {
#pragma GCC unroll 6
      for (int row = 5; row > column; --row) {
        const T factor = a[row][column] * inverse_pivots[column];
#pragma GCC unroll 6
        for (int k = column + 1; k <= row; ++k) a[row][k] -= factor * a[k][column];
        x[row] -= factor * x[column];
        a[row][column] = factor;
      }
    }
  }
#pragma GCC unroll 6
  for (int row = 5; row >= 0; --row) {
    x[row] *= inverse_pivots[row];
#pragma GCC unroll 6
    for (int below = 5; below > row; --below) x[row] -= a[below][row] * x[below];
  }
  return {{x[0], x[1], x[2]}, {x[3], x[4], x[5]}};
}

/// Finds the step, between `low` and `high` for each joint, that minimises |J step - error|² + damping |step - drift|².
///
/// Joints that would pass a bound are pinned there, and the others make up for them. A joint is freed again if it then
/// pulls inward. That makes the step continuous in its inputs, so an arm pressed against a limit does not chatter.
template <class T>
class BoundedStep {
 public:
  explicit BoundedStep(const Task<T>& task) : task_(task) {}

  /// Give each joint its bounds before solving. `drift` must lie between them.
  void bound(int joint, T low, T high, T drift) { joints_[joint] = {low, high, drift, filled<T>(1), drift, T{}, T{}}; }

  /// A first guess, which spares a pass: pins a joint that stands at a bound and that the error pulls outward.
  void pin_if_pressing(int index) {
    JointState& joint = joints_[index];
    if (!any(min(-joint.low, joint.high) <= 0)) return;
    const T room = inner(task_.columns[index], task_.error) > 0 ? joint.high : -joint.low;
    joint.mobility = room > 0 ? joint.mobility : T{};
    joint.start *= joint.mobility;
  }

  /// Each pass pins or frees one joint; after the last, the step is merely clamped. Pins carry over to the next call.
  /// Returns the force on the tool that the step yields to.
  Twist<T> solve(T damping, int passes) {
    while (true) {
      const Twist<T> force = solve_for_free_joints(damping);
      T worst{};
      for (int index = 0; index < task_.size; ++index) {
        JointState& joint = joints_[index];
        const T yielding = inner(task_.columns[index], force);
        joint.step = min(max(joint.drift + yielding, joint.low), joint.high);
        const T assumed = joint.start + joint.mobility * yielding;
        joint.mismatch = max(assumed - joint.step, joint.step - assumed);
        worst = max(worst, joint.mismatch);
      }
      if (--passes == 0 || !any(worst > 0)) return force;
      toggle_joint_with(worst > 0 ? worst : filled<T>(-1));
    }
  }

  T operator[](int joint) const { return joints_[joint].step; }

 private:
  struct JointState {
    T low, high, drift;
    T mobility;  ///< One while free, zero while pinned.
    T start;     ///< The drift while free, the bound while pinned.
    T step, mismatch;
  };

  [[nodiscard]] Twist<T> solve_for_free_joints(T damping) const {
    Gram<T> gram;
    fill_block<&Twist<T>::linear, &Twist<T>::linear>(gram, 0, 0);
    fill_block<&Twist<T>::angular, &Twist<T>::linear>(gram, 3, 0);
    fill_block<&Twist<T>::angular, &Twist<T>::angular>(gram, 3, 3);
    Twist<T> error = task_.error;
    for (int index = 0; index < task_.size; ++index) error = error - task_.columns[index] * joints_[index].start;
    return solve_damped(gram, damping, error);
  }

  /// A 3x3 block at a time, so that its sums fit in registers.
  template <auto kRowPart, auto kColumnPart>
  [[gnu::always_inline]] void fill_block(Gram<T>& gram, int first_row, int first_column) const {
    Triple<T> x{}, y{}, z{};
    for (int index = 0; index < task_.size; ++index) {
      const Vec3<T>& down = unpack(task_.columns[index].*kRowPart);
      const Triple<T> across = scaled(task_.columns[index].*kColumnPart, joints_[index].mobility);
      x = x + scaled(across, down.x);
      y = y + scaled(across, down.y);
      z = z + scaled(across, down.z);
    }
    const auto fill_row = [&](int row, const Vec3<T>& sums) {
      gram[first_row + row][first_column] = sums.x;
      gram[first_row + row][first_column + 1] = sums.y;
      gram[first_row + row][first_column + 2] = sums.z;
    };
    fill_row(0, unpack(x));
    fill_row(1, unpack(y));
    fill_row(2, unpack(z));
  }

  void toggle_joint_with(T mismatch) {
    for (int index = 0; index < task_.size; ++index) {
      JointState& joint = joints_[index];
      const auto chosen = joint.mismatch == mismatch;
      joint.start = chosen ? (joint.mobility > 0 ? joint.step : joint.drift) : joint.start;
      joint.mobility = chosen ? 1 - joint.mobility : joint.mobility;
    }
  }

  const Task<T>& task_;
  PerJoint<JointState> joints_;
};

}  // namespace duomind
