#pragma once

#include <optional>
#include <vector>

#include "duomind/motion/free_space.hpp"
#include "duomind/motion/move.hpp"
#include "duomind/motion/plan_failure.hpp"

namespace duomind {

/// A straight stretch at one end of a transfer, on which the gripper may touch things.
struct Corridor {
  Eigen::Vector3d direction = Eigen::Vector3d::UnitZ();  ///< Away from the contact, in the world.
  double length = 0;                                     ///< [m]; zero for none.
  std::optional<double> width;                           ///< Of the fingers at its outer end; unchanged if not given.
  std::vector<Touch> touches;
};

/// A wish to take the tool somewhere: out through one corridor, across, and in through another.
struct Transfer {
  Config start = Config::Zero();
  Inertia load;
  Corridor departure, approach;
  /// Any one of these will do.
  std::vector<Pose> X_world_tool;
  std::vector<Config> configs;
  Match match = Match::kPose;
  std::optional<double> width;        ///< Of the fingers on arrival.
  std::optional<double> final_width;  ///< To which they must then have room to move.
  bool straight = false;              ///< Takes the tool through all the poses instead, on straight lines.
  /// Motions of other arms that the goal must leave room for.
  std::vector<SweptArm> make_room_for;
  bool outside_zones = false;  ///< The goal must leave the hand outside every zone.
  float room = 0;              ///< Beyond the margins [m].
  double pace = 1;             ///< The share of the fastest timing at which it runs.
  std::optional<double>
      speed;  ///< Of the tool on a straight transfer or a path [m/s]. On the first, a radian counts as 0.1 m.
  std::uint64_t seed = 0;
  /// In place of a goal: the tool goes to the first of these poses, and then through the rest on straight lines at
  /// `speed`. The approach runs along the tool's z, and its touches hold to the end.
  std::vector<Pose> X_world_path;
  bool any_heading = false;  ///< All of the path's poses may turn by one angle about the tool's z.
};

struct TransferPlan {
  std::vector<Config> points;  ///< Control points, one a tick. Empty if there is no plan.
  StepRange untouched{};       ///< The steps between the two corridors.
  std::optional<Blocker> blocker;
  PlanFailure failure = PlanFailure::kNone;
  StepRange reserved{};  ///< As in `Move`.
  int pose = -1;         ///< The pose of the tool path at or before which it failed.
};

/// Throws InputError for a goal, width, pace or declared contact that the arm cannot have.
void check_transfer(const Scene& scene, const ArmModel& arm, const Transfer& transfer);

/// The quickest plan found within a fixed budget. The same arguments give the same plan.
TransferPlan plan_transfer(FreeSpace& space, const Transfer& transfer);

}  // namespace duomind
