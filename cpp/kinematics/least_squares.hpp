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

template <class T>
Gram<T> gram_of(const Task<T>& task) {
  Gram<T> gram;
#pragma GCC unroll 6
  for (int row = 0; row < 6; ++row) {
    Twist<T> sums{};
    for (int joint = 0; joint < task.size; ++joint) {
#pragma GCC unroll 6
      for (int column = 0; column <= row; ++column)
        sums[column] += task.columns[joint][row] * task.columns[joint][column];
    }
    gram[row] = sums;
  }
  return gram;
}

/// Takes the effect of moving `joint` by `amount` off the task's error.
template <class T>
void account_for(Task<T>& task, int joint, T amount) {
#pragma GCC unroll 6
  for (int row = 0; row < 6; ++row) task.error[row] -= task.columns[joint][row] * amount;
}

/// Finds the step `dq`, between `low` and `high`, that removes the task's error with the least change from what `dq`
/// holds; the error must already account for that. `solve(gram, error)` chooses the damping. Each pass but the last
/// pins the joint that overshoots most and takes it out of `task`, so that the others make up for it.
template <class T, class Solve>
void bounded_step(Task<T>& task, const T* low, const T* high, int passes, Solve&& solve, T* dq) {
  PerJoint<T> wanted, overshoot;
  while (true) {
    const Twist<T> force = solve(gram_of(task), task.error);
    T worst{};
    for (int joint = 0; joint < task.size; ++joint) {
      const T free = dq[joint] + inner(task.columns[joint], force);
      wanted[joint] = min(max(free, low[joint]), high[joint]);
      overshoot[joint] = max(free - wanted[joint], wanted[joint] - free);
      worst = max(worst, overshoot[joint]);
    }
    if (--passes == 0 || !any(worst > 0)) break;
    worst = worst > 0 ? worst : filled<T>(-1);
    for (int joint = 0; joint < task.size; ++joint) {
      const auto pinned = overshoot[joint] == worst;
      account_for(task, joint, pinned ? wanted[joint] - dq[joint] : T{});
      dq[joint] = pinned ? wanted[joint] : dq[joint];
      for (T& entry : task.columns[joint]) entry = pinned ? T{} : entry;
    }
  }
  std::copy_n(wanted.begin(), task.size, dq);
}

}  // namespace duomind
