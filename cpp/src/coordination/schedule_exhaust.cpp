// Branch and bound. Each schedule is built once, in order of start, and abandoned when it can no longer win.
#include <algorithm>
#include <limits>

#include "coordination/schedule_searches.hpp"

namespace duomind::scheduling {
namespace {

constexpr double kNever = std::numeric_limits<double>::infinity();

class Enumeration {
 public:
  Enumeration(const Problem& problem, Sequence& best, int nodes)
      : problem_(problem),
        best_(best),
        guide_(best),
        nodes_left_(nodes),
        end_(problem.size),
        done_(problem.size),
        holding_(problem.arm_count, kNone),
        free_(problem.resource_count),
        loads_(problem.resource_count) {
    to_beat_ = earliest_starts(problem, best, end_) * (1 - kRounding);
  }

  /// Extends the sequence, whose last step started at `now`. False if the budget ran out.
  bool extend(double now) {
    if (--nodes_left_ < 0) return false;
    const double least = bound(now);
    if (least >= to_beat_) return true;
    if (std::ssize(sequence_) == problem_.size) {
      best_ = sequence_;
      to_beat_ = least * (1 - kRounding);
      return true;
    }
    // Trying steps in the order of the best known sequence finds improvements sooner.
    return std::ranges::all_of(guide_, [&](int step) { return !is_ready(step) || branch(step, now); });
  }

 private:
  struct Workload {
    double head = kNever, work = 0, tail = kNever;
  };

  [[nodiscard]] bool is_ready(int step) const {
    return done_[step] == 0 && holding_[problem_.arm[step]] == (problem_.first[step] == step ? kNone : step) &&
           std::ranges::all_of(problem_.before[step], [&](int earlier) { return done_[earlier] != 0; });
  }

  [[nodiscard]] double earliest_start(int step, double start) const {
    problem_.for_each_resource(step, [&](int resource) { start = std::max(start, free_[resource]); });
    for (const int earlier : problem_.before[step]) start = std::max(start, end_[earlier]);
    return start;
  }

  bool branch(int step, double now) {
    const double start = earliest_start(step, 0);
    if (start < now) return true;
    // Steps that start together are tried in one order only.
    if (start == now && !sequence_.empty() && step < sequence_.back() && end_[sequence_.back()] > now) return true;

    const int held = std::exchange(holding_[problem_.arm[step]], problem_.next[step]);
    end_[step] = start + problem_.duration[step];
    done_[step] = 1;
    sequence_.push_back(step);
    std::size_t saved = saved_free_.size();
    problem_.for_each_resource(
        step, [&](int resource) { saved_free_.push_back(std::exchange(free_[resource], end_[step])); });

    const bool finished = extend(start);

    const std::size_t kept = saved;
    problem_.for_each_resource(step, [&](int resource) { free_[resource] = saved_free_[saved++]; });
    saved_free_.resize(kept);
    sequence_.pop_back();
    done_[step] = 0;
    holding_[problem_.arm[step]] = held;
    return finished;
  }

  /// The longest chain, or the busiest resource with its least lead-in and lead-out. Sets `end_` for the steps left.
  double bound(double now) {
    std::ranges::fill(loads_, Workload{});
    double least = *std::ranges::max_element(free_);
    // In a valid sequence the steps of a job come together on its arm, so this is the end of the step's forerunner.
    job_time_.resize(problem_.arm_count);
    for (const int step : guide_) {
      const int arm = problem_.arm[step];
      if (problem_.first[step] == step) job_time_[arm] = now;
      if (done_[step] != 0) continue;
      const double start = earliest_start(step, job_time_[arm]);
      job_time_[arm] = end_[step] = start + problem_.duration[step];
      least = std::max(least, end_[step] + problem_.tail[step]);
      problem_.for_each_resource(step, [&](int resource) {
        Workload& load = loads_[resource];
        load = {std::min(load.head, start), load.work + problem_.duration[step],
                std::min(load.tail, problem_.tail[step])};
      });
    }
    for (const Workload& load : loads_) {
      if (load.head != kNever) least = std::max(least, load.head + load.work + load.tail);
    }
    return least;
  }

  const Problem& problem_;
  Sequence& best_;
  const Sequence guide_;
  int nodes_left_;
  double to_beat_;
  Sequence sequence_;
  std::vector<double> end_;
  std::vector<char> done_;
  std::vector<int> holding_;
  std::vector<double> free_, saved_free_, job_time_;
  std::vector<Workload> loads_;
};

}  // namespace

bool exhaust(const Problem& problem, Sequence& best, int nodes) { return Enumeration(problem, best, nodes).extend(0); }

}  // namespace duomind::scheduling
