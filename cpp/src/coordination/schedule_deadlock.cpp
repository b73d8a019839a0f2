// An arm that has picked something up can do nothing else until it puts it down, so a careless order can deadlock.
// If a job is sequenced only after every job that it waits for, none can. Jobs that wait for each other, such as the
// two halves of a swap, form a knot, and for each knot a working order is found by search.
#include <algorithm>
#include <numeric>
#include <unordered_set>

#include "coordination/schedule_bundles.hpp"
#include "duomind/common/errors.hpp"
#include "duomind/common/random.hpp"

namespace duomind::scheduling {
namespace {

constexpr std::int64_t kWorkBudget = 50'000'000;

/// Appends the nodes reached from `root` and not yet seen, each after all that it leads to.
void append_post_order(const Lists& graph, int root, std::vector<char>& seen, std::vector<int>& order,
                       std::vector<std::pair<int, std::size_t>>& path) {
  if (std::exchange(seen[root], 1) != 0) return;
  for (path.emplace_back(root, 0); !path.empty();) {
    auto& [node, visited] = path.back();
    if (visited == graph[node].size()) {
      order.push_back(node);
      path.pop_back();
    } else if (const int target = graph[node][visited++]; std::exchange(seen[target], 1) == 0) {
      path.emplace_back(target, 0);
    }
  }
}

/// Finds an order in which a knot's steps can be done. Steps outside the knot count as done.
class KnotSearch {
 public:
  explicit KnotSearch(const Problem& problem)
      : problem_(problem),
        waits_(problem.size),
        left_(problem.size),
        seen_(problem.size),
        holding_(problem.arm_count, kNone) {}

  void untie(Sequence& steps) {
    std::ranges::sort(steps);
    for (const int step : steps) left_[step] = 1;
    for (const int step : steps) {
      waits_[step] =
          static_cast<int>(std::ranges::count_if(problem_.before[step], [&](int other) { return left_[other]; }));
    }
    std::vector<int> ready;
    std::ranges::copy_if(steps, std::back_inserter(ready),
                         [&](int step) { return problem_.first[step] == step && waits_[step] == 0; });
    done_.clear();
    goal_ = steps.size();

    if (!search(std::move(ready))) {
      throw InputError("steps " + list_steps(steps) +
                       (work_ > kWorkBudget
                            ? " are too tangled: no order without a deadlock was found within the budget"
                            : " deadlock in every order") +
                       ": an arm that is between a step and the one that follows it cannot do the step it waits for");
    }
    steps = done_;
  }

 private:
  /// `ready` holds the jobs not yet taken up whose first step waits for nothing.
  bool search(std::vector<int> ready) {
    const std::size_t mark = done_.size();
    finish_whole_jobs(ready);
    if (done_.size() == goal_) return true;

    const std::size_t branch = done_.size();
    if (dead_ends_.insert(state_).second) {
      // The job that can be put down soonest blocks its arm least.
      std::ranges::sort(ready, {}, [&](int job) { return problem_.depth[problem_.last[job]]; });
      const auto choices = std::ranges::count_if(ready, [&](int job) { return is_free(job); });
      for (const int job : ready) {
        if (!is_free(job) || work_ > kWorkBudget) continue;
        std::vector<int> rest = ready;
        std::erase(rest, job);
        work_ += std::ssize(ready) + kBranchWork;
        take_up(job, rest);
        if ((choices == 1 || !waits_for_itself(job)) && search(std::move(rest))) return true;
        undo(branch);
      }
    }
    undo(mark);
    return false;
  }

  /// A job that can be finished at once takes nothing from the others, so it is never a choice to go back on.
  void finish_whole_jobs(std::vector<int>& ready) {
    for (bool progress = true; std::exchange(progress, false);) {
      for (std::size_t index = 0; index < ready.size(); ++index, ++work_) {
        const int job = ready[index];
        if (!is_free(job)) continue;
        const std::size_t mark = done_.size(), known = ready.size();
        take_up(job, ready);
        if (is_free(job)) {
          ready[index] = kNone;
          progress = true;
        } else {
          undo(mark);
          ready.resize(known);
        }
      }
      std::erase(ready, kNone);
    }
  }

