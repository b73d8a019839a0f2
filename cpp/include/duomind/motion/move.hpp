#pragma once

#include <limits>
#include <vector>

#include "duomind/geometry/surroundings.hpp"

namespace duomind {

/// Declared contact begins and ends this many points outside its corridor, since the curve trails its points.
inline constexpr int kCorridorSlack = 2;
/// The longest that a move may dwell, or follow a tool path [s]. It bounds a ticket's memory.
inline constexpr int kLongestSeconds = 1800;

/// One planned motion of one arm, from rest to rest, and what its gripper does at the end.
struct Move {
  static constexpr int kNever = std::numeric_limits<int>::max();

  int arm = 0;
  std::vector<Config> points;  ///< Control points, one a tick.
  Load load;                   ///< Carried all the way.
  Load load_after;
  std::vector<Touch> leaving;   ///< Declared contact before the steps `untouched`.
  std::vector<Touch> arriving;  ///< And after them.
  StepRange untouched{};
  int grip_changes_at = kNever;  ///< The point at which `squeezes` takes effect.
  bool squeezes = false;
  std::vector<int> finger_stops{};  ///< In order, the points from which stepwise fingers make a stroke in one step.
  double drop = 0;                  ///< How far a released load falls [m].
  double max_force = 0;             ///< Makes the arm compliant all the way, with this bound [N].
  double until_force = 0;           ///< The move stops once this force opposes it [N]. Zero for none.
  StepRange reserved{};             ///< The steps on which no other arm may hold it up. They begin at rest.
  int scene_removals = 0;  ///< `Scene::removals` when it was planned. With another, its indices mean other objects.
};

}  // namespace duomind
