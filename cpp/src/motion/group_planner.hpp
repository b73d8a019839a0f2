#pragma once

#include <vector>

#include "duomind/motion/move.hpp"

namespace duomind {

/// Reshapes and retimes the moves, each of which is free but for the other moves' arms, until the arms can make them
/// all at once. Each step is then proved clear of the others' steps of the same number. False if the budget runs out.
///
/// In `surroundings` all arms rest, these at their starts. The moves have no declared contact and change no grip.
bool coordinate(std::span<Move> moves, const Surroundings& surroundings);

}  // namespace duomind
