// Streamed arms have no plan to order, so the guard alone would leave two of them nose to nose.
//
// The arm that has waited longest leads a party. It stands while those in its way step aside, back along their own
// paths where that will do, and then it passes. Where nobody can step aside, it looks for a way round, and failing that
// all of them draw back toward their homes and try again.
#pragma once

#include <deque>

#include "control/scout.hpp"

namespace duomind {

class RightOfWay {
 public:
  /// The arms and the guard must outlive it.
  RightOfWay(const std::deque<ArmState>& arms, const Guard& guard, std::span<const Config> homes);

  /// Once a tick, after the streams are updated and before any arm is driven.
  void update(Tick now);

  /// Where an arm in a party heads for, in place of its target.
  [[nodiscard]] const Config* heading(int arm) const { return members_[arm].leader ? &members_[arm].heading : nullptr; }
  /// The arm that it gives way to or, if it leads, that it waits for.
  [[nodiscard]] std::optional<int> yields_to(int arm) const {
    return members_[arm].leader == arm ? std::nullopt : members_[arm].leader;
  }
  [[nodiscard]] std::optional<int> waits_for(int arm) const { return members_[arm].waits_for; }
  /// Whether the arm has had all its turns to lead for its present target.
  [[nodiscard]] bool gave_up(int arm) const { return members_[arm].leads >= max_leads_; }

 private:
  struct Member {
    Member(const ArmState& arm, const Config& home) : arm(&arm), scout(arm, home), heading(home), goal(home) {}

    const ArmState* arm;
    Scout scout;
    std::optional<int> leader;  ///< Itself, if it leads.
    Config heading, goal;
    bool under_way = false;  ///< To a heading that a scout has found.
    bool displaced = false;  ///< It has left the way to its target, and not yet got there.
    int guesses = 0;

    Tick held_up = 0;  ///< For how many ticks running.
    std::optional<Tick> waiting_since;
    int leads = 0;
    Eigen::Vector3d led_toward = Eigen::Vector3d::Zero();  ///< The tool's target when it last led.

    // While it leads.
    std::optional<int> waits_for;
    bool passing = false;
    Tick lead_began = 0;
    int fruitless = 0;  ///< Ticks of searching since anyone last found somewhere to go.
  };

  [[nodiscard]] const Config& position(const Member& member) const { return member.arm->course->point(now_ + 1); }
  [[nodiscard]] bool stands(const Member& member) const;
  [[nodiscard]] bool is_at(const Member& member, const Config& config) const;
  [[nodiscard]] std::optional<int> blocking_arm(const Member& member) const;
  [[nodiscard]] bool may_be_sent(const Member& member) const;
  bool meet(const Neighbour& one, const Neighbour& other, float room);

  void watch(Member& member);
  bool may_lead(Member& member);
  void take_lead(Member& member);
  bool enlist(Member& member, const Member& leader);
  void dissolve(int leader);

  // right_of_way_search.cpp
  void lead(Member& leader);
  ArmMask arms_in_the_way(Member& leader, const Neighbour& way);
  bool find_aside(Member& member, Member& leader, const Neighbour& way);
  bool find_way_round(Member& leader);
  bool draw_back(Member& leader);
  static bool send(Member& member, const Config& heading);

  const Guard* guard_;
  std::deque<Member> members_;
  Surroundings roomy_;
  int max_leads_;
  Tick now_ = 0;
};

}  // namespace duomind
