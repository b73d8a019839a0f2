#include "motion/line_checks.hpp"

namespace duomind {
namespace {

/// A proof takes about as long as this many looks.
constexpr int kProofWork = 15;
constexpr int kUsualLines = 64;

bool same(const Config& a, const Config& b) { return (a == b).all(); }

}  // namespace

LineChecks::LineChecks(FreeSpace& space, const Config& start, const Config& goal)
    : space_(space),
      checker_(space.discrete_checker()),
      start_(start),
      goal_(goal),
      tight_start_(!checker_.passes_at(start)) {
  lines_.reserve(kUsualLines);
}

bool LineChecks::looks_free(const Config& from, const Config& to) {
  // The discrete checker knows only the full margins, so it cannot judge the way out of a start that lies inside them.
  if (tight_start_ && same(from, start_)) return checker_.passes_at(to) && prove(from, to);
  return checker_.passes_between(from, to);
}

bool LineChecks::may_be_free(const Config& from, const Config& to) {
  Validity& validity = remembered(from, to);
  if (validity == Validity::kUnknown) validity = looks_free(from, to) ? Validity::kLooksFree : Validity::kBlocked;
  return validity != Validity::kBlocked;
}

bool LineChecks::proved(const Config& from, const Config& to) {
  Validity& validity = remembered(from, to);
  if (validity < Validity::kProved) validity = prove(from, to) ? Validity::kProved : Validity::kBlocked;
  return validity == Validity::kProved;
}

bool LineChecks::prove(const Config& from, const Config& to) {
  proof_work_ += kProofWork;
  // A proof is sharpest where it starts, and either end of the path may lie right at a margin.
  const bool to_goal = same(to, goal_);
  if (to_goal && !space_.blocker_between(goal_, from)) return true;
  return (!to_goal || same(from, start_)) && !space_.blocker_between(from, to);
}

LineChecks::Validity& LineChecks::remembered(const Config& from, const Config& to) {
  const auto matches = [&](const Line& line) { return same(line.to, to) && same(line.from, from); };
  const auto found = std::ranges::find_if(lines_, matches);
  return (found != lines_.end() ? *found : lines_.emplace_back(Line{from, to, Validity::kUnknown})).validity;
}

}  // namespace duomind
