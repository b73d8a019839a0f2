// Makes a timed route quicker by changing its shape.
#pragma once

#include "duomind/motion/transfer.hpp"

namespace duomind {

/// About how many ticks the guard will add to these control points, by slowing them where they pass near things.
/// Nothing if it might stop them for good. `touches` hold outside the steps `untouched`.
std::optional<int> guard_delay(FreeSpace& space, std::span<const Config> points, std::span<const Touch> touches,
                               StepRange untouched);

/// The corners of a path between two free configurations that keeps `room` [m] more than the margins, but for a
/// straight line at an end that has less. Such a line leads to a point of `known`, which is another way between them.
/// None if there is no such path.
std::vector<Config> path_with_room(FreeSpace& space, float room, const Config& start, const Config& goal,
                                   std::span<const Config> known, std::uint64_t seed);

/// Replaces stretches between the plan's corridors by the quickest motion of each joint, wherever that saves time and
/// stays free (Hauser and Ng-Thow-Hing, 2010). `delay` is the plan's `guard_delay`.
void take_shortcuts(FreeSpace& space, const Transfer& transfer, std::span<const Touch> touches, int delay,
                    TransferPlan& plan);

}  // namespace duomind
