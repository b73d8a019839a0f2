// Who has priority, and who belongs to which group.
#include "duomind/control/right_of_way.hpp"

namespace duomind {
namespace {

/// An arm gets priority after this many ticks held up by one that stands still, or by one that keeps moving.
constexpr Tick kPatience = 3, kLongPatience = 50;
constexpr double kArrived = 0.005, kStill = 1e-4;  // rad
constexpr double kNewTarget = 0.05;                // m
constexpr float kNearContact = 0.02F;              // m
/// Ticks at full speed.
constexpr double kLongestPriority = 500, kFullSpeed = 2.6;

}  // namespace

RightOfWay::RightOfWay(const std::deque<ArmState>& arms, const Guard& guard, std::span<const Config> homes)
    : guard_(&guard),
      padded_(*guard.surroundings().scene),
      max_attempts_(6 + 2 * static_cast<int>(std::min<std::size_t>(arms.size(), 8))) {
  for (const ArmState& arm : arms) members_.emplace_back(arm, homes[arm.index]);
}

void RightOfWay::update(Tick now) {
  now_ = now;
  Member* longest = nullptr;
  for (Member& member : members_) watch(member);
  for (Member& member : members_) {
    if (member.leader || member.held_up < kPatience) continue;
    if ((longest == nullptr || member.waiting_since < longest->waiting_since) && may_take_priority(member))
      longest = &member;
  }
  if (longest != nullptr) take_priority(*longest);
  for (Member& member : members_) {
    if (member.leader != member.arm->index) continue;
    const double speed = member.arm->limits.arm().chain().joint(0).limits.speed;
    if (is_at(member, member.goal) ||
        static_cast<double>(now_ - member.priority_since) > kLongestPriority * kFullSpeed / speed) {
      dissolve(member.arm->index);
    } else {
      clear_way(member);
    }
  }
}

bool RightOfWay::stands(const Member& member) const {
  const CommittedTrajectory& committed = *member.arm->committed;
  return (committed.end() - committed.point(now_)).head<kMaxArmJoints>().abs().maxCoeff() < kStill;
}

bool RightOfWay::is_at(const Member& member, const Config& config) const {
  return (config - position(member)).head<kMaxArmJoints>().abs().maxCoeff() < kArrived;
}

std::optional<int> RightOfWay::blocking_arm(const Member& member) const {
  const std::optional<Blocker>& blocker = member.arm->obstruction;
  if (blocker && blocker->kind == Blocker::Kind::kZone) return guard_->locks().holder(blocker->index);
  return blocker && blocker->kind == Blocker::Kind::kArm ? std::optional(blocker->index) : std::nullopt;
}

bool RightOfWay::meet(const SweptArm& one, const SweptArm& other, float room) {
  padded_.pad = room;
  if (padded_.arm_blocker(one, 0, other)) return true;
  const ZoneMask zones = padded_.zones_entered(other.claim);
  return zones != 0 && padded_.zones_entered(one.claim, zones) != 0;
}

bool RightOfWay::may_be_sent(const Member& member) const {
  const ArmState& arm = *member.arm;
  const Surroundings& surroundings = guard_->surroundings();
  // Only its own source knows how to take a hand away from what it may be touching.
  const auto in_contact = [&](const Touch& touch) {
    return surroundings.held[touch.obstacle] == 0 &&
           body_near_shape(arm.committed->at_rest(), touch.bodies, surroundings.obstacles[touch.obstacle],
                           kNearContact);
  };
  return arm.stream.has_target() && std::ranges::none_of(arm.touches, in_contact);
}

void RightOfWay::watch(Member& member) {
  const Stream& stream = member.arm->stream;
  member.sampler.follow(position(member));
  if (!stream.has_target()) {
    dissolve(member.arm->index);
    member.leader.reset();
    member.attempts = 0;
    member.displaced = false;
  }
  member.held_up = stream.has_target() && member.arm->obstruction ? member.held_up + 1 : 0;
  if (member.held_up > 0 && !member.waiting_since) member.waiting_since = now_;
  if (member.attempts > 0 && (stream.target_point() - member.attempted_target).norm() > kNewTarget) member.attempts = 0;
  if (member.leader) {
    member.goal = stream.final_goal(member.goal);
    member.under_way &= !(stands(member) && (is_at(member, member.heading) || member.held_up > kPatience));
  } else if (is_at(member, stream.goal())) {
    member.waiting_since.reset();
    member.displaced = false;
  }
}

bool RightOfWay::may_take_priority(Member& member) {
  if (gave_up(member.arm->index)) return false;
  const std::optional<int> blocker = blocking_arm(member);
  // An arm that nobody is driving has no right to move. Only an arm that we sent astray is led round such things.
  const bool movable = blocker && may_be_sent(members_[*blocker]);
  if (!movable && !(member.displaced && stands(member))) return false;
  if (movable && members_[*blocker].leader) return false;
  if (movable && member.held_up < kLongPatience && !(stands(member) && stands(members_[*blocker]))) return false;

  // Nobody is driven from a target that two cannot share: they would only take it from each other for ever.
  const SweptArm at_goal = member.sampler.standing(member.arm->stream.final_goal(position(member)));
  const auto keeps_it = [&](const Member& other) {
    const bool settled = !other.leader && stands(other) && is_at(other, other.arm->stream.goal());
    return &other != &member && settled && meet(at_goal, resting(*other.arm), 0);
  };
  return std::ranges::none_of(members_, keeps_it);
}

void RightOfWay::take_priority(Member& member) {
  join_group(member, member);
  member.priority_since = now_;
  member.attempted_target = member.arm->stream.target_point();
  member.passing = false;
  member.ticks_searching = 0;
  ++member.attempts;
}

bool RightOfWay::join_group(Member& member, const Member& leader) {
  if (member.leader == leader.arm->index) return true;
  if (&member != &leader && !may_be_sent(member)) return false;
  if (member.leader) {
    if (members_[*member.leader].priority_since < leader.priority_since) return false;
    dissolve(*member.leader);
  }
  member.leader = leader.arm->index;
  member.goal = member.arm->stream.final_goal(position(member));
  member.heading = member.arm->committed->end();
  member.under_way = false;
  member.samples = 0;
  return true;
}

void RightOfWay::dissolve(int leader) {
  if (members_[leader].leader != leader) return;
  for (Member& member : members_) {
    if (member.leader == leader) member.leader.reset();
  }
  // It goes to the back of the queue.
  members_[leader].waiting_since.reset();
  members_[leader].waits_for.reset();
  members_[leader].held_up = 0;
}

}  // namespace duomind
