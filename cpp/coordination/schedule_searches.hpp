// The stages of the scheduler, in the order in which they run.
#pragma once

#include "coordination/schedule_problem.hpp"

namespace duomind::scheduling {

/// Pairs of jobs, the first to be taken up by its arm before the second. Arms that keep to these cannot deadlock,
/// whatever else they choose. Throws InputError if the steps cannot all be done.
Edges deadlock_guards(const Problem& problem);

/// A time that no schedule can beat.
double lower_bound(const Problem& problem);

/// A first sequence, from a rule of thumb applied in order of time.
Sequence dispatch(const Problem& problem, const Edges& guards);

/// Shortens a sequence by moving jobs and steps, until it takes `enough` or less, or `moves` are spent.
Sequence improve(const Problem& problem, Sequence sequence, double enough, int moves);

/// Tries every sequence that could be shorter than `best`, replacing it as it goes. False if `nodes` were too few.
bool exhaust(const Problem& problem, Sequence& best, int nodes);

/// Starts each step as early as the sequence allows. Returns the makespan.
double earliest_starts(const Problem& problem, const Sequence& sequence, std::vector<double>& starts);

/// Sums of durations in different orders differ by less than this share.
inline constexpr double kRounding = 1e-11;

}  // namespace duomind::scheduling
