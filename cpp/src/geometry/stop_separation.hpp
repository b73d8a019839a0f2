// Proofs that the robot's own stop keeps its distance, from any moment of a stretch. Each names a body that may not.
#pragma once

#include "duomind/geometry/separation.hpp"

namespace duomind {

std::optional<int> stop_near_solid(const Stretch& mover, BodyMask bodies, const Solid& solid, float margin);
/// Against the other arm's stops, which contain its trajectory. `pairs` are those that must keep apart.
std::optional<int> stop_near_arm(const Stretch& mover, const Stretch& other, float margin, const BodyPairs& pairs);
std::optional<int> stop_near_itself(const Stretch& mover, float margin, float waived, const BodyPairs& pairs);

}  // namespace duomind
