#include "coordination/schedule_problem.hpp"

#include <algorithm>
#include <numeric>

#include "duomind/common/errors.hpp"

namespace duomind::scheduling {
namespace {

constexpr double kLongestDuration = 1e12;
constexpr std::size_t kMostListed = 40;
/// How far to look back from each step for work of its own arm. Further links rarely bind.
constexpr std::size_t kImpliedSearchSteps = 12;

[[noreturn]] void refuse(int step, const std::string& cause) {
  throw InputError("step " + std::to_string(step) + ": " + cause);
}

void check_count(std::size_t count, int most, const char* what) {
  if (std::cmp_less_equal(count, most)) return;
  throw InputError("a schedule takes at most " + std::to_string(most) + " " + what + ", not " + std::to_string(count));
}

void check_steps(std::span<const Step> steps) {
  check_count(steps.size(), kMaxScheduleSteps, "steps");
  std::size_t links = 0;
  for (const Step& step : steps) links += step.after.size() + step.zones.size();
  check_count(links, kMaxScheduleLinks, "entries of after and zones");

  const int count = static_cast<int>(steps.size());
  for (int index = 0; index < count; ++index) {
    const Step& step = steps[index];
    const auto check_index = [&](int other, const char* field) {
      if (other >= 0 && other < count) return;
      refuse(index, field + (" names step " + std::to_string(other)) + ", but the steps are 0 to " +
                        std::to_string(count - 1));
    };
    if (!(step.duration >= 0 && step.duration <= kLongestDuration)) {
      refuse(index, "duration must be from 0 to 1e12, not " + std::to_string(step.duration));
    }
    if (step.arm < 0) refuse(index, "arm must be 0 or more, not " + std::to_string(step.arm));
    for (const int zone : step.zones) {
      if (zone < 0) refuse(index, "zones must be 0 or more, not " + std::to_string(zone));
    }
    for (const int other : step.after) check_index(other, "after");
    if (step.follows) check_index(*step.follows, "follows");
  }
}

template <class T>
void sort_unique(std::vector<T>& values) {
  std::ranges::sort(values);
  values.erase(std::unique(values.begin(), values.end()), values.end());
}

int rank(const std::vector<int>& sorted, int value) {
  return static_cast<int>(std::ranges::lower_bound(sorted, value) - sorted.begin());
}

/// Throws if there is a cycle.
std::vector<int> topological_order(int size, const Edges& edges) {
  const Lists later(size, edges);
  std::vector<int> waits(size), order;
  order.reserve(size);
  for (const auto& [from, to] : edges) ++waits[to];
  for (int step = 0; step < size; ++step) {
    if (waits[step] == 0) order.push_back(step);
  }
  for (std::size_t done = 0; done < order.size(); ++done) {
    for (const int step : later[order[done]]) {
      if (--waits[step] == 0) order.push_back(step);
    }
  }
  if (std::ssize(order) == size) return order;

  // Each step that is left waits for another that is left, so going back far enough leads into a cycle.
  std::vector<int> blocker(size, kNone);
  int start = kNone;
  for (const auto& [from, to] : edges) {
    if (waits[from] > 0) blocker[start = to] = from;
  }
  for (int hop = 0; hop < size; ++hop) start = blocker[start];
  std::vector<int> cycle{start};
  while (blocker[cycle.back()] != start) cycle.push_back(blocker[cycle.back()]);
  std::rotate(cycle.begin(), std::ranges::min_element(cycle), cycle.end());
  cycle.push_back(cycle.front());
  throw InputError("the steps wait for each other in a cycle: " + list_steps(cycle, " after "));
}

}  // namespace

std::string list_steps(std::span<const int> steps, const char* separator) {
  std::string text;
  for (const int step : steps.first(std::min(steps.size(), kMostListed))) {
    text += (text.empty() ? "" : separator) + std::to_string(step);
  }
  return steps.size() > kMostListed ? text + " and " + std::to_string(steps.size() - kMostListed) + " more" : text;
}

Lists::Lists(int sources, const Edges& edges, bool reversed) : bounds_(sources + 2), targets_(edges.size()) {
  for (const auto& [from, to] : edges) ++bounds_[(reversed ? to : from) + 2];
  std::partial_sum(bounds_.begin(), bounds_.end(), bounds_.begin());
  for (const auto& [from, to] : edges) targets_[bounds_[(reversed ? to : from) + 1]++] = reversed ? from : to;
}

Problem::Problem(std::span<const Step> steps) {
  check_steps(steps);
  size = static_cast<int>(steps.size());
  Edges waits;
  for (int step = 0; step < size; ++step) {
    duration.push_back(steps[step].duration);
    total_duration += steps[step].duration;
    for (const int other : steps[step].after) waits.emplace_back(other, step);
    if (const auto leader = steps[step].follows) waits.emplace_back(*leader, step);
  }
  const std::vector<int> order = topological_order(size, waits);
  depth.resize(size);
  for (int place = 0; place < size; ++place) depth[order[place]] = place;
  read_resources(steps);
  read_jobs(steps);
  std::ranges::copy_if(waits, std::back_inserter(precedence_),
                       [&](const auto& edge) { return first[edge.first] != first[edge.second]; });
  link();
}

void Problem::read_resources(std::span<const Step> steps) {
  std::vector<int> arm_names, zone_names;
  for (const Step& step : steps) {
    arm_names.push_back(step.arm);
    zone_names.insert(zone_names.end(), step.zones.begin(), step.zones.end());
  }
  sort_unique(arm_names);
  sort_unique(zone_names);
  check_count(arm_names.size(), kMaxScheduleArms, "arms");
  check_count(zone_names.size(), kMaxScheduleZones, "zones");
  arm_count = static_cast<int>(arm_names.size());
  resource_count = arm_count + static_cast<int>(zone_names.size());

  Edges uses;
  for (int step = 0; step < size; ++step) {
    arm.push_back(rank(arm_names, steps[step].arm));
    for (const int zone : steps[step].zones) uses.emplace_back(step, arm_count + rank(zone_names, zone));
  }
  sort_unique(uses);
  zones = Lists(size, uses);
}

void Problem::read_jobs(std::span<const Step> steps) {
  next.assign(size, kNone);
  for (int step = 0; step < size; ++step) {
    const auto follows = steps[step].follows;
    if (!follows) continue;
    const int leader = *follows;
    const auto refuse_follower = [&](const std::string& cause) {
      refuse(step, "it follows step " + std::to_string(leader) + cause);
    };
    if (arm[leader] != arm[step]) refuse_follower(", which is on another arm");
    if (next[leader] != kNone) refuse_follower(", but so does step " + std::to_string(next[leader]));
    next[leader] = step;
  }
  first.resize(size);
  last.resize(size);
  for (int job = 0; job < size; ++job) {
    if (steps[job].follows) continue;
    int end = job;
    while (next[end] != kNone) end = next[end];
    for (int step = job; step != kNone; step = next[step]) {
      first[step] = job;
      last[step] = end;
    }
  }
}

void Problem::link() {
  sort_unique(precedence_);
  after = Lists(size, precedence_);
  before = Lists(size, precedence_, true);
}

void Problem::add_implied_precedence() {
  // If a job waits for any step of another on the same arm, however indirectly, it waits for all of that job.
  std::vector<int> seen_from(size, kNone), found;
  for (int step = 0; step < size; ++step) {
    found.assign(1, step);
    for (std::size_t index = 0; index < std::min(found.size(), kImpliedSearchSteps); ++index) {
      const int reached = found[index];
      if (arm[reached] == arm[step] && first[reached] != first[step]) {
        precedence_.emplace_back(last[reached], first[step]);
        continue;
      }
      for (const int earlier : before[reached].first(std::min(before[reached].size(), kImpliedSearchSteps))) {
        if (std::exchange(seen_from[earlier], step) != step) found.push_back(earlier);
      }
    }
  }
  link();

  Edges waits = precedence_;
  for (int step = 0; step < size; ++step) {
    if (next[step] != kNone) waits.emplace_back(step, next[step]);
  }
  const std::vector<int> order = topological_order(size, waits);
  head.assign(size, 0);
  tail.assign(size, 0);
  const auto for_each_later = [&](int step, auto visit) {
    std::ranges::for_each(after[step], visit);
    if (next[step] != kNone) visit(next[step]);
  };
  for (const int step : order) {
    for_each_later(step, [&](int later) { head[later] = std::max(head[later], head[step] + duration[step]); });
  }
  std::for_each(order.rbegin(), order.rend(), [&](int step) {
    for_each_later(step, [&](int later) { tail[step] = std::max(tail[step], duration[later] + tail[later]); });
  });
}

}  // namespace duomind::scheduling
