// Levenberg-Marquardt descent onto a target pose.
#pragma once

#include <limits>

#include "kinematics/least_squares.hpp"

namespace duomind {

/// The positions that a descent may visit.
struct Range {
  /// The envelopes' range.
  explicit Range(const Chain& chain) {
    for (int joint = 0; joint < chain.size(); ++joint) {
      lower[joint] = chain.envelope(joint).lower();
      upper[joint] = chain.envelope(joint).upper();
    }
  }

  template <class T>
  [[nodiscard]] T clamp(int joint, T position) const {
    return min(max(position, filled<T>(lower[joint])), filled<T>(upper[joint]));
  }

  PerJoint<double> lower, upper;
};

/// One iteration: moves `q`, at which `task` was linearised.
template <class T>
void descend(Task<T>& task, const Range& range, int passes, T* q) {
  constexpr double kLongestError = 3;
  constexpr double kDampingPerSquaredError = 0.07;
  constexpr double kLeastDamping = std::is_same_v<T, Float8> ? 1e-5 : 1e-11;
  const T squared_error = task.clamp_error(kLongestError);
  BoundedStep<T> step(task);
  for (int joint = 0; joint < task.size; ++joint) {
    step.bound(joint, filled<T>(range.lower[joint]) - q[joint], filled<T>(range.upper[joint]) - q[joint], T{});
    step.pin_if_pressing(joint);
  }
  step.solve(filled<T>(kDampingPerSquaredError) * squared_error + filled<T>(kLeastDamping), passes);
  for (int joint = 0; joint < task.size; ++joint) q[joint] = range.clamp(joint, q[joint] + step[joint]);
}

/// Iterates from `q` until the tool is on the target, or progress stops. Then `q` is the closest that it came. It does
/// not start if the error is longer than `longest_error`.
bool converge(const Chain& chain, const Range& range, const Pose& X_base_target, Match match, double* q,
              double longest_error = std::numeric_limits<double>::infinity()) noexcept;

}  // namespace duomind
