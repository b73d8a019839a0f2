#include "motion/tool_path.hpp"

#include <Eigen/LU>
#include <numbers>

#include "duomind/kinematics/dls.hpp"
#include "kinematics/forward.hpp"
#include "motion/reach.hpp"

namespace duomind {
namespace {

constexpr double kMilestoneLength = 0.02, kMilestoneAngle = 0.1;
/// A joint that moves more than this from one milestone to the next has jumped to another posture.
constexpr double kMilestoneJump = 0.6;
/// Poses nearer than this are one [m, rad].
constexpr double kSamePlace = 1e-6, kSameRotation = 0.005;
/// A hair over 30 degrees, so that rounding never makes a corner of just that sharp.
constexpr double kSharpAngle = std::numbers::pi / 6 + 1e-3;

/// Rises toward the joints' limits and toward singularities.
double awkwardness(const StepLimits& limits, const Config& config) {
  constexpr double kEndRange = 0.5, kSingularCharge = 0.03, kDamping = 1e-6;
  const int size = limits.arm().joint_count();
  Eigen::Matrix<double, 6, Eigen::Dynamic, Eigen::RowMajor, 6, kMaxArmJoints> J(6, size);
  jacobian(limits.arm().chain(), config.data(), J.data());
  const Eigen::Matrix<double, 6, 6> gram =
      J.lazyProduct(J.transpose()) + kDamping * Eigen::Matrix<double, 6, 6>::Identity();
  const Config range = ((limits.upper() - limits.lower()) / 4).min(kEndRange);
  const Config room = (config - limits.lower()).min(limits.upper() - config);
  return ((range - room).max(0.0) / kEndRange).square().sum() - kSingularCharge * std::log(gram.determinant());
}

/// What the spare joints do while the tool goes from one milestone to the next.
Config spare_step(const StepLimits& limits, const Config& config, const Config& agility, double length, double speed) {
  constexpr double kNudge = 1e-5, kGain = 0.1, kLongest = 0.06, kSpeedShare = 0.2;
  const ArmModel& arm = limits.arm();
  if (arm.joint_count() <= 6) return Config::Zero();
  const double here = awkwardness(limits, config);
  Config descent = Config::Zero();
  for (int joint = 0; joint < arm.joint_count(); ++joint) {
    Config nudged = config;
    nudged[joint] += kNudge;
    descent[joint] = (here - awkwardness(limits, nudged)) / kNudge;
  }
  const Config step = kGain * spare_part(arm, config, descent * agility.square(), Match::kPose, agility);
  double excess = std::max(1.0, step.matrix().norm() / kLongest);
  for (int joint = 0; joint < arm.joint_count(); ++joint) {
    const double fastest = kSpeedShare * arm.chain().joint(joint).limits.speed;
    excess = std::max(excess, std::abs(step[joint]) / (fastest * length / speed));
  }
  return step / excess;
}

/// False if it cannot put the tool on the waypoint.
bool move_onto(const ArmModel& arm, const ToolPath::Waypoint& waypoint, const Postures& postures, Config& config) {
  const Pose X_world_tool = with_heading(waypoint.X_world_tool, postures.heading);
  const Config before = config;
  if (!refine_ik(arm.chain(), X_world_tool, config.data())) return false;
  config = shared_by_agility(arm, X_world_tool, before, config, postures.agility);
  return true;
}

}  // namespace

ToolPath::ToolPath(std::span<const Pose> X_world_tool) : waypoints_{{X_world_tool.front(), 0, 0, 0}}, milestones_{0} {
  Eigen::Vector3d last_direction = Eigen::Vector3d::Zero();
  double since_milestone = 0;
  for (int pose = 1; pose < std::ssize(X_world_tool); ++pose) {
    const Waypoint from = waypoints_.back();
    const Eigen::Vector3d shift = X_world_tool[pose].translation() - from.X_world_tool.translation();
    const double length = shift.norm();
    const double angle = angle_between(from.X_world_tool, X_world_tool[pose]);
    if (length < kSamePlace) {
      if (angle > kSameRotation && !turn_on_the_spot_) turn_on_the_spot_ = pose;
      continue;
    }
    const Eigen::Vector3d direction = shift / length;
    if (from.distance > 0 && direction.dot(last_direction) < std::cos(kSharpAngle)) {
      waypoints_.back().swerve = (direction - last_direction).norm();
    }
    last_direction = direction;
    const int count = line_steps(length, angle);
    for (int step = 1; step <= count; ++step) {
      const double share = static_cast<double>(step) / count;
      waypoints_.push_back(
          {part_way(from.X_world_tool, X_world_tool[pose], share), from.distance + share * length, pose, 0});
      since_milestone += std::max(length / kMilestoneLength, angle / kMilestoneAngle) / count;
      if (since_milestone < 1) continue;
      milestones_.push_back(static_cast<int>(waypoints_.size()) - 1);
      since_milestone = 0;
    }
  }
  if (since_milestone == 0) return;
  // The last stretch joins the one before, so that none is short.
  if (milestones_.size() > 1 && since_milestone < 0.5) milestones_.pop_back();
  milestones_.push_back(static_cast<int>(waypoints_.size()) - 1);
}

double ToolPath::index_at(double distance) const {
  const auto next = std::ranges::upper_bound(waypoints_, distance, {}, &Waypoint::distance);
  if (next == waypoints_.begin()) return 0;
  const auto before = next - 1;
  const auto index = static_cast<double>(before - waypoints_.begin());
  return next == waypoints_.end() ? index : index + (distance - before->distance) / (next->distance - before->distance);
}

int ToolPath::pose_at(double distance) const {
  return waypoints_[static_cast<std::size_t>(std::ceil(index_at(distance)))].pose;
}

Pose with_heading(const Pose& X_world_tool, double heading) {
  Pose turned = X_world_tool;
  turned.linear() *= Eigen::AngleAxisd(heading, Eigen::Vector3d::UnitZ()).toRotationMatrix();
  return turned;
}

Postures follow_milestones(const StepLimits& limits, const ToolPath& path, int anchor, const Config& config,
                           double speed, Sharing sharing) {
  const Chain& chain = limits.arm().chain();
  const Eigen::Matrix3d turn =
      path.milestone(anchor).X_world_tool.linear().transpose() * tool_pose(chain, config.data()).linear();
  Postures postures{std::vector(path.milestones().size(), config), std::atan2(turn(1, 0), turn(0, 0))};
  if (sharing == Sharing::kByAcceleration) {
    postures.agility = limits.change() / std::ranges::max(std::span(limits.change().data(), chain.size()));
  }
  for (const int way : {1, -1}) {
    for (int index = anchor + way; index >= 0 && index < std::ssize(postures.configs); index += way) {
      const Config& last = postures.configs[index - way];
      const ToolPath::Waypoint& target = path.milestone(index);
      const double length = std::abs(target.distance - path.milestone(index - way).distance);
      Config& next = postures.configs[index];
      next = limits.clamp(last + spare_step(limits, last, postures.agility, length, speed));
      if (!move_onto(limits.arm(), target, postures, next) || (next - last).abs().maxCoeff() > kMilestoneJump ||
          (limits.clamp(next) != next).any()) {
        return {.configs = {}, .failed_pose = target.pose};
      }
    }
  }
  return postures;
}

Postures follow_waypoints(const ArmModel& arm, const ToolPath& path, const Postures& at_milestones) {
  Postures postures{{at_milestones.configs.front()}, at_milestones.heading, at_milestones.agility};
  for (int index = 1; index < std::ssize(path.milestones()); ++index) {
    const double start = path.milestone(index - 1).distance;
    const double length = path.milestone(index).distance - start;
    for (int waypoint = path.milestones()[index - 1] + 1; waypoint <= path.milestones()[index]; ++waypoint) {
      const ToolPath::Waypoint& target = path.waypoints()[waypoint];
      Config next = point_along(at_milestones.configs, index - 1 + (target.distance - start) / length);
      if (!move_onto(arm, target, postures, next) || (next - postures.configs.back()).abs().maxCoeff() > kLineJump) {
        return {.configs = {}, .failed_pose = target.pose};
      }
      postures.configs.push_back(next);
    }
  }
  return postures;
}

}  // namespace duomind
