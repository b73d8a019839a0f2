#pragma once

#include <cstdint>

namespace duomind {

/// Why no move was planned.
enum class PlanFailure : std::uint8_t {
  kNone,
  kCannotDepart,  ///< The straight way out of the last contact is blocked or out of reach.
  kGoalNotFree,
  kGoalOutOfReach,
  kNoPath,  ///< The search's budget ran out.
  kLineOutOfReach,
  kLineNotFree,
  kJointLimit,
  kFingersBlocked,
  // Of two arms that carry one load.
  kLoadNotShared,
  kCarryGoalOutOfReach,
  kCarryOutOfReach,
  kCarryNotFree,
  kCarriersMeet,
  kCarryCrossesZone,
  // Of a tool path, in the order in which they are checked.
  kPathOutOfReach,
  kPathNeedsNewPosture,  ///< No posture leads along all of it, for a joint limit or a singularity.
  kPathNotFree,
  kPathTooFast,
  kPathTooNear,  ///< It is free, but the guard would slow the arm.
};

}  // namespace duomind
