#include <algorithm>
#include <limits>

#include "coordination/schedule_searches.hpp"

namespace duomind::scheduling {
namespace {

constexpr double kNever = std::numeric_limits<double>::infinity();
/// An arm weighs only its most urgent jobs, so that a long list costs no more for each.
constexpr std::size_t kJobsWeighed = 16;

/// Plays the cell forward. A free arm takes up a job, and of the steps in hand the one that can start first goes next.
class Dispatcher {
 public:
  Dispatcher(const Problem& problem, const Edges& guards)
      : problem_(problem),
        guarded_(problem.size, guards),
        guards_left_(problem.size),
        waits_(problem.size),
        release_(problem.size),
        expected_end_(problem.size),
        offered_(problem.arm_count),
        holding_(problem.arm_count, kNone),
        free_(problem.resource_count),
        promised_(problem.resource_count),
        unpromised_(problem.resource_count) {
    for (const auto& [first, second] : guards) ++guards_left_[second];
    for (int step = 0; step < problem.size; ++step) {
      waits_[step] = static_cast<int>(problem.before[step].size());
      unpromised_[problem.arm[step]] += problem.duration[step];
      for (const int zone : problem.zones[step]) unpromised_[zone] += problem.duration[step];
      if (problem.first[step] == step && guards_left_[step] == 0) offer(step);
    }
  }

  Sequence run() {
    Sequence sequence;
    sequence.reserve(problem_.size);
    while (std::ssize(sequence) < problem_.size) {
      int chosen = kNone;
      std::pair best{kNever, 0.0};
      for (int arm = 0; arm < problem_.arm_count; ++arm) {
        const double start = next_event(arm);
        if (start > best.first || start == kNever) continue;
        const double tail = holding_[arm] == kNone ? 0 : problem_.tail[holding_[arm]];
        const std::pair rank{start, -std::max(unpromised_[arm], tail)};
        if (rank < best) {
          best = rank;
          chosen = arm;
        }
      }
      if (holding_[chosen] == kNone) {
        take_up_job(chosen);
      } else {
        sequence.push_back(holding_[chosen]);
        perform(holding_[chosen], best.first);
      }
    }
    return sequence;
  }

 private:
  [[nodiscard]] double urgency(int job) const { return problem_.tail[problem_.last[job]]; }

  void offer(int job) {
    std::vector<int>& jobs = offered_[problem_.arm[job]];
    const auto less_urgent = [&](int one, int other) { return urgency(one) < urgency(other); };
    jobs.insert(std::ranges::upper_bound(jobs, job, less_urgent), job);
  }

  [[nodiscard]] double next_event(int arm) const {
    const int step = holding_[arm];
    if (step == kNone) return offered_[arm].empty() ? kNever : free_[arm];
    if (waits_[step] > 0) return kNever;
    double start = std::max(free_[arm], release_[step]);
    for (const int zone : problem_.zones[step]) start = std::max(start, free_[zone]);
    return start;
  }

  /// When a step would start, if it queued behind the jobs that other arms have in hand.
  [[nodiscard]] double expected_start(int step, double arm_free) const {
    for (const int zone : problem_.zones[step]) arm_free = std::max(arm_free, promised_[zone]);
    for (const int earlier : problem_.before[step]) arm_free = std::max(arm_free, expected_end_[earlier]);
    return arm_free;
  }

  /// Waiting counts against a job, and a long queue of work behind it counts for it.
  [[nodiscard]] double cost(int job) const {
    double time = free_[problem_.arm[job]], waited = 0, behind = 0;
    for (int step = job; step != kNone; step = problem_.next[step]) {
      const double start = expected_start(step, time);
      waited += start - time;
      time = start + problem_.duration[step];
      behind = std::max(behind, problem_.tail[step]);
      for (const int zone : problem_.zones[step]) behind = std::max(behind, unpromised_[zone]);
    }
    return waited - behind;
  }

  void take_up_job(int arm) {
    std::vector<int>& jobs = offered_[arm];
    auto chosen = jobs.end();
    double least = kNever;
    for (auto job = jobs.end() - static_cast<int>(std::min(jobs.size(), kJobsWeighed)); job != jobs.end(); ++job) {
      if (const double price = cost(*job); price <= least) {
        least = price;
        chosen = job;
      }
    }
    const int job = holding_[arm] = *chosen;
    jobs.erase(chosen);

    double time = free_[arm];
    for (int step = job; step != kNone; step = problem_.next[step]) {
      time = expected_end_[step] = expected_start(step, time) + problem_.duration[step];
      unpromised_[arm] -= problem_.duration[step];
      for (const int zone : problem_.zones[step]) {
        promised_[zone] = time;
        unpromised_[zone] -= problem_.duration[step];
      }
    }
    for (const int later : guarded_[job]) {
      if (--guards_left_[later] == 0) offer(later);
    }
  }

  void perform(int step, double start) {
    const double end = expected_end_[step] = free_[problem_.arm[step]] = start + problem_.duration[step];
    holding_[problem_.arm[step]] = problem_.next[step];
    for (const int zone : problem_.zones[step]) free_[zone] = end;
    for (const int later : problem_.after[step]) {
      --waits_[later];
      release_[later] = std::max(release_[later], end);
    }
  }

  const Problem& problem_;
  Lists guarded_;
  // For each step.
  std::vector<int> guards_left_, waits_;
  std::vector<double> release_, expected_end_;
  // For each arm: the jobs that it may take up, most urgent last, and the next step of the one in hand.
  std::vector<std::vector<int>> offered_;
  std::vector<int> holding_;
  // For each resource: when the steps performed end, when those in hand should, and the work in neither.
  std::vector<double> free_, promised_, unpromised_;
};

}  // namespace

Sequence dispatch(const Problem& problem, const Edges& guards) { return Dispatcher(problem, guards).run(); }

}  // namespace duomind::scheduling
