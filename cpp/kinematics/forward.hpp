// Forward kinematics, written once for doubles and SIMD lanes.
#pragma once

#include <array>

#include "common/trigonometry.hpp"
#include "kinematics/chain.hpp"

namespace duomind {

/// Calls `visit(index, X_base_joint)` for each joint in turn, and returns the tool point in the base frame.
template <class T, class Visit>
Rigid<T> forward(const Chain& chain, const T* q, Visit&& visit) {
  const auto* offsets = chain.offsets<ScalarOf<T>>();
  std::array<T, kMaxJoints> sines, cosines;
  sines_cosines(q, chain.size(), sines.data(), cosines.data());
  const T zero{};
  const T one = zero + 1;
  Rigid<T> frame{{one, zero, zero}, {zero, one, zero}, {zero, zero, one}, {zero, zero, zero}};
  for (int index = 0; index < chain.size(); ++index) {
    frame = frame * offsets[index];
    if (chain.joint(index).prismatic) {
      frame.origin = frame.origin + scaled(frame.z, q[index]);
    } else {
      const T sine = sines[index];
      const T cosine = cosines[index];
      const Vec3<T> x = frame.x;
      frame.x = scaled(x, cosine) + scaled(frame.y, sine);
      frame.y = scaled(frame.y, cosine) - scaled(x, sine);
    }
    visit(index, frame);
  }
  return frame * offsets[chain.size()];
}

inline Pose tool_pose(const Chain& chain, const double* q) {
  return to_pose(forward(chain, q, [](int, const Rigid<double>&) {}));
}

}  // namespace duomind
