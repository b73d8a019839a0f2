// Checks of callers' arguments. Each throws an InputError that names the cause.
#pragma once

#include "duomind/motion/move.hpp"

namespace duomind {

/// These return the index.
int checked_arm(const Scene& scene, int arm);
int checked_obstacle(const Scene& scene, int obstacle);

/// Its joints are finite, and inside their limits or only a hair past them, as a measured posture may be.
void check_target(const ArmModel& arm, const Config& target);
void check_width(const ArmModel& arm, double width);
void check_pose(const Pose& pose);
/// An obstacle's index, or -1 for none.
void check_load(const Scene& scene, int object);
void check_touches(const Scene& scene, std::span<const Touch> touches);
void check_move(const Scene& scene, const Move& move);

}  // namespace duomind
