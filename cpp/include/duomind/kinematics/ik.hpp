// Full inverse kinematics.
#pragma once

#include "duomind/kinematics/chain.hpp"

namespace duomind {

/// Commanded motion stops a few milliradians short of a vendor's position limits, at the ends of the envelopes' range.
enum class Within : bool {
  kEnvelopes,
  kLimits,  ///< Uses that last stretch too, if the seed lies in it or there is no other solution.
};

/// Finds a configuration that puts the tool on the target, to 1e-5 m and 1e-4 rad: the one that `seed` leads to if
/// there is one, or else the nearest that a closed form gives, or else one found by a widening search around it. The
/// same input always gives the same answer. On failure `q` is the closest that it came. A continuous joint ends within
/// half a turn of the seed. `q` may be `seed`. Does not allocate.
bool solve_ik(const Chain& chain, const Pose& X_base_target, const double* seed, double* q,
              Within within = Within::kEnvelopes, Match match = Match::kPose) noexcept;

struct Residual {
  double position;  ///< m
  double rotation;  ///< rad
};

/// How far the tool is from the target. A rotation that need not match is 0.
Residual residual(const Chain& chain, const double* q, const Pose& X_base_target, Match match = Match::kPose) noexcept;

}  // namespace duomind
