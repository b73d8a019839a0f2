// Local search. A move takes a job, or one step, out of the sequence and puts it back where the longest chain through
// it is shortest. With the chains before and after every place at hand, all places are priced in one pass.
#include <algorithm>
#include <limits>

#include "coordination/schedule_searches.hpp"
#include "duomind/common/random.hpp"

namespace duomind::scheduling {
namespace {

/// Noise in the price of a place, in mean durations, which shakes the search out of local optima.
constexpr double kHeat = 0.3;
/// A chain shorter than the makespan still counts this much, as slack makes room for later moves.
constexpr double kSlackWeight = 0.3;
/// The shares of moves that start from a step on a longest chain, and that take one step and not its whole job.
constexpr double kCriticalShare = 0.6, kSingleStepShare = 0.25;
constexpr int kMovesBetweenSorts = 4;
constexpr int kMostMovesPerPatience = 5;

class LocalSearch {
 public:
  LocalSearch(const Problem& problem, Sequence sequence)
      : problem_(problem),
        sequence_(std::move(sequence)),
        end_(problem.size),
        rest_(problem.size),
        key_(problem.size),
        position_(problem.size),
        free_(problem.resource_count),
        needed_(problem.resource_count),
        used_(problem.resource_count),
        heat_(kHeat * problem.total_duration / problem.size) {}

  Sequence run(double enough, int patience) {
    Sequence best = sequence_;
    double shortest = measure();
    for (int move = 0, deadline = patience; move < deadline && shortest > enough; ++move) {
      if (move % kMovesBetweenSorts == 0) resort();
      const int step = choose_step();
      const bool alone = !problem_.zones[step].empty() && random_.uniform(0, 1) < kSingleStepShare;
      if (alone || !reinsert(problem_.first[step], problem_.last[step])) reinsert(step, step);
      if (measure() >= shortest * (1 - kRounding)) continue;
      shortest = makespan_;
      best = sequence_;
      deadline = std::min(move + patience, kMostMovesPerPatience * patience);
    }
    return best;
  }

 private:
  /// The longest chain that ends with each step (`end_`), or that starts with it (`rest_`).
  template <class Iterator>
  double sweep(Iterator from, const Iterator& to, const Lists& links, std::vector<double>& chain) {
    std::ranges::fill(free_, 0);
    for (; from != to; ++from) {
      const int step = *from;
      double time = free_[problem_.arm[step]];
      for (const int zone : problem_.zones[step]) time = std::max(time, free_[zone]);
      for (const int other : links[step]) time = std::max(time, chain[other]);
      chain[step] = free_[problem_.arm[step]] = time += problem_.duration[step];
      for (const int zone : problem_.zones[step]) free_[zone] = time;
    }
    return *std::max_element(free_.begin(), free_.begin() + problem_.arm_count);
  }

  double measure() {
    sweep(sequence_.rbegin(), sequence_.rend(), problem_.after, rest_);
    return makespan_ = sweep(sequence_.begin(), sequence_.end(), problem_.before, end_);
  }

  /// Many sequences give one schedule. The one in order of time offers the most useful places to move to.
  void resort() {
    const double share = random_.uniform(0, 1);
    std::ranges::fill(free_, std::numeric_limits<double>::infinity());
    for (int index = problem_.size - 1; index >= 0; --index) {
      const int step = sequence_[index];
      // A step that needs no zone stays beside its follower, which leaves its arm free for longer.
      const bool lazy = problem_.zones[step].empty() && problem_.next[step] != kNone;
      double key = free_[problem_.arm[step]];
      if (!lazy) key = std::min(key, share * (end_[step] - problem_.duration[step]) - (1 - share) * rest_[step]);
      for (const int zone : problem_.zones[step]) key = std::min(key, free_[zone]);
      for (const int later : problem_.after[step]) key = std::min(key, key_[later]);
      key_[step] = free_[problem_.arm[step]] = key;
      for (const int zone : problem_.zones[step]) free_[zone] = key;
    }
    std::ranges::stable_sort(sequence_, {}, [&](int step) { return key_[step]; });
  }

  int choose_step() {
    int step = random_.below(problem_.size);
    if (random_.uniform(0, 1) > kCriticalShare) return step;
    while (end_[step] + rest_[step] - problem_.duration[step] < makespan_ * (1 - kRounding)) {
      step = random_.below(problem_.size);
    }
    return step;
  }

