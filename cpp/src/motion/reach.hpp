#pragma once

#include <vector>

#include "duomind/motion/free_space.hpp"

namespace duomind {

/// The seconds that a straight move from rest to rest takes, leaving the speed envelope aside.
double move_seconds(const ArmModel& arm, const Config& from, const Config& to);

/// Configurations that put the tool at one of the poses, quickest to reach from `from` first.
/// Spare joints are used to shorten the move, and slower postures follow as alternatives.
std::vector<Config> reach(const StepLimits& limits, std::span<const Pose> X_world_tool, const Config& from,
                          std::uint64_t seed, Match match = Match::kPose);

/// The first of the poses at which the arm can stand freely, and from which it can shift its tool by `lift` [m].
std::optional<int> first_reachable(FreeSpace& space, std::span<const Pose> X_world_tool, double width,
                                   const Eigen::Vector3d& lift);

/// What is left of a motion of the joints without all that would move the tool. Each joint is measured in `units`.
Config spare_part(const ArmModel& arm, const Config& config, const Config& motion, Match match = Match::kPose,
                  const Config& units = Config::Ones());

/// In place of `to`, which has the tool at that pose: the one that takes the least motion from `from`, with each
/// joint's motion divided by its `agility`.
Config shared_by_agility(const ArmModel& arm, const Pose& X_world_tool, const Config& from, const Config& to,
                         const Config& agility, Match match = Match::kPose);

double angle_between(const Pose& from, const Pose& to);

/// Into how many steps a line of that length and turn is cut.
int line_steps(double length, double angle);
/// A joint that moves more than this in one of them has jumped to another posture.
inline constexpr double kLineJump = 0.15;

/// That share of the way along a straight line, and of the shortest turn.
Pose part_way(const Pose& from, const Pose& to, double share);

/// Evenly spaced configurations that carry the tool along a straight line, turning it steadily, while the fingers move
/// to `width`. Empty if the line leaves the arm's reach or crosses a singularity.
std::vector<Config> straight_line(const ArmModel& arm, const Config& from, const Pose& X_world_tool, double width,
                                  Match match = Match::kPose);

}  // namespace duomind