  [[nodiscard]] bool is_free(int job) const { return holding_[problem_.arm[job]] == kNone; }

  /// Does the job's first step, and then every step of a job in hand that this lets go.
  void take_up(int job, std::vector<int>& ready) {
    for (pending_.assign(1, job); !pending_.empty();) {
      const int step = pending_.back();
      pending_.pop_back();
      left_[step] = 0;
      done_.push_back(step);
      state_ ^= Random(step).next();
      const int next = holding_[problem_.arm[step]] = problem_.next[step];
      if (next != kNone && waits_[next] == 0) pending_.push_back(next);
      for (const int later : problem_.after[step]) {
        if (left_[later] == 0 || --waits_[later] > 0) continue;
        if (problem_.first[later] == later) ready.push_back(later);
        if (holding_[problem_.arm[later]] == later) pending_.push_back(later);
      }
      work_ += 1 + std::ssize(problem_.after[step]);
    }
  }

  void undo(std::size_t mark) {
    for (; done_.size() > mark; done_.pop_back()) {
      const int step = done_.back();
      for (const int later : problem_.after[step]) waits_[later] += left_[later];
      left_[step] = 1;
      state_ ^= Random(step).next();
      holding_[problem_.arm[step]] = problem_.first[step] == step ? kNone : step;
    }
  }

  /// Whether finishing this job in hand needs another job of its own arm, perhaps by way of other busy arms.
  bool waits_for_itself(int job) {
    ++walk_;
    pending_.clear();
    const auto need = [&](int step) {
      // Steps of a job come in order, so needing one means needing those before it.
      for (int part = problem_.first[step];; part = problem_.next[part], ++work_) {
        if (left_[part] != 0 && std::exchange(seen_[part], walk_) != walk_) pending_.push_back(part);
        if (part == step) break;
      }
    };
    for (need(problem_.last[job]); !pending_.empty();) {
      const int step = pending_.back();
      pending_.pop_back();
      if (problem_.first[step] == step && !is_free(step)) {
        if (problem_.arm[step] == problem_.arm[job]) return true;
        need(problem_.last[holding_[problem_.arm[step]]]);
      }
      std::ranges::for_each(problem_.before[step], need);
      work_ += 1 + std::ssize(problem_.before[step]);
    }
    return false;
  }

  /// Charged for each branch, which bounds the memory of dead ends too.
  static constexpr int kBranchWork = 100;

  const Problem& problem_;
  std::vector<int> waits_, left_, seen_;
  /// For each arm, the next step of its job in hand.
  std::vector<int> holding_;
  std::vector<int> done_, pending_;
  std::size_t goal_ = 0;
  /// A hash of the set of steps done.
  std::uint64_t state_ = 0;
  std::unordered_set<std::uint64_t> dead_ends_;
  std::int64_t work_ = 0;
  int walk_ = 0;
};

}  // namespace

std::vector<Sequence> group_steps(const Problem& problem) {
  Edges waits;
  for (int step = 0; step < problem.size; ++step) {
    for (const int later : problem.after[step]) waits.emplace_back(problem.first[step], problem.first[later]);
  }

  // Kosaraju's method gives the knots, each after all that it waits for. Most are single jobs.
  const Lists later(problem.size, waits), earlier(problem.size, waits, true);
  std::vector<char> seen(problem.size);
  std::vector<int> finished, jobs;
  std::vector<std::pair<int, std::size_t>> path;
  for (int job = problem.size - 1; job >= 0; --job) {
    if (problem.first[job] == job) append_post_order(later, job, seen, finished, path);
  }

  std::vector<Sequence> groups;
  KnotSearch search(problem);
  std::ranges::fill(seen, 0);
  for (; !finished.empty(); finished.pop_back()) {
    jobs.clear();
    append_post_order(earlier, finished.back(), seen, jobs, path);
    if (jobs.empty()) continue;
    Sequence& steps = groups.emplace_back();
    for (const int job : jobs) {
      for (int step = job; step != kNone; step = problem.next[step]) steps.push_back(step);
    }
    if (jobs.size() > 1) search.untie(steps);
  }
  return groups;
}

}  // namespace duomind::scheduling
