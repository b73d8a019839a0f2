#include "motion/line_checks.hpp"

#include <numbers>

namespace duomind {
namespace {

/// A proof takes about as long as this many looks.
constexpr int kProofWork = 15;

bool same(const Config& a, const Config& b) { return (a == b).all(); }

}  // namespace

LineChecks::LineChecks(FreeSpace& space, const Config& start, const Config& goal)
    : space_(space),
      checker_(space.discrete_checker()),
      start_(start),
      goal_(goal),
      // Going round further than half a turn beyond both ends gains nothing.
      lower_(space.limits().lower().max(start.min(goal) - std::numbers::pi)),
      upper_(space.limits().upper().min(start.max(goal) + std::numbers::pi)),
      tight_start_(!checker_.passes_at(start)) {}

bool LineChecks::looks_free(const Config& from, const Config& to, LineContact* contact, double density) {
  if (!tight_start_ || !(same(from, start_) || same(to, start_)))
    return checker_.passes_between(from, to, contact, density);
  // The discrete checker knows only the full margins, so it cannot judge the way out of a start that lies inside them.
  if (contact != nullptr) *contact = {};
  const Config& far_end = same(from, start_) ? to : from;
  return checker_.passes_at(far_end) && proved(start_, far_end);
}

bool LineChecks::proved(const Config& from, const Config& to) {
  if (same(to, start_) && !same(from, start_)) return proved(to, from);
  proof_work_ += kProofWork;
  // A proof is sharpest where it starts, and either end of the path may lie right at a margin.
  const bool to_goal = same(to, goal_);
  if (to_goal && !space_.blocker_between(goal_, from)) return true;
  return (!to_goal || same(from, start_)) && !space_.blocker_between(from, to);
}

}  // namespace duomind
