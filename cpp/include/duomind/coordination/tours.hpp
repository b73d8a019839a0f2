// Chooses the arm, the posture and the order for many tool poses together.
#pragma once

#include <span>
#include <vector>

#include "duomind/geometry/surroundings.hpp"

namespace duomind {

/// A place at which one arm is to rest its tool.
struct Visit {
  std::vector<Pose> X_world_tool;  ///< Any one of these will do.
  double dwell = 0;                ///< [s]
  ArmMask arms = ~ArmMask{0};      ///< That may do it.
};

/// An arm that can take visits.
struct TourStart {
  int arm = 0;
  Config config = Config::Zero();
  double free_at = 0;     ///< [s]
  double other_work = 0;  ///< That it has after its tour [s].
};

struct TourStep {
  int visit = 0, arm = 0;
  int pose = 0;  ///< Of the visit's.
  Config config = Config::Zero();
  std::vector<int> after;  ///< Earlier steps that take other arms out of its way.
};

/// Tours that end soon, and on which arms are seldom in each other's way. The steps are in the order of booking.
/// A visit at which no arm can stand freely is left out, and the paths between visits are not checked.
/// The same arguments give the same tours.
std::vector<TourStep> plan_tours(const Surroundings& surroundings, std::span<const TourStart> starts,
                                 std::span<const Visit> visits);

}  // namespace duomind
