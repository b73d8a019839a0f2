#pragma once

#include "duomind/control/arm_state.hpp"

namespace duomind {

/// The step that a streamed arm would like next. Once an obstacle has held it up, and for as long as one lies between
/// it and its goal, that is a step along the surface. Sets `arm.surface`. The guard has yet to pass the step.
Config step_or_slide(ArmState& arm, const Config& position, const Surroundings& surroundings);

/// Whether the arm slides, and is near enough to its chunk for that to play on.
bool slides_with_chunk(const ArmState& arm, const Config& position);

}  // namespace duomind
