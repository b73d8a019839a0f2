#include "duomind/control/stream.hpp"

#include <utility>

#include "duomind/common/errors.hpp"
#include "duomind/kinematics/dls.hpp"
#include "duomind/motion/checks.hpp"
#include "kinematics/forward.hpp"

namespace duomind {
namespace {

/// The arm aims to arrive this many periods after a sample, so one that is late or lost finds it still moving.
constexpr double kPeriodsToArrive = 2.2;
constexpr double kPeriodMemory = 0.7;
/// The share of the acceleration limit spent on catching up with a chunk.
constexpr double kCatchUpShare = 0.5;
constexpr double kLeverArm = 0.1;
/// This near a chunk's last action [rad or m], the arm has finished it.
constexpr double kChunkArrived = 1e-3;

}  // namespace

Stream::Stream(const StepLimits& limits) : limits_(&limits) { chunk_.reserve(kMaxChunkSteps + 1); }

void Stream::renew(Kind kind, bool changed) {
  if (kind != kind_) changed_at_.reset();
  changed_ |= changed || kind != kind_;
  renewed_ = true;
  cut_chunk_short();
  kind_ = kind;
}

void Stream::set_joints(const Config& target) {
  check_target(limits_->arm(), target);
  const Config goal = limits_->clamp(target);
  renew(Kind::kJoints, (goal != joint_target_).head(kMaxArmJoints).any());
  joint_target_ = goal;
}

void Stream::set_width(double width) {
  check_width(limits_->arm(), width);
  width_ = width;
  width_from_chunk_ = false;
}

void Stream::set_pose(const Pose& X_world_tool) {
  check_pose(X_world_tool);
  renew(Kind::kPose, X_world_tool.matrix() != X_world_target_.matrix());
  X_world_target_ = X_world_tool;
}

void Stream::check_chunk(std::size_t steps, double period) {
  if (steps == 0 || steps > kMaxChunkSteps) {
    throw InputError("a chunk holds 1 to " + std::to_string(kMaxChunkSteps) + " actions, not " + std::to_string(steps));
  }
  if (!(period >= 1e-3 && period <= 10)) throw InputError("a chunk's period must lie between 0.001 and 10 seconds");
}

void Stream::set_chunk(std::span<const Config> actions, double period, bool widths) {
  check_chunk(actions.size(), period);
  for (const Config& action : actions) {
    check_target(limits_->arm(), action);
    if (widths) check_width(limits_->arm(), action[kWidth]);
  }
  renew(Kind::kChunk, true);
  chunk_.resize(1);
  for (const Config& action : actions) chunk_.push_back(limits_->clamp(action));
  chunk_period_ = period / kTickSeconds;
  chunk_widths_ = widths;
  progress_ = 0;
  chunk_state_ = ChunkState::kPlaying;
  ++chunk_count_;
}

void Stream::unwrap(std::span<Config> points) const {
  for (std::size_t index = 1; index < points.size(); ++index) {
    points[index] = limits_->nearest_turn(points[index], points[index - 1]);
  }
}

std::vector<Config> Stream::rest_of_chunk(const Config& position) const {
  std::vector<Config> points{position};
  if (chunk_state_ != ChunkState::kPlaying) return points;
  const auto next = std::min<std::ptrdiff_t>(actions_played() + 1, std::ssize(chunk_) - 1);
  for (const Config& action : std::span(chunk_).subspan(next)) {
    points.emplace_back(action)[kWidth] = chunk_widths_ ? action[kWidth] : position[kWidth];
  }
  unwrap(points);
  return points;
}

void Stream::update(Tick now, const Config& position, bool held_up, double speed) {
  chunk_speed_ = speed;
  if (std::exchange(renewed_, false)) renewed_at_ = now;
  if (now - renewed_at_ >= kLease) drop_target();
  if (kind_ == Kind::kJoints) goal_ = limits_->nearest_turn(joint_target_, position);
  if (kind_ == Kind::kChunk) play(now, position, held_up);
  if (kind_ == Kind::kPose) {
    Config displacement = Config::Zero();
    dls_displacement(limits_->arm().chain(), position.data(), X_world_target_, displacement.data());
    goal_ = limits_->clamp(position + displacement);
  }
  if (kind_ == Kind::kNone) goal_ = position;
  goal_[kWidth] = position[kWidth];
  paced_ticks_ = std::max(paced_ticks_ - 1, 0);
  just_paced_ = std::exchange(changed_, false);
  if (just_paced_) pace(now, position);
}

void Stream::pace(Tick now, const Config& position) {
  if (changed_at_ && now - *changed_at_ <= kLease) {
    const auto gap = static_cast<double>(now - *changed_at_);
    period_ = period_ == 0 ? gap : kPeriodMemory * period_ + (1 - kPeriodMemory) * gap;
  } else {
    period_ = 0;
  }
  changed_at_ = now;
  pace_over(goal_ - position);
}

void Stream::pace_over(const Config& displacement) {
  const double ticks = kPeriodsToArrive * period_;
  pace_ = displacement.matrix().norm() / std::max(ticks, 1.0);
  paced_ticks_ = static_cast<int>(std::ceil(ticks));
}

Config Stream::paced_step(const Config& position, const Config& displacement, double brake_share) const {
  const Config step = limits_->straight(position, displacement, brake_share);
  const double length = step.matrix().norm();
  return kind_ != Kind::kChunk && paced_ticks_ > 0 && length > pace_ ? Config(step * (pace_ / length)) : step;
}

Config Stream::step_instead(const Config& position, const Config& displacement, double brake_share) {
  if (just_paced_) pace_over(displacement);
  return paced_step(position, displacement, brake_share);
}

void Stream::play(Tick now, const Config& position, bool held_up) {
  if (changed_) {
    chunk_.front() = position;
    unwrap(chunk_);
    chunk_clock_ = 0;
  }
  const double length = chunk_period_ * static_cast<double>(chunk_.size() - 1);
  if (changed_ || !held_up) {
    if (chunk_clock_ < length || chunk_speed_ == 0) renewed_at_ = now;
    chunk_clock_ = std::min(chunk_clock_ + chunk_speed_, length + 1);
  }
  progress_ = std::min(chunk_clock_, length) / chunk_period_;
  goal_ = chunk_at(chunk_clock_);
  if (chunk_clock_ >= length && (chunk_.back() - position).head<kMaxArmJoints>().abs().maxCoeff() < kChunkArrived) {
    chunk_state_ = ChunkState::kFinished;
  }
  if (chunk_widths_) {
    width_ = chunk_[std::min<std::size_t>(actions_played() + 1, chunk_.size() - 1)][kWidth];
    width_from_chunk_ = true;
  }
}

Config Stream::chunk_at(double ticks) const { return point_along(chunk_, ticks / chunk_period_); }

Config Stream::wanted_step(const Config& position, double brake_share) const {
  if (kind_ != Kind::kChunk) return paced_step(position, goal_ - position, brake_share);
  // Move as the chunk does, close what is left of the gap, and never go too fast to stop where it turns back or ends.
  const Config due = chunk_at(chunk_clock_ - chunk_speed_);
  Config lowest = goal_;
  Config highest = goal_;
  for (auto index = static_cast<std::size_t>(actions_played()) + 1; index < chunk_.size(); ++index) {
    lowest = lowest.min(chunk_[index]);
    highest = highest.max(chunk_[index]);
  }
  Config step = Config::Zero();
  for (int joint = 0; joint < limits_->arm().joint_count(); ++joint) {
    const double change = brake_share * limits_->change()[joint];
    const double gap = due[joint] - position[joint];
    step[joint] = std::clamp(
        goal_[joint] - due[joint] + std::copysign(stoppable_step(std::abs(gap), kCatchUpShare * change), gap),
        -stoppable_step(std::max(position[joint] - lowest[joint], 0.0), change),
        stoppable_step(std::max(highest[joint] - position[joint], 0.0), change));
  }
  return step;
}

Config Stream::final_goal(Config seed) const {
  if (kind_ != Kind::kPose) return goal_;
  refine_ik(limits_->arm().chain(), X_world_target_, seed.data());
  seed[kWidth] = goal_[kWidth];
  return limits_->clamp(seed);
}

Eigen::Vector3d Stream::target_point() const {
  return (kind_ == Kind::kPose ? X_world_target_ : tool_pose(limits_->arm().chain(), goal_.data())).translation();
}

double Stream::residual(const Config& position) const {
  if (kind_ != Kind::kPose) return 0;
  const Pose X_tool_target = tool_pose(limits_->arm().chain(), position.data()).inverse() * X_world_target_;
  return std::max(X_tool_target.translation().norm(), kLeverArm * Eigen::AngleAxisd(X_tool_target.linear()).angle());
}

}  // namespace duomind
