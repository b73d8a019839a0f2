#include "coordination/schedule_bundles.hpp"

#include <algorithm>
#include <numeric>

namespace duomind::scheduling {
namespace {

/// Least urgent first. A group is urgent if a long chain follows it, or much of its arm's work, so the arms interleave.
std::vector<int> by_urgency(const Problem& problem, const std::vector<Sequence>& groups) {
  std::vector<double> arm_work(problem.arm_count), urgency(groups.size());
  std::vector<int> order(groups.size());
  std::iota(order.rbegin(), order.rend(), 0);
  for (const int group : order) {
    for (const int step : groups[group]) {
      arm_work[problem.arm[step]] += problem.duration[step];
      urgency[group] =
          std::max({urgency[group], arm_work[problem.arm[step]], problem.duration[step] + problem.tail[step]});
    }
  }
  std::ranges::stable_sort(order, {}, [&](int group) { return urgency[group]; });
  return order;
}

bool share_a_resource(const Problem& problem, int one, int other) {
  return problem.arm[one] == problem.arm[other] || std::ranges::any_of(problem.zones[one], [&](int zone) {
           return std::ranges::binary_search(problem.zones[other], zone);
         });
}

}  // namespace

Bundles::Bundles(const Problem& problem, const std::vector<Sequence>& groups)
    : count(static_cast<int>(groups.size())), waits(count) {
  const std::vector<int> order = by_urgency(problem, groups);
  std::vector<int> bundle_of(problem.size), load_of(problem.resource_count, kNone);
  Edges members;
  for (int bundle = 0; bundle < count; ++bundle) {
    for (const int step : groups[order[bundle]]) {
      bundle_of[step] = bundle;
      members.emplace_back(bundle, step);
      problem.for_each_resource(step, [&](int resource) {
        if (load_of[resource] < load_bounds_.back()) {
          load_of[resource] = static_cast<int>(loads_.size());
          loads_.push_back({resource, 0});
        }
        loads_[load_of[resource]].work += problem.duration[step];
      });
    }
    load_bounds_.push_back(static_cast<int>(loads_.size()));
  }
  steps = Lists(count, members);

  Edges between_bundles, between_steps;
  for (int step = 0; step < problem.size; ++step) {
    for (const int earlier : problem.before[step]) {
      if (!share_a_resource(problem, earlier, step)) between_steps.emplace_back(step, earlier);
      if (bundle_of[earlier] == bundle_of[step]) continue;
      between_bundles.emplace_back(bundle_of[earlier], bundle_of[step]);
      ++waits[bundle_of[step]];
    }
  }
  after = Lists(count, between_bundles);
  awaited = Lists(problem.size, between_steps);
}

}  // namespace duomind::scheduling
