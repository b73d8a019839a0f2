#include "motion/group_proof.hpp"

namespace duomind {
namespace {

/// So many steps are checked at once.
constexpr int kStepsInRun = 4;

}  // namespace

GroupProof::GroupProof(std::span<const Move> moves, Surroundings surroundings)
    : moves_(moves), others_(std::move(surroundings)) {
  for (const Move& move : moves) {
    others_.arms[move.arm] = {};
    sweeps_.emplace_back(others_.scene->arms[move.arm]).carry(move.load.body);
    slow_sweeps_.emplace_back(sweeps_.back()).ignore_speed();
    trace(static_cast<int>(sweeps_.size()) - 1, move.points);
  }
}

void GroupProof::trace(int member, std::span<const Config> points) {
  sweeps_[member].trace_from_rest(points);
  slow_sweeps_[member].trace_from_rest(points);
}

SweptArm GroupProof::swept(int member, StepRange steps, int now) const {
  // A tight start or goal may leave no room for the allowance that speed adds. The guard then slows the arm there.
  constexpr int kEndSteps = 8;
  const bool at_end = steps.to <= kEndSteps || steps.from >= all(member).to - kEndSteps;
  return {{&(at_end ? slow_sweeps_ : sweeps_)[member], steps, now}, moves_[member].load.object, {}};
}

bool GroupProof::may_meet(int member, int other) const {
  return sweeps_[member].bounds().within(others_.scene->arm_margin + others_.pad, sweeps_[other].bounds());
}

bool GroupProof::meet(int member, int other, StepRange steps, int lead) const {
  const auto within = [&](int one, int more) {
    const int end = all(one).to;
    return StepRange{std::clamp(steps.from - more, 0, end - 1), std::min(steps.to + more, end)};
  };
  const SweptArm ours = swept(member, within(member, 0), Stretch::kNever);
  if (!others_.arm_blocker(ours, 0, swept(other, within(other, lead), Stretch::kNever))) return false;
  if (steps.from >= all(member).to / 2) return true;
  // Arms that start too near may back away. Only bodies that move are then checked, so each arm has its turn.
  const SweptArm one = swept(member, within(member, 0), 0), two = swept(other, within(other, lead), 0);
  return others_.arm_blocker(one, 0, two) || others_.arm_blocker(two, 0, one);
}

std::vector<int> GroupProof::meetings(int member, int other) const {
  const auto fails = [&](StepRange steps) {
    return member == other ? others_.blocker(moves_[member].arm, swept(member, steps, 0)).has_value()
                           : meet(member, other, steps);
  };
  const int end = std::max(all(member).to, all(other).to);
  std::vector<int> found;
  if (member == other ? !fails({0, end}) : !may_meet(member, other)) return found;
  for (int first = 0; first < end; first += kStepsInRun) {
    const StepRange run{first, std::min(first + kStepsInRun, end)};
    int step = fails(run) ? first : run.to;
    while (step < run.to && !fails({step, step + 1})) ++step;
    if (step < run.to) found.push_back(step);
  }
  return found;
}

bool GroupProof::goals_meet(int member, int other) const {
  const int end = std::max(all(member).to, all(other).to);
  return meet(member, other, {end - 1, end});
}

bool GroupProof::passes_freely(int member) const {
  for (int other = 0; other < std::ssize(moves_); ++other) {
    if (other == member || !may_meet(member, other)) continue;
    for (int first = 0; first < std::max(all(member).to, all(other).to); first += kStepsInRun) {
      if (meet(member, other, {first, first + kStepsInRun}, kClaimLeadTicks)) return false;
    }
  }
  return true;
}

bool GroupProof::zones_apart() const {
  ZoneMask taken = 0;
  for (const SweptArm& arm : others_.arms) taken |= arm.claim.sweep != nullptr ? others_.zones_entered(arm.claim) : 0;
  for (int member = 0; member < std::ssize(moves_); ++member) {
    const ZoneMask entered = others_.zones_entered({&sweeps_[member], all(member)});
    if ((entered & taken) != 0) return false;
    taken |= entered;
  }
  return true;
}

}  // namespace duomind
