// How a group clears its leader's way.
#include <bit>

#include "duomind/control/right_of_way.hpp"

namespace duomind {
namespace {

/// Beyond the margin [m]: what an arm leaves when it steps aside, so that the leader passes at speed.
constexpr float kRoom = 0.015F;
/// Ticks of searching before the leader looks for a way round, and before the group draws back.
constexpr int kTicksToGoRound = 4, kTicksToDrawBack = 25;
constexpr int kSamplesEachTick = 2;
/// For this many samples, a place to step aside to must also leave a straight way to the arm's own target.
constexpr int kStrictSamples = 60;
constexpr Tick kSearchPatience = 3;

}  // namespace

bool RightOfWay::send(Member& member, const Config& heading) {
  member.heading = heading;
  member.under_way = member.displaced = true;
  return true;
}

ArmMask RightOfWay::arms_in_the_way(Member& leader, const SweptArm& way) {
  ArmMask arms = 0;
  SweptArm onward = way;
  onward.claim.now = 0;
  for (Member& member : members_) {
    if (&member == &leader) continue;
    SweptArm there = resting(*member.arm);
    there.claim.now = there.claim.steps.from;
    if (meet(onward, there, 0)) {
      arms |= bit(member.arm->index);
    } else if (member.leader == leader.leader && leader.passing &&
               !meet(way, member.sampler.line(position(member), member.goal), kRoom)) {
      member.leader.reset();
    }
  }
  return arms;
}

void RightOfWay::clear_way(Member& leader) {
  if (leader.under_way) return;
  const SweptArm way = leader.sampler.line(leader.passing ? position(leader) : leader.heading, leader.goal);
  ArmMask in_the_way = arms_in_the_way(leader, way);
  if (leader.passing) {
    leader.heading = leader.goal;
    leader.waits_for.reset();
    const auto follows = [&](const Member& member) { return &member != &leader && member.leader == leader.leader; };
    if (leader.held_up == 0 && !leader.displaced && std::ranges::none_of(members_, follows))
      return dissolve(leader.arm->index);
    if (leader.held_up <= kSearchPatience || !stands(leader)) return;
    leader.passing = false;
    leader.heading = leader.arm->committed->end();
    if (const auto blocker = blocking_arm(leader)) in_the_way |= bit(*blocker);
  }
  if (in_the_way != 0) leader.waits_for = std::countr_zero(in_the_way);

  bool all_settled = true;
  for (ArmMask arms = in_the_way; arms != 0; arms &= arms - 1) {
    Member& member = members_[std::countr_zero(arms)];
    all_settled &= is_at(member, member.arm->stream.goal());
    join_group(member, leader);
  }
  // One arm moves at a time, so that what a sampler has found stays true.
  const auto busy = [&](const Member& member) {
    return member.leader == leader.leader && (member.under_way || !stands(member));
  };
  if (std::ranges::any_of(members_, busy)) return;
  if (in_the_way == 0 && leader.sampler.is_free(position(leader), leader.goal, *guard_, true)) {
    leader.passing = true;
    leader.held_up = 0;
    return;
  }

  // An arm that has arrived is left in peace, if there is a way round it.
  const bool prefers_going_round = all_settled && leader.ticks_searching < kTicksToDrawBack / 3;
  bool found = false;
  for (ArmMask arms = in_the_way; arms != 0 && !found && !prefers_going_round; arms &= arms - 1) {
    Member& member = members_[std::countr_zero(arms)];
    found = member.leader == leader.leader && find_aside(member, leader, way);
  }
  found = found || ((all_settled || leader.ticks_searching >= kTicksToGoRound) && find_way_round(leader));
  found = found || (leader.ticks_searching >= kTicksToDrawBack && draw_back(leader));
  leader.ticks_searching = found ? 0 : leader.ticks_searching + 1;
}

bool RightOfWay::find_aside(Member& member, Member& leader, const SweptArm& way) {
  for (int sample = 0; sample < kSamplesEachTick; ++sample) {
    const Config aside = member.sampler.aside(position(member), member.samples++);
    if (meet(way, member.sampler.standing(aside), kRoom) || !member.sampler.is_free(position(member), aside, *guard_))
      continue;
    if (member.samples < kStrictSamples) {
      const SweptArm leader_there = leader.sampler.standing(leader.goal);
      const bool shareable = !meet(member.sampler.standing(member.goal), leader_there, 0);
      if (shareable && meet(member.sampler.line(aside, member.goal), leader_there, 0)) continue;
    }
    return send(member, aside);
  }
  return false;
}

bool RightOfWay::find_way_round(Member& leader) {
  if (!may_be_sent(leader)) return false;
  for (int sample = 0; sample < kSamplesEachTick; ++sample) {
    const Config via = leader.sampler.via(position(leader), leader.goal);
    if (leader.sampler.is_free(via, leader.goal, *guard_, true) &&
        leader.sampler.is_free(position(leader), via, *guard_)) {
      return send(leader, via);
    }
  }
  return false;
}

bool RightOfWay::draw_back(Member& leader) {
  // The members take turns, the leader among them.
  for (std::size_t offset = 0; offset < members_.size(); ++offset) {
    Member& member = members_[(static_cast<std::size_t>(now_) + offset) % members_.size()];
    if (member.leader != leader.leader) continue;
    const Config back = member.sampler.homeward(position(member));
    return may_be_sent(member) && member.sampler.is_free(position(member), back, *guard_) && send(member, back);
  }
  return false;
}

}  // namespace duomind
