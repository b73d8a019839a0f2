// Differential kinematics. Joint arrays hold chain.size() values, and nothing here allocates.
#pragma once

#include "duomind/kinematics/chain.hpp"

namespace duomind {

inline constexpr double kIkPositionTolerance = 1e-5;
inline constexpr double kIkRotationTolerance = 1e-4;

/// Fills the 6 x size() row-major Jacobian, and returns the tool's pose. The rows are the tool point's linear, then
/// angular, velocity along the base frame's axes.
Pose jacobian(const Chain& chain, const double* q, double* J_6xn_row_major) noexcept;

/// One damped least-squares correction toward the target, not scaled to the speed limits. It covers at most 0.5 rad or
/// 15% of the arm's reach, never leads out of the envelopes' range, and is zero on the target. Spare freedom drifts
/// toward the chain's posture while the tool moves.
void dls_displacement(const Chain& chain, const double* q, const Pose& X_base_target, double* dq) noexcept;

/// That correction, shortened to what the envelopes allow in one tick. A joint past a position limit is led back
/// inside. `q_next` may be `q`.
void ik_step(const Chain& chain, const double* q, const Pose& X_base_target, double* q_next) noexcept;

/// Throws InputError if a joint is further past a position limit than ik_step can mend in one tick.
void check_near_limits(const Chain& chain, const double* q);

/// Iterates from `q` to a solution close by, inside the envelopes' range. On failure `q` is the closest that it came.
bool refine_ik(const Chain& chain, const Pose& X_base_target, double* q, Match match = Match::kPose) noexcept;

}  // namespace duomind
