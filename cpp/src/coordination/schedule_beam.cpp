// Beam search over the order of bundles. A beginning is priced by when each arm and zone would finish if it never
// waited again. The price rises steeply with that time, so a wait costs most where there is least to spare.
#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "coordination/schedule_searches.hpp"
#include "duomind/common/random.hpp"

namespace duomind::scheduling {
namespace {

/// Only the most urgent of the ready bundles are priced, so that a long list costs no more for each.
constexpr std::size_t kBundlesPriced = 48;
/// Several children are often one set of bundles in different orders, so more are shortlisted than can be kept.
constexpr int kShortlistPerPlace = 3;

/// Copying a node costs about as much as pricing this many bundles.
constexpr int kEffortPerNode = 8;

/// The beginning of a sequence.
struct Node {
  /// For each resource: when it is free, and the work left for it.
  std::vector<double> free, work;
  /// For each step that is done. Empty if no step needs to know.
  std::vector<double> end;
  /// For each bundle, how many steps it still waits for.
  std::vector<int> waits;
  /// The bundles that wait for nothing, most urgent last.
  std::vector<int> ready;
  /// The latest start so far. Time before it counts as lost to every resource.
  double now = 0;
  /// A hash of the set of bundles done.
  std::uint64_t done = 0;
};

struct Child {
  double price;
  int parent, bundle;

  bool operator<(const Child& other) const {
    return price != other.price ? price < other.price
                                : std::pair(parent, bundle) < std::pair(other.parent, other.bundle);
  }
};

class Beam {
 public:
  Beam(const Problem& problem, const Bundles& bundles, const BeamShape& shape)
      : problem_(problem),
        bundles_(bundles),
        shape_(shape),
        mean_duration_(problem.total_duration / problem.size),
        free_(problem.resource_count),
        kept_by_set_(std::bit_ceil(2U * (1 + shape.effort / kEffortPerNode))) {
    Node& root = nodes_.emplace_back();
    root.free.resize(problem.resource_count);
    root.work.resize(problem.resource_count);
    root.end.resize(bundles.awaited.empty() ? 0 : problem.size);
    root.waits = bundles.waits;
    for (int bundle = 0; bundle < bundles.count; ++bundle) {
      for (const auto& [resource, work] : bundles.loads(bundle)) root.work[resource] += work;
      if (root.waits[bundle] == 0) root.ready.push_back(bundle);
    }
  }

  Sequence run() {
    std::vector<std::size_t> level_starts;
    for (int left = bundles_.count; left > 0; --left) {
      const int priced = static_cast<int>(std::min(nodes_.front().ready.size(), kBundlesPriced));
      const int width = std::max(1, shape_.effort / (kEffortPerNode + priced));
      set_floor(left);
      shortlist_children(width == 1 ? 1 : kShortlistPerPlace * width);
      level_starts.push_back(history_.size());
      advance(width);
    }
    const auto makespan = [](const Node& node) { return std::ranges::max(node.free); };
    auto index = std::ranges::min_element(nodes_, {}, makespan) - nodes_.begin();
    Sequence sequence;
    for (; !level_starts.empty(); level_starts.pop_back()) {
      const Child& child = history_[level_starts.back() + index];
      sequence.insert(sequence.end(), bundles_.steps[child.bundle].rbegin(), bundles_.steps[child.bundle].rend());
      index = child.parent;
    }
    std::ranges::reverse(sequence);
    return sequence;
  }

 private:
  /// A resource that would finish before the floor has time to spare. Chance delays grow as the root of the work left.
  void set_floor(int bundles_left) {
    const Node& leader = nodes_.front();
    double latest = 0;
    for (int resource = 0; resource < problem_.resource_count; ++resource) {
      latest = std::max(latest, finish(leader.free[resource], leader.work[resource], leader.now));
    }
    floor_ = latest - shape_.spread * mean_duration_ * std::sqrt(bundles_left);
  }

  [[nodiscard]] double finish(double free, double work, double now) const {
    return std::max(free, now) + shape_.stretch * work;
  }

  [[nodiscard]] double price(double free, double work, double now) const {
    const double excess = std::max(finish(free, work, now), floor_) - floor_;
    return excess * excess * excess;
  }

  /// Brings `free` to the end of the bundle, and returns the new `now`.
  double perform(int bundle, std::vector<double>& free, Node& node) const {
    double start = 0;
    for (const int step : bundles_.steps[bundle]) {
      start = free[problem_.arm[step]];
      for (const int zone : problem_.zones[step]) start = std::max(start, free[zone]);
      for (const int earlier : bundles_.awaited[step]) start = std::max(start, node.end[earlier]);
      const double end = free[problem_.arm[step]] = start + problem_.duration[step];
      for (const int zone : problem_.zones[step]) free[zone] = end;
      if (!node.end.empty()) node.end[step] = end;
    }
    return std::max(node.now, start);
  }

