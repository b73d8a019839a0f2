// Streamed arms have no plan to order, so the guard alone would leave two of them nose to nose.
//
// The arm that has waited longest gets priority, as the leader of a group with those in its way. It stands while they
// step aside, back along their own paths where that will do, and then it passes. Where nobody can step aside, it looks
// for a way round, and failing that all of them draw back toward their homes and try again.
#pragma once

#include <deque>

#include "duomind/control/detour_sampler.hpp"

namespace duomind {

class RightOfWay {
 public:
  /// The arms and the guard must outlive it.
  RightOfWay(const std::deque<ArmState>& arms, const Guard& guard, std::span<const Config> homes);

  /// Once a tick, after the streams are updated and before any arm is driven.
  void update(Tick now);

  /// Where an arm in a group heads for, in place of its target.
  [[nodiscard]] const Config* heading(int arm) const { return members_[arm].leader ? &members_[arm].heading : nullptr; }
  /// The arm that it gives way to or, if it has priority, that it waits for.
  [[nodiscard]] std::optional<int> yields_to(int arm) const {
    return members_[arm].leader == arm ? std::nullopt : members_[arm].leader;
  }
  [[nodiscard]] std::optional<int> waits_for(int arm) const { return members_[arm].waits_for; }
  /// Whether the arm has had priority as often as it may for its present target.
  [[nodiscard]] bool gave_up(int arm) const { return members_[arm].attempts >= max_attempts_; }

 private:
  struct Member {
    Member(const ArmState& arm, const Config& home) : arm(&arm), sampler(arm, home), heading(home), goal(home) {}

    const ArmState* arm;
    DetourSampler sampler;
    std::optional<int> leader;  ///< Itself, if it has priority.
    Config heading, goal;
    bool under_way = false;  ///< To a heading that its sampler has found.
    bool displaced = false;  ///< It has left the way to its target, and not yet got there.
    int samples = 0;

    Tick held_up = 0;  ///< For how many ticks running.
    std::optional<Tick> waiting_since;
    int attempts = 0;
    Eigen::Vector3d attempted_target = Eigen::Vector3d::Zero();  ///< The tool's target when it last had priority.

    // While it has priority.
    std::optional<int> waits_for;
    bool passing = false;
    Tick priority_since = 0;
    int ticks_searching = 0;  ///< Ticks of searching since anyone last found somewhere to go.
  };

  [[nodiscard]] const Config& position(const Member& member) const { return member.arm->committed->point(now_ + 1); }
  [[nodiscard]] bool stands(const Member& member) const;
  [[nodiscard]] bool is_at(const Member& member, const Config& config) const;
  [[nodiscard]] std::optional<int> blocking_arm(const Member& member) const;
  [[nodiscard]] bool may_be_sent(const Member& member) const;
  bool meet(const SweptArm& one, const SweptArm& other, float room);

  void watch(Member& member);
  bool may_take_priority(Member& member);
  void take_priority(Member& member);
  bool join_group(Member& member, const Member& leader);
  void dissolve(int leader);

  // right_of_way_search.cpp
  void clear_way(Member& leader);
  ArmMask arms_in_the_way(Member& leader, const SweptArm& way);
  bool find_aside(Member& member, Member& leader, const SweptArm& way);
  bool find_way_round(Member& leader);
  bool draw_back(Member& leader);
  static bool send(Member& member, const Config& heading);

  const Guard* guard_;
  std::deque<Member> members_;
  Surroundings padded_;
  int max_attempts_;
  Tick now_ = 0;
};

}  // namespace duomind
