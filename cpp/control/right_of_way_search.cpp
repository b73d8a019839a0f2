// How a party clears its leader's way.
#include <bit>

#include "control/right_of_way.hpp"

namespace duomind {
namespace {

/// Beyond the margin [m]: what an arm leaves when it steps aside, so that the leader passes at speed.
constexpr float kRoom = 0.015F;
/// Ticks of searching before the leader looks for a way round, and before the party draws back.
constexpr int kTicksToGoRound = 4, kTicksToDrawBack = 25;
constexpr int kGuessesEachTick = 2;
/// For this many guesses, a place to step aside to must also leave a straight way to the arm's own target.
constexpr int kChoosyGuesses = 60;
constexpr Tick kPatience = 3;

}  // namespace

bool RightOfWay::send(Member& member, const Config& heading) {
  member.heading = heading;
  member.under_way = member.displaced = true;
  return true;
}

ArmMask RightOfWay::arms_in_the_way(Member& leader, const Neighbour& way) {
  ArmMask arms = 0;
  Neighbour onward = way;
  onward.claim.now = 0;
  for (Member& member : members_) {
    if (&member == &leader) continue;
    Neighbour there = resting(*member.arm);
    there.claim.now = there.claim.steps.from;
    if (meet(onward, there, 0)) {
      arms |= bit(member.arm->index);
    } else if (member.leader == leader.leader && leader.passing &&
               !meet(way, member.scout.line(position(member), member.goal), kRoom)) {
      member.leader.reset();
    }
  }
  return arms;
}

void RightOfWay::lead(Member& leader) {
  if (leader.under_way) return;
  const Neighbour way = leader.scout.line(leader.passing ? position(leader) : leader.heading, leader.goal);
  ArmMask in_the_way = arms_in_the_way(leader, way);
  if (leader.passing) {
    leader.heading = leader.goal;
    leader.waits_for.reset();
    const auto follows = [&](const Member& member) { return &member != &leader && member.leader == leader.leader; };
    if (leader.held_up == 0 && !leader.displaced && std::ranges::none_of(members_, follows))
      return dissolve(leader.arm->index);
    if (leader.held_up <= kPatience || !stands(leader)) return;
    leader.passing = false;
    leader.heading = leader.arm->course->end();
    if (const auto blocker = blocking_arm(leader)) in_the_way |= bit(*blocker);
  }
  if (in_the_way != 0) leader.waits_for = std::countr_zero(in_the_way);

  bool all_settled = true;
  for (ArmMask arms = in_the_way; arms != 0; arms &= arms - 1) {
    Member& member = members_[std::countr_zero(arms)];
    all_settled &= is_at(member, member.arm->stream.goal());
    enlist(member, leader);
  }
  // One arm moves at a time, so that what a scout has found stays true.
  const auto busy = [&](const Member& member) {
    return member.leader == leader.leader && (member.under_way || !stands(member));
  };
  if (std::ranges::any_of(members_, busy)) return;
  if (in_the_way == 0 && leader.scout.is_free(position(leader), leader.goal, *guard_, true)) {
    leader.passing = true;
    leader.held_up = 0;
    return;
  }

  // An arm that has arrived is left in peace, if there is a way round it.
  const bool prefers_going_round = all_settled && leader.fruitless < kTicksToDrawBack / 3;
  bool found = false;
  for (ArmMask arms = in_the_way; arms != 0 && !found && !prefers_going_round; arms &= arms - 1) {
    Member& member = members_[std::countr_zero(arms)];
    found = member.leader == leader.leader && find_aside(member, leader, way);
  }
  found = found || ((all_settled || leader.fruitless >= kTicksToGoRound) && find_way_round(leader));
  found = found || (leader.fruitless >= kTicksToDrawBack && draw_back(leader));
  leader.fruitless = found ? 0 : leader.fruitless + 1;
}

bool RightOfWay::find_aside(Member& member, Member& leader, const Neighbour& way) {
  for (int guess = 0; guess < kGuessesEachTick; ++guess) {
    const Config aside = member.scout.aside(position(member), member.guesses++);
    if (meet(way, member.scout.standing(aside), kRoom) || !member.scout.is_free(position(member), aside, *guard_))
      continue;
    if (member.guesses < kChoosyGuesses) {
      const Neighbour leader_there = leader.scout.standing(leader.goal);
      const bool shareable = !meet(member.scout.standing(member.goal), leader_there, 0);
      if (shareable && meet(member.scout.line(aside, member.goal), leader_there, 0)) continue;
    }
    return send(member, aside);
  }
  return false;
}

bool RightOfWay::find_way_round(Member& leader) {
  if (!may_be_sent(leader)) return false;
  for (int guess = 0; guess < kGuessesEachTick; ++guess) {
    const Config via = leader.scout.via(position(leader), leader.goal);
    if (leader.scout.is_free(via, leader.goal, *guard_, true) && leader.scout.is_free(position(leader), via, *guard_)) {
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
    const Config back = member.scout.homeward(position(member));
    return may_be_sent(member) && member.scout.is_free(position(member), back, *guard_) && send(member, back);
  }
  return false;
}

}  // namespace duomind
