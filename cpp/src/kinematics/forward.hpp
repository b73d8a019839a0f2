// Forward kinematics, written once for doubles and SIMD lanes.
#pragma once

#include <array>

#include "common/trigonometry.hpp"
#include "duomind/kinematics/chain.hpp"
#include "kinematics/triple.hpp"

namespace duomind {

/// The position of each link's joint.
template <class T>
[[gnu::noinline]] void follow_couplings(const Chain& chain, const T* q, T* positions) {
  for (int link = 0; link < chain.link_count(); ++link) {
    const Coupling& coupling = chain.coupling(link);
    positions[link] = q[coupling.joint] * filled<T>(coupling.multiplier) + filled<T>(coupling.offset);
  }
}

/// As `forward`, in packed frames.
template <class T, class Visit>
[[gnu::always_inline]] inline PackedRigid<T> forward_frames(const Chain& chain, const T* q, Visit&& visit) {
  const int size = chain.link_count();
  const auto* offsets = chain.offsets<ScalarOf<T>>();
  std::array<T, kMaxJoints> sines, cosines, positions;
  if (chain.has_mimics()) [[unlikely]] {
    follow_couplings(chain, q, positions.data());
    q = positions.data();
  }
  sines_cosines(q, size, sines.data(), cosines.data());
  auto frame = PackedRigid<T>::from(offsets[0]);
  for (int index = 0; index < size; ++index) {
    if (chain.link_joint(index).prismatic) [[unlikely]] {
      frame.origin = frame.origin + scaled(frame.z, q[index]);
    } else {
      const Triple<T> x = frame.x;
      frame.x = scaled(x, cosines[index]) + scaled(frame.y, sines[index]);
      frame.y = scaled(frame.y, cosines[index]) - scaled(x, sines[index]);
    }
    visit(index, frame);
    frame = frame * offsets[index + 1];
  }
  return frame;
}

/// Calls `visit(index, X_base_joint)` for each link in turn, and returns the tool point in the base frame.
template <class T, class Visit>
Rigid<T> forward(const Chain& chain, const T* q, Visit&& visit) {
  return forward_frames(chain, q, [&](int index, const PackedRigid<T>& frame) { visit(index, frame.rigid()); }).rigid();
}

inline Pose tool_pose(const Chain& chain, const double* q) {
  return to_pose(forward(chain, q, [](int, const Rigid<double>&) {}));
}

}  // namespace duomind
