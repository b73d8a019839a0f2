#pragma once

#include <span>

#include "duomind/geometry/scene.hpp"

namespace duomind {

/// The least distance between different arms, with open fingers, for each row of joint positions.
///
/// A row of `Q` holds `stride` numbers for each arm. The distance is never overstated. It is negative, down to
/// -0.03, where the shapes overlap, and infinite for a single arm.
void clearance(const Scene& scene, const double* Q, int stride, std::span<double> distances);

}  // namespace duomind
