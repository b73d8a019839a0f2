#include "coordination/scheduler.hpp"

#include <algorithm>

#include "coordination/schedule_searches.hpp"

namespace duomind {
namespace {

/// Up to this size it pays to try for a proof by enumeration.
constexpr int kMostStepsEnumerated = 24;
constexpr int kEnumerationNodes = 20'000;
constexpr int kMovesPerStep = 20;
constexpr int kMostMoves = 4'000;
/// A larger problem is left once it is this close to the bound. Durations are seldom known so well.
constexpr double kGoodEnough = 0.008;

}  // namespace

double scheduling::earliest_starts(const Problem& problem, const Sequence& sequence, std::vector<double>& starts) {
  std::vector<double> free(problem.resource_count);
  starts.resize(problem.size);
  double makespan = 0;
  for (const int step : sequence) {
    double start = free[problem.arm[step]];
    for (const int zone : problem.zones[step]) start = std::max(start, free[zone]);
    for (const int earlier : problem.before[step]) start = std::max(start, starts[earlier] + problem.duration[earlier]);
    starts[step] = start;
    const double end = free[problem.arm[step]] = start + problem.duration[step];
    for (const int zone : problem.zones[step]) free[zone] = end;
    makespan = std::max(makespan, end);
  }
  return makespan;
}

Schedule schedule(std::span<const Step> steps) {
  using namespace scheduling;
  Problem problem(steps);
  const Edges guards = deadlock_guards(problem);
  problem.add_implied_precedence();

  Schedule result;
  const auto measure = [&] {
    result.makespan = earliest_starts(problem, result.order, result.starts);
    result.optimal = result.optimal || result.makespan <= result.lower_bound * (1 + kRounding);
  };
  result.lower_bound = lower_bound(problem);
  result.order = dispatch(problem, guards);
  measure();

  const bool is_small = problem.size <= kMostStepsEnumerated;
  const double enough = result.lower_bound * (1 + (is_small ? kRounding : kGoodEnough));
  if (result.makespan > enough) {
    result.order =
        improve(problem, std::move(result.order), enough, std::min(kMovesPerStep * problem.size, kMostMoves));
    measure();
  }
  if (is_small && !result.optimal) {
    result.optimal = exhaust(problem, result.order, kEnumerationNodes);
    measure();
  }

  if (result.optimal) result.lower_bound = result.makespan;
  std::ranges::stable_sort(result.order, {}, [&](int step) { return result.starts[step]; });
  return result;
}

}  // namespace duomind
