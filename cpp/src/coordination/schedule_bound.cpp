#include <algorithm>
#include <limits>

#include "coordination/schedule_searches.hpp"

namespace duomind::scheduling {
namespace {

struct Use {
  double head, work, tail;
};

/// Jackson's rule: the best makespan for one resource if its steps could be interrupted.
double interruptible_makespan(std::vector<Use>& uses, std::vector<Use>& released) {
  std::ranges::sort(uses, std::greater{}, &Use::head);
  double now = 0, makespan = 0;
  while (!uses.empty() || !released.empty()) {
    if (released.empty()) now = std::max(now, uses.back().head);
    for (; !uses.empty() && uses.back().head <= now; uses.pop_back()) {
      released.push_back(uses.back());
      std::ranges::push_heap(released, {}, &Use::tail);
    }
    Use& urgent = released.front();
    if (!uses.empty() && now + urgent.work > uses.back().head) {
      urgent.work -= uses.back().head - now;
      now = uses.back().head;
      continue;
    }
    now += urgent.work;
    makespan = std::max(makespan, now + urgent.tail);
    std::ranges::pop_heap(released, {}, &Use::tail);
    released.pop_back();
  }
  return makespan;
}

}  // namespace

double lower_bound(const Problem& problem) {
  Edges uses;
  for (int step = 0; step < problem.size; ++step) {
    uses.emplace_back(problem.arm[step], step);
    for (const int zone : problem.zones[step]) uses.emplace_back(zone, step);
  }
  const Lists users(problem.resource_count, uses);
  std::vector<Use> waiting, released;
  double bound = 0;
  for (int resource = 0; resource < problem.resource_count; ++resource) {
    for (const int step : users[resource]) {
      waiting.push_back({problem.head[step], problem.duration[step], problem.tail[step]});
    }
    bound = std::max(bound, interruptible_makespan(waiting, released));
  }
  return bound;
}

}  // namespace duomind::scheduling
