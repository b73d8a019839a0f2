#include "motion/reach.hpp"

#include <Eigen/Cholesky>
#include <numbers>

#include "duomind/common/random.hpp"
#include "duomind/kinematics/dls.hpp"
#include "duomind/kinematics/ik.hpp"
#include "kinematics/forward.hpp"

namespace duomind {
namespace {

Config joint_seconds(const ArmModel& arm, const Config& from, const Config& to) {
  Config seconds = Config::Zero();
  for (int joint = 0; joint < arm.joint_count(); ++joint) {
    const JointLimits& limits = arm.chain().joint(joint).limits;
    const double distance = std::abs(to[joint] - from[joint]);
    const double ramp = limits.speed / limits.acceleration;
    seconds[joint] =
        distance > limits.speed * ramp ? distance / limits.speed + ramp : 2 * std::sqrt(distance / limits.acceleration);
  }
  return seconds;
}

/// A smooth stand-in for the move's duration [s], plus a charge for postures that make the next move hard.
double cost(const StepLimits& limits, const Config& from, const Config& config) {
  constexpr double kPostureCharge = 0.015, kEndCharge = 2.0, kEndRange = 0.35;
  // Twisting further than this from the ready posture [rad] may shorten one move, but lengthens those after it.
  constexpr double kTwistCharge = 0.3, kEasyTwist = 1.5;
  const ArmModel& arm = limits.arm();
  double total = std::sqrt(std::sqrt(std::sqrt(joint_seconds(arm, from, config).square().square().square().sum())));
  for (int joint = 0; joint < arm.joint_count(); ++joint) {
    const double room = std::min(config[joint] - limits.lower()[joint], limits.upper()[joint] - config[joint]);
    const double away = std::abs(arm.chain().to_posture(joint, config[joint]));
    total += kEndCharge * std::pow(std::max(kEndRange - room, 0.0), 2) + kPostureCharge * std::pow(away, 2);
    // Neither a rail nor the turning of the tool twists the arm.
    if (arm.chain().periodic(joint) && joint + 1 < arm.joint_count()) {
      total += kTwistCharge * std::pow(std::max(away - kEasyTwist, 0.0), 2);
    }
  }
  return total;
}

/// The direction in which the cost falls fastest while the tool stays where it is.
Config spare_descent(const StepLimits& limits, const Config& from, const Config& config, Match match) {
  constexpr double kNudge = 1e-5;
  const double here = cost(limits, from, config);
  Config descent = Config::Zero();
  for (int joint = 0; joint < limits.arm().joint_count(); ++joint) {
    Config nudged = config;
    nudged[joint] += kNudge;
    descent[joint] = (here - cost(limits, from, nudged)) / kNudge;
  }
  return spare_part(limits.arm(), config, descent, match);
}

Config quickest_nearby(const StepLimits& limits, const Pose& target, Match match, const Config& from, Config config) {
  constexpr int kMaxSteps = 24;
  constexpr double kFlat = 1e-4, kFinest = 0.02;
  double step = 0.3;
  for (int count = 0; count < kMaxSteps && step > kFinest; ++count) {
    const Config descent = spare_descent(limits, from, config, match);
    const double slope = descent.matrix().norm();
    if (slope < kFlat) break;
    Config next = limits.clamp(config + descent * (step / slope));
    if (refine_ik(limits.arm().chain(), target, next.data(), match) &&
        cost(limits, from, next) < cost(limits, from, config)) {
      config = next;
    } else {
      step /= 2;
    }
  }
  return config;
}

constexpr double kSeedSpread = std::numbers::pi / 2;

Config near_posture(const StepLimits& limits, Config config, double spread, Random& random) {
  const Chain& chain = limits.arm().chain();
  for (int joint = 0; joint < chain.size(); ++joint)
    config[joint] = chain.posture()[joint] + random.uniform(-spread, spread);
  return limits.clamp(config);
}

/// Less than 1 for a joint that nears a limit. It could only creep there, so spare joints take its part.
Config agility_near_limits(const Chain& chain, const Config& from, const Config& to) {
  constexpr double kNearLimit = 0.3, kLeastAgility = 0.02;
  Config agility = Config::Ones();
  for (int joint = 0; joint < chain.size(); ++joint) {
    const SpeedEnvelope& envelope = chain.envelope(joint);
    const double room = to[joint] > from[joint] ? envelope.upper() - from[joint] : from[joint] - envelope.lower();
    agility[joint] = std::clamp(room / kNearLimit, kLeastAgility, 1.0);
  }
  return agility;
}

}  // namespace

double move_seconds(const ArmModel& arm, const Config& from, const Config& to) {
  return joint_seconds(arm, from, to).maxCoeff();
}

std::vector<Config> reach(const StepLimits& limits, std::span<const Pose> X_world_tool, const Config& from,
                          std::uint64_t seed, Match match) {
  constexpr int kSeeds = 48, kLeastSeedsEach = 4;
  constexpr double kSamePosture = 0.15;
  const Chain& chain = limits.arm().chain();
  Random random(seed);
  std::vector<std::pair<double, Config>> found;
  const auto keep = [&](const Config& config) {
    if ((limits.clamp(config) != config).any()) return;
    const Config nearest = limits.nearest_turn(config, from);
    found.emplace_back(cost(limits, from, nearest), nearest);
  };
  for (const Pose& target : X_world_tool) {
    for (int attempt = 0; attempt < std::max(kLeastSeedsEach, kSeeds / static_cast<int>(X_world_tool.size()));
         ++attempt) {
      const Config start = attempt == 0 ? from : near_posture(limits, from, attempt == 1 ? 0 : kSeedSpread, random);
      Config config = start;
      if (!solve_ik(chain, target, start.data(), config.data(), Within::kEnvelopes, match)) break;
      keep(config);
      keep(quickest_nearby(limits, target, match, from, limits.nearest_turn(config, from)));
    }
  }
  std::ranges::sort(found, {}, [](const auto& entry) { return entry.first; });
  std::vector<Config> distinct;
  for (const auto& entry : found) {
    const auto same = [&](const Config& other) { return (other - entry.second).abs().maxCoeff() < kSamePosture; };
    if (std::ranges::none_of(distinct, same)) distinct.push_back(entry.second);
  }
  return distinct;
}

std::optional<int> first_reachable(FreeSpace& space, std::span<const Pose> X_world_tool, double width,
                                   const Eigen::Vector3d& lift) {
  constexpr int kSeeds = 6;
  for (int index = 0; index < std::ssize(X_world_tool); ++index) {
    const Pose& target = X_world_tool[index];
    Random random(0);
    for (int attempt = 0; attempt < kSeeds; ++attempt) {
      Config start = near_posture(space.limits(), Config::Zero(), attempt == 0 ? 0 : kSeedSpread, random);
      start[kWidth] = width;
      Config config = start;
      if (!solve_ik(space.arm().chain(), target, start.data(), config.data())) break;
      if ((space.limits().clamp(config) != config).any()) continue;
      if (const auto blocker = space.blocker_at(config)) {
        // The hand is in the same place in every posture.
        if (blocker->is_surface() && blocker->body >= kHand) break;
        continue;
      }
      const auto line = straight_line(space.arm(), config, Eigen::Translation3d(lift) * target, width);
      if (!line.empty() && !space.blocker_at(line.back()) && !space.blocker_along(line)) return index;
    }
  }
  return std::nullopt;
}

Config spare_part(const ArmModel& arm, const Config& config, const Config& motion, Match match, const Config& units) {
  constexpr double kDamping = 1e-9;
  const int size = arm.joint_count();
  Eigen::Matrix<double, 6, Eigen::Dynamic, Eigen::RowMajor, 6, kMaxArmJoints> J(6, size);
  jacobian(arm.chain(), config.data(), J.data());
  if (match == Match::kPosition) J.bottomRows<3>().setZero();
  Eigen::Matrix<double, 6, kConfigSize> padded = Eigen::Matrix<double, 6, kConfigSize>::Zero();
  for (int joint = 0; joint < size; ++joint) padded.col(joint) = J.col(joint) * units[joint];
  const Eigen::Matrix<double, 6, 6> gram =
      padded.lazyProduct(padded.transpose()) + kDamping * Eigen::Matrix<double, 6, 6>::Identity();
  const Eigen::Matrix<double, 6, 1> twist = gram.llt().solve(padded.lazyProduct((motion / units).matrix()));
  return motion - units * padded.transpose().lazyProduct(twist).array();
}

Config shared_by_agility(const ArmModel& arm, const Pose& X_world_tool, const Config& from, const Config& to,
                         const Config& agility, Match match) {
  if ((agility == 1).all()) return to;
  Config step = to - from;
  step[kWidth] = 0;
  Config shared = to - spare_part(arm, to, step, match, agility);
  return refine_ik(arm.chain(), X_world_tool, shared.data(), match) ? shared : to;
}

double angle_between(const Pose& from, const Pose& to) {
  return Eigen::AngleAxisd(to.linear() * from.linear().transpose()).angle();
}

int line_steps(double length, double angle) {
  constexpr double kStepLength = 0.005, kStepAngle = 0.02;
  return 1 + static_cast<int>(std::max(length / kStepLength, angle / kStepAngle));
}

Pose part_way(const Pose& from, const Pose& to, double share) {
  const Eigen::AngleAxisd turn(to.linear() * from.linear().transpose());
  Pose pose = from;
  pose.translation() += share * (to.translation() - from.translation());
  pose.linear() = Eigen::AngleAxisd(share * turn.angle(), turn.axis()) * from.linear();
  return pose;
}

std::vector<Config> straight_line(const ArmModel& arm, const Config& from, const Pose& X_world_tool, double width,
                                  Match match) {
  const Pose X_world_start = tool_pose(arm.chain(), from.data());
  const Eigen::Vector3d shift = X_world_tool.translation() - X_world_start.translation();
  const int count = line_steps(shift.norm(), match == Match::kPose ? angle_between(X_world_start, X_world_tool) : 0);
  std::vector<Config> points{from};
  for (int index = 1; index <= count; ++index) {
    const double share = static_cast<double>(index) / count;
    const Pose X_world_next = part_way(X_world_start, X_world_tool, share);
    Config next = points.back();
    next[kWidth] = from[kWidth] + share * (width - from[kWidth]);
    if (!refine_ik(arm.chain(), X_world_next, next.data(), match)) return {};
    next = shared_by_agility(arm, X_world_next, points.back(), next,
                             agility_near_limits(arm.chain(), points.back(), next), match);
    if ((next - points.back()).abs().maxCoeff() > kLineJump) return {};
    points.push_back(next);
  }
  return points;
}

}  // namespace duomind
