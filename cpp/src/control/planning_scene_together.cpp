// Planning for two arms that hold one load.
#include "duomind/common/errors.hpp"
#include "duomind/control/planning_scene.hpp"
#include "kinematics/forward.hpp"
#include "motion/reach.hpp"
#include "motion/time_parameterization.hpp"

namespace duomind {
namespace {

/// Poses of the load on a straight line, close enough together for the arms to stay rigid with it in between.
std::vector<Pose> waypoints(const Pose& X_world_start, const Pose& X_world_end) {
  constexpr double kStepLength = 0.004, kStepAngle = 0.008;
  const Eigen::Vector3d shift = X_world_end.translation() - X_world_start.translation();
  const Eigen::AngleAxisd turn(X_world_end.linear() * X_world_start.linear().transpose());
  const int count = 1 + static_cast<int>(std::max(shift.norm() / kStepLength, turn.angle() / kStepAngle));
  std::vector<Pose> poses;
  for (int index = 1; index <= count; ++index) {
    poses.push_back(part_way(X_world_start, X_world_end, static_cast<double>(index) / count));
  }
  return poses;
}

}  // namespace

std::vector<MovePlan> PlanningScene::plan_together(const std::array<MoveRequest, 2>& requests) const {
  for (const MoveRequest& request : requests) check(request);
  const int first = requests[0].arm;
  if (first == requests[1].arm || requests[0].transfer.X_world_tool.empty()) {
    throw InputError("carrying together needs two different arms and a pose");
  }
  const int object = loads_[first].object;
  if (object < 0 || loads_[requests[1].arm].object != object) return {{{}, {}, PlanFailure::kLoadNotShared, first}};
  const Pose& X_tool_object = loads_[first].X_tool_object;
  const Pose X_world_start = tool_pose(scene_->arms[first].chain(), configs_[first].data()) * X_tool_object;
  const Pose& X_world_goal = requests[0].transfer.X_world_tool.front();
  const Chain& chain = scene_->arms[first].chain();
  if ((X_world_goal.translation() - chain.link_joint(0).X_parent_joint.translation()).norm() > chain.reach()) {
    return {{{}, {}, PlanFailure::kCarryGoalOutOfReach, first}};
  }
  const std::vector<Pose> poses = waypoints(X_world_start, X_world_goal * X_tool_object);

  Surroundings alone = surroundings_;
  std::ranges::fill(alone.arms, SweptArm{});
  std::deque<FreeSpace> spaces;
  std::vector<LegInStep> parts;
  for (const MoveRequest& request : requests) {
    FreeSpace& space = spaces.emplace_back(alone, request.arm, loads_[request.arm], 0);
    std::vector<Config> points{configs_[request.arm]};
    const Pose X_object_tool = X_world_start.inverse() * tool_pose(space.arm().chain(), points.front().data());
    for (const Pose& X_world_object : poses) {
      const auto line =
          straight_line(space.arm(), points.back(), X_world_object * X_object_tool, points.back()[kWidth]);
      if (line.empty()) return {{{}, {}, PlanFailure::kCarryOutOfReach, request.arm}};
      points.push_back(line.back());
    }
    if (const auto found = space.blocker_along(points, request.transfer.approach.touches)) {
      return {{{}, found, PlanFailure::kCarryNotFree, request.arm}};
    }
    parts.push_back({&space.limits(), &loads_[request.arm].inertia, Leg(space.limits(), std::move(points))});
  }

  std::array sweeps{resting_[first], resting_[requests[1].arm]};
  for (std::size_t index = 1; index <= poses.size(); ++index) {
    const auto standing = [&](int part) {
      sweeps[part].rest_at(parts[part].leg.points()[index]);
      return SweptArm{{&sweeps[part], sweeps[part].all()}, object, {}};
    };
    if (const auto found = alone.arm_blocker(standing(0), requests[1].arm, standing(1))) {
      return {{{}, found, PlanFailure::kCarriersMeet, first}};
    }
    if (const auto found = alone.zone_blocker(standing(0).claim, alone.zones_entered(standing(1).claim))) {
      return {{{}, found, PlanFailure::kCarryCrossesZone, first}};
    }
  }

  std::vector<MovePlan> plans;
  for (std::vector<Config>& points : time_in_step(parts)) {
    const MoveRequest& request = requests[plans.size()];
    const Load& load = loads_[request.arm];
    Move move{request.arm, std::move(points), load, load, {}, request.transfer.approach.touches};
    move.scene_removals = scene_->removals;
    plans.push_back({std::move(move), {}, {}});
  }
  return plans.empty() ? std::vector<MovePlan>{{{}, {}, PlanFailure::kJointLimit, first}} : plans;
}

}  // namespace duomind