  /// Moves the steps `first` to `last` of one job, as a block. False if there is no place for a block.
  bool reinsert(int first, int last) {
    const int arm = problem_.arm[first];
    const bool whole_job = first == problem_.first[first] && last == problem_.last[first];
    block_.assign(1, first);
    while (block_.back() != last) block_.push_back(problem_.next[block_.back()]);

    // The places that keep precedence. Part of a job must also stay between its neighbours on the arm.
    others_.clear();
    int low = 0, high = problem_.size - static_cast<int>(block_.size());
    std::size_t passed = 0;
    for (const int step : sequence_) {
      position_[step] = static_cast<int>(others_.size());
      if (passed < block_.size() && step == block_[passed]) {
        ++passed;
        continue;
      }
      if (!whole_job && problem_.arm[step] == arm) {
        if (passed == 0) low = position_[step] + 1;
        if (passed > 0) high = std::min(high, position_[step]);
      }
      others_.push_back(step);
    }
    for (const int step : block_) {
      for (const int earlier : problem_.before[step]) low = std::max(low, position_[earlier] + 1);
      for (const int later : problem_.after[step]) high = std::min(high, position_[later]);
    }
    if (low > high) return false;

    for (const int step : block_) end_[step] = rest_[step] = 0;
    const double without = sweep(others_.rbegin(), others_.rend(), problem_.after, rest_);
    sweep(others_.begin(), others_.begin() + high, problem_.before, end_);
    const int place = best_place(low, high, whole_job, without);
    if (place == kNone) return false;
    others_.insert(others_.begin() + place, block_.begin(), block_.end());
    sequence_.swap(others_);
    return true;
  }

  /// `without` is the makespan with the block left out.
  int best_place(int low, int high, bool whole_job, double without) {
    const int arm = problem_.arm[block_.front()];
    std::ranges::fill(used_, 0);
    for (const int step : block_) problem_.for_each_resource(step, [&](int resource) { used_[resource] = 1; });
    // Only passing a step that shares a resource changes the price.
    rivals_.clear();
    std::ranges::fill(needed_, 0);
    for (int index = static_cast<int>(others_.size()) - 1; index >= 0; --index) {
      const int step = others_[index];
      problem_.for_each_resource(step, [&](int resource) {
        if (used_[resource] != 0) rivals_.push_back({index, resource, std::exchange(needed_[resource], rest_[step])});
      });
    }

    std::ranges::fill(free_, 0);
    bool arm_busy = false;
    int best = kNone;
    double least = std::numeric_limits<double>::infinity();
    for (int place = low; place <= high;) {
      for (; !rivals_.empty() && rivals_.back().index < place; rivals_.pop_back()) {
        const auto& [index, resource, needed_after] = rivals_.back();
        free_[resource] = end_[others_[index]];
        needed_[resource] = needed_after;
        if (resource == arm) arm_busy = whole_job && problem_.next[others_[index]] != kNone;
      }
      if (!arm_busy) {
        const double chain = chain_through_block();
        const double price =
            std::max(chain, without) * (1 - kSlackWeight) + kSlackWeight * chain + heat_ * random_.uniform(0, 1);
        if (price < least) {
          least = price;
          best = place;
        }
      }
      place = rivals_.empty() ? high + 1 : rivals_.back().index + 1;
    }
    return best;
  }

  [[nodiscard]] double chain_through_block() const {
    const int arm = problem_.arm[block_.front()];
    double time = free_[arm], longest = 0;
    for (const int step : block_) {
      for (const int zone : problem_.zones[step]) time = std::max(time, free_[zone]);
      for (const int earlier : problem_.before[step]) time = std::max(time, end_[earlier]);
      time += problem_.duration[step];
      for (const int zone : problem_.zones[step]) longest = std::max(longest, time + needed_[zone]);
      for (const int later : problem_.after[step]) longest = std::max(longest, time + rest_[later]);
    }
    return std::max(longest, time + needed_[arm]);
  }

  struct Rival {
    int index, resource;
    double needed_after;
  };

  const Problem& problem_;
  /// The block is what a move takes out of the sequence, and the others are what it leaves.
  Sequence sequence_, others_, block_;
  std::vector<double> end_, rest_, key_;
  std::vector<int> position_;
  /// For each resource, at the place being priced: the longest chain that leads to its last use, and from its next.
  std::vector<double> free_, needed_;
  std::vector<char> used_;
  std::vector<Rival> rivals_;
  double heat_, makespan_ = 0;
  Random random_{1};
};

}  // namespace

Sequence improve(const Problem& problem, Sequence sequence, double enough, int patience) {
  return LocalSearch(problem, std::move(sequence)).run(enough, patience);
}

}  // namespace duomind::scheduling
