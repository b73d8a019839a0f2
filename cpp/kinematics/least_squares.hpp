// Damped least squares inside bounds on each joint, for doubles and SIMD lanes.
#pragma once

#include "kinematics/task.hpp"

namespace duomind {

/// J Jᵀ. Only the lower triangle is used.
template <class T>
using Gram = std::array<Twist<T>, 6>;

/// Solves (gram + damping I) x = b, by an LDLᵀ factorisation that is unrolled into registers.
template <class T>
Twist<T> solve_damped(const Gram<T>& gram, T damping, const Twist<T>& b) {
  Gram<T> lower;
  Twist<T> inverse_pivots, x;
#pragma GCC unroll 6
  for (int row = 0; row < 6; ++row) {
    Twist<T> unscaled;
    T pivot = gram[row][row] + damping;
    x[row] = b[row];
#pragma GCC unroll 6
    for (int column = 0; column < row; ++column) {
      unscaled[column] = gram[row][column];
#pragma GCC unroll 6
      for (int k = 0; k < column; ++k) unscaled[column] -= unscaled[k] * lower[column][k];
      lower[row][column] = unscaled[column] * inverse_pivots[column];
      pivot -= unscaled[column] * lower[row][column];
      x[row] -= lower[row][column] * x[column];
    }
    // Only rounding can take a pivot below the damping.
    inverse_pivots[row] = 1 / max(pivot, damping);
  }
#pragma GCC unroll 6
  for (int row = 5; row >= 0; --row) {
    x[row] *= inverse_pivots[row];
#pragma GCC unroll 6
    for (int below = 5; below > row; --below) x[row] -= lower[below][row] * x[below];
  }
  return x;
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
    Twist<T> error = task_.error;
#pragma GCC unroll 6
    for (int row = 0; row < 6; ++row) {
      Twist<T> sums{};
      for (int index = 0; index < task_.size; ++index) {
        const Twist<T>& column = task_.columns[index];
        error[row] -= column[row] * joints_[index].start;
        const T entry = column[row] * joints_[index].mobility;
#pragma GCC unroll 6
        for (int other = 0; other <= row; ++other) sums[other] += entry * column[other];
      }
      gram[row] = sums;
    }
    return solve_damped(gram, damping, error);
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
