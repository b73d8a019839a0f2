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
};

}  // namespace duomind
