#include "duomind/coordination/scheduler.hpp"

#include <algorithm>
#include <array>
#include <limits>

#include "coordination/schedule_searches.hpp"

namespace duomind {
namespace {

using namespace scheduling;

/// Up to this size it pays to try for a proof by enumeration.
constexpr int kMostStepsEnumerated = 24;
constexpr int kEnumerationNodes = 20'000;
/// A larger problem is left once it is this close to the bound. Durations are seldom known so well.
constexpr double kGoodEnough = 0.0099;
/// A beam's nodes grow with the problem, so past this size it narrows to keep the whole cost in proportion.
constexpr int kMostStepsAtFullWidth = 1'000;

/// A beam search, then local search from the best sequence so far.
struct Round {
  BeamShape beam;
  int patience;
};
/// Cheap rounds first, since a cell with one clear bottleneck needs no more. No one shape suits all cells.
constexpr std::array<Round, 4> kRounds{
    {{{0, 2, 1.15}, 40}, {{0, 1, 1}, 0}, {{160, 2, 1.05}, 0}, {{800, 2.5, 1.15}, 200}}};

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
  Problem problem(steps);
  if (problem.size == 0) return {.optimal = true};
  const std::vector<Sequence> groups = group_steps(problem);
  problem.add_implied_precedence();
  const Bundles bundles(problem, groups);

  Schedule result{.makespan = std::numeric_limits<double>::infinity(), .lower_bound = lower_bound(problem)};
  const auto keep_if_shorter = [&](Sequence sequence) {
    std::vector<double> starts;
    const double makespan = earliest_starts(problem, sequence, starts);
    if (makespan >= result.makespan) return;
    result.starts = std::move(starts);
    result.order = std::move(sequence);
    result.makespan = makespan;
    result.optimal = makespan <= result.lower_bound * (1 + kRounding);
  };

  const bool is_small = problem.size <= kMostStepsEnumerated;
  const double enough = result.lower_bound * (1 + (is_small ? kRounding : kGoodEnough));
  for (auto [beam, patience] : kRounds) {
    beam.effort = std::min(beam.effort, beam.effort * kMostStepsAtFullWidth / problem.size);
    if (result.makespan > enough) keep_if_shorter(beam_search(problem, bundles, beam));
    patience = std::min(patience, 4 * problem.size);
    if (result.makespan > enough && patience > 0) keep_if_shorter(improve(problem, result.order, enough, patience));
  }
  if (is_small && !result.optimal) {
    Sequence sequence = result.order;
    const bool proved = exhaust(problem, sequence, kEnumerationNodes);
    keep_if_shorter(std::move(sequence));
    result.optimal = result.optimal || proved;
  }

  if (result.optimal) result.lower_bound = result.makespan;
  std::ranges::stable_sort(result.order, {}, [&](int step) { return result.starts[step]; });
  return result;
}

}  // namespace duomind
