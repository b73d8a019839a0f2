// Kinematics of many configurations, in SIMD lanes and on threads. Arrays are row-major, and poses 4x4.
#pragma once

#include <cstddef>

#include "duomind/kinematics/chain.hpp"

namespace duomind {

/// An input with one item for each row, or with a stride of zero, the same item for all.
struct Rows {
  const double* data;
  std::size_t stride;

  const double* operator[](std::size_t row) const { return data + row * stride; }
};

void tool_poses(const Chain& chain, std::size_t count, Rows q, double* X_base_tool);
void jacobians(const Chain& chain, std::size_t count, Rows q, double* J);
void ik_steps(const Chain& chain, std::size_t count, Rows q, Rows X_base_target, double* q_next);

struct IkResults {
  double* q;
  bool* solved;
  double* position_error;
  double* rotation_error;
};
/// Within::kLimits.
void solve_iks(const Chain& chain, std::size_t count, Rows X_base_target, Rows seed, const IkResults& results,
               Match match = Match::kPose);

}  // namespace duomind
