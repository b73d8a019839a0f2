#pragma once

#include <deque>
#include <vector>

#include "duomind/motion/move.hpp"

namespace duomind {

/// About how far ahead of its arm a claim reaches.
inline constexpr int kClaimLeadTicks = 8;

/// The exact checks of moves that run on one clock. A member is the index of a move.
class GroupProof {
 public:
  /// It starts with the moves' own points. They and what `surroundings` points to must outlive it.
  GroupProof(std::span<const Move> moves, Surroundings surroundings);

  void trace(int member, std::span<const Config> points);

  /// The steps on which the two meet, and at most one of a few in a row. If they are one member, those on which it
  /// meets itself or what stands still.
  [[nodiscard]] std::vector<int> meetings(int member, int other) const;
  [[nodiscard]] bool goals_meet(int member, int other) const;
  /// Whether it passes so far from all the others that none need slow down.
  [[nodiscard]] bool passes_freely(int member) const;
  /// Whether no zone is entered by two arms.
  [[nodiscard]] bool zones_apart() const;

 private:
  [[nodiscard]] StepRange all(int member) const { return sweeps_[member].all(); }
  [[nodiscard]] SweptArm swept(int member, StepRange steps, int now) const;
  [[nodiscard]] bool may_meet(int member, int other) const;
  /// At times up to `lead` steps apart. One that has ended stays where it is.
  [[nodiscard]] bool meet(int member, int other, StepRange steps, int lead = 0) const;

  std::span<const Move> moves_;
  Surroundings others_;
  std::deque<Sweep> sweeps_, slow_sweeps_;
};

}  // namespace duomind
