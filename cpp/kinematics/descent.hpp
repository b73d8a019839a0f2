#pragma once

#include "kinematics/least_squares.hpp"

namespace duomind {

/// One Levenberg-Marquardt iteration: moves `q`, at which `task` was linearised, inside the envelopes' range.
template <class T>
void descend(const Chain& chain, Task<T>& task, int passes, T* q) {
  constexpr double kLongestError = 2;
  constexpr double kDampingPerSquaredError = 0.1;
  constexpr double kLeastDamping = std::is_same_v<T, Float8> ? 1e-5 : 1e-11;
  const T length = task.clamp_error(kLongestError);
  const T damping = filled<T>(kDampingPerSquaredError) * length * length + filled<T>(kLeastDamping);
  PerJoint<T> low, high, dq;
  for (int joint = 0; joint < chain.size(); ++joint) {
    low[joint] = filled<T>(chain.envelope(joint).lower()) - q[joint];
    high[joint] = filled<T>(chain.envelope(joint).upper()) - q[joint];
    dq[joint] = T{};
  }
  const auto solve = [&](const Gram<T>& gram, const Twist<T>& error) { return solve_damped(gram, damping, error); };
  bounded_step(task, low.data(), high.data(), passes, solve, dq.data());
  for (int joint = 0; joint < chain.size(); ++joint) q[joint] += dq[joint];
}

}  // namespace duomind