  [[nodiscard]] double price(const Node& node, double now) const {
    double sum = 0;
    for (int resource = 0; resource < problem_.resource_count; ++resource) {
      sum += price(node.free[resource], node.work[resource], now);
    }
    return sum;
  }

  void shortlist_children(int wanted) {
    double cutoff = std::numeric_limits<double>::infinity();
    children_.clear();
    for (int parent = 0; parent < std::ssize(nodes_); ++parent) {
      Node& node = nodes_[parent];
      const double price_of_parent = price(node, node.now);
      for (const int bundle : std::span(node.ready).last(std::min(node.ready.size(), kBundlesPriced))) {
        const auto loads = bundles_.loads(bundle);
        for (const auto& [resource, work] : loads) free_[resource] = node.free[resource];
        const double now = perform(bundle, free_, node);
        double sum = now == node.now ? price_of_parent : price(node, now);
        for (const auto& [resource, work] : loads) {
          sum += price(free_[resource], node.work[resource] - work, now) -
                 price(node.free[resource], node.work[resource], now);
        }
        if (sum > cutoff) continue;
        children_.push_back({sum, parent, bundle});
        if (std::cmp_less(children_.size(), 2 * wanted)) continue;
        std::nth_element(children_.begin(), children_.begin() + wanted - 1, children_.end());
        children_.resize(wanted);
        cutoff = children_.back().price;
      }
    }
    std::sort(children_.begin(), children_.end());
  }

  /// Whether to keep a child, whose bundles hash to `done`, as node `index`. Other orders of a set that is already kept
  /// would crowd out all else, so just one is let in, and only if it frees some resource sooner.
  bool admit(const Child& child, std::uint64_t done, int index) {
    const std::size_t mask = kept_by_set_.size() - 1;
    const Node* twin = nullptr;
    std::size_t slot = done & mask;
    for (; kept_by_set_[slot] != kNone; slot = (slot + 1) & mask) {
      const Node& kept = next_[kept_by_set_[slot]];
      if (kept.done == done && std::exchange(twin, &kept) != nullptr) return false;
    }
    if (twin != nullptr) {
      Node& parent = nodes_[child.parent];
      free_ = parent.free;
      const double too_early_to_help = perform(child.bundle, free_, parent) - 2 * mean_duration_;
      const auto is_no_later = [&](double theirs, double ours) { return theirs <= std::max(ours, too_early_to_help); };
      if (std::ranges::equal(twin->free, free_, is_no_later)) return false;
    }
    kept_by_set_[slot] = index;
    return true;
  }

  /// The cheapest children become the nodes.
  void advance(int width) {
    std::ranges::fill(kept_by_set_, kNone);
    int kept = 0;
    for (const Child& child : children_) {
      if (kept == width) break;
      const std::uint64_t done = nodes_[child.parent].done ^ Random(child.bundle).next();
      if (!admit(child, done, kept)) continue;
      if (kept == std::ssize(next_)) next_.emplace_back();
      history_.push_back(child);
      Node& node = next_[kept++];
      if (width == 1) {
        std::swap(node, nodes_[child.parent]);
      } else {
        node = nodes_[child.parent];
      }
      node.done = done;
      append(node, child.bundle);
    }
    next_.resize(kept);
    nodes_.swap(next_);
  }

  void append(Node& node, int bundle) const {
    node.now = perform(bundle, node.free, node);
    for (const auto& [resource, work] : bundles_.loads(bundle)) node.work[resource] -= work;
    node.ready.erase(std::ranges::lower_bound(node.ready, bundle));
    for (const int later : bundles_.after[bundle]) {
      if (--node.waits[later] == 0) node.ready.insert(std::ranges::lower_bound(node.ready, later), later);
    }
  }

  const Problem& problem_;
  const Bundles& bundles_;
  BeamShape shape_;
  double mean_duration_, floor_ = 0;
  std::vector<double> free_;
  /// A hash table of indices into `next_`.
  std::vector<int> kept_by_set_;
  std::vector<Node> nodes_, next_;
  std::vector<Child> children_;
  /// How each node of each level was made.
  std::vector<Child> history_;
};

}  // namespace

Sequence beam_search(const Problem& problem, const Bundles& bundles, const BeamShape& shape) {
  return Beam(problem, bundles, shape).run();
}

}  // namespace duomind::scheduling
