// The stages of the scheduler, in the order in which they run.
#pragma once

#include "coordination/schedule_bundles.hpp"

namespace duomind::scheduling {

/// A time that no schedule can beat.
double lower_bound(const Problem& problem);

struct BeamShape {
  /// The work spent on each place in the sequence, in bundles priced. With none, one beginning is kept.
  int effort;
  /// How far below the latest finish a resource still matters, in mean durations for each root of the bundles left.
  double spread;
  /// How much longer than its sum the work left is expected to take.
  double stretch;
};
/// Builds a sequence bundle by bundle.
Sequence beam_search(const Problem& problem, const Bundles& bundles, const BeamShape& shape);

/// Shortens a sequence by moving jobs and steps, until it takes `enough` or less, or `patience` moves fail.
Sequence improve(const Problem& problem, Sequence sequence, double enough, int patience);

/// Tries every sequence that could be shorter than `best`, replacing it as it goes. False if `nodes` were too few.
bool exhaust(const Problem& problem, Sequence& best, int nodes);

/// Starts each step as early as the sequence allows. Returns the makespan.
double earliest_starts(const Problem& problem, const Sequence& sequence, std::vector<double>& starts);

/// Sums of durations in different orders differ by less than this share.
inline constexpr double kRounding = 1e-11;

}  // namespace duomind::scheduling
