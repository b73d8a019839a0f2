// Two trees grow toward each other (RRT-Connect), guided by a discrete checker. Only what might be returned is proved.
#include "motion/path_search.hpp"

#include <functional>
#include <numbers>

#include "duomind/common/random.hpp"
#include "motion/line_checks.hpp"
#include "motion/search_tree.hpp"

namespace duomind {
namespace {

using Path = std::vector<Config>;

/// The budget, in batches of the discrete checker. Searching this many nodes for the nearest takes as long as one.
constexpr int kBudget = 14000, kNodesPerLook = 400;
/// The longest branch that a tree grows at once is drawn between these [rad].
constexpr double kLeastReach = 0.7, kReach = 1.2;
/// Targets lie near the straight line at first [rad], and further off with each one drawn.
constexpr double kFirstSpread = 0.5, kSpreadGrowth = 0.03;
/// After this many shortened paths have failed their proof, each shortcut is proved as it is made.
constexpr int kUnprovedTries = 3;
/// How often each corner is pulled, and the least that a pull must save to be tried [rad].
constexpr int kPulls = 6;
constexpr double kLeastGain = 0.05;

double distance(const Config& a, const Config& b) { return (a - b).matrix().norm(); }

/// Whether `holds(from, to)` for each line between the corners.
template <class Holds>
bool each_line(std::span<const Config> corners, const Holds& holds) {
  return std::ranges::adjacent_find(corners, std::not_fn(holds)) == corners.end();
}

/// Skips each corner that it can. The straight line from end to end is known to be blocked.
template <class Joins>
void drop_corners(Path& path, const Joins& joins) {
  for (int from = 0; from + 2 < std::ssize(path); ++from) {
    for (int to = static_cast<int>(path.size()) - (from == 0 ? 2 : 1); to > from + 1; --to) {
      if (!joins(std::array{path[from], path[to]})) continue;
      path.erase(path.begin() + from + 1, path.begin() + to);
      break;
    }
  }
}

/// Moves each corner toward the line between its neighbours: in turn part of the way, and all the way for some joints.
/// The outer joints are chosen most, as they can seldom be what takes an arm round something.
template <class Joins>
void pull_corners(Path& path, int joint_count, Random random, const Joins& joins) {
  for (int pull = 0; pull < kPulls; ++pull) {
    for (std::size_t corner = 1; corner + 1 < path.size(); ++corner) {
      const Config &before = path[corner - 1], &after = path[corner + 1];
      const double first = distance(before, path[corner]), both = first + distance(path[corner], after);
      Config shares = Config::Constant(random.uniform(0.2, 0.6));
      for (int joint = 0; joint < joint_count && pull % 2 == 0; ++joint) {
        shares[joint] = random.below(joint_count) <= joint - pull / 2 ? 1 : 0;
      }
      const Config moved = path[corner] + (before + (after - before) * (first / both) - path[corner]) * shares;
      const double gain = both - distance(before, moved) - distance(moved, after);
      if (gain > kLeastGain && joins(std::array{before, moved, after})) path[corner] = moved;
    }
  }
}

class PathSearch {
 public:
  PathSearch(FreeSpace& space, const Config& start, const Config& goal, std::uint64_t seed)
      : checks_(space, start, goal),
        start_(start),
        goal_(goal),
        // Going round further than half a turn beyond both ends gains nothing.
        lower_(space.limits().lower().max(start.min(goal) - std::numbers::pi)),
        upper_(space.limits().upper().min(start.max(goal) + std::numbers::pi)),
        joint_count_(space.arm().joint_count()),
        random_(seed) {}

  Path run() {
    if (checks_.looks_free(start_, goal_) && checks_.proved(start_, goal_)) return {start_, goal_};
    std::array trees{SearchTree(start_, joint_count_), SearchTree(goal_, joint_count_)};
    for (int sample = 0; checks_.work() + nodes_searched_ / kNodesPerLook < kBudget; ++sample) {
      // The smaller tree is the one that is hemmed in, so it gets most of the turns.
      const int side = static_cast<int>(trees[1].size() < trees[0].size()) ^ static_cast<int>(sample % 4 == 3);
      std::array<int, 2> meeting{};
      meeting[side] = explore(trees[side], draw(sample));
      if (meeting[side] < 0) continue;
      meeting[1 - side] = connect(trees[1 - side], trees[side][meeting[side]].config);
      if (meeting[1 - side] < 0) continue;
      if (Path path = finish(trees, meeting); !path.empty()) return path;
    }
    return {};
  }

 private:
  Config draw(int sample) {
    const double spread = kFirstSpread + kSpreadGrowth * sample;
    Config target = start_ + (goal_ - start_) * random_.uniform(0, 1);
    const Config lower = lower_.max(target - spread), upper = upper_.min(target + spread);
    for (int joint = 0; joint < joint_count_; ++joint) target[joint] = random_.uniform(lower[joint], upper[joint]);
    return target;
  }

  int nearest(const SearchTree& tree, const Config& target) {
    nodes_searched_ += tree.size();
    return tree.nearest(target);
  }

  /// The new node, or -1.
  int grow(SearchTree& tree, int from, const Config& target, double reach) {
    const Config& origin = tree[from].config;
    const double length = distance(origin, target);
    const Config next = length <= reach ? target : Config(origin + (target - origin) * (reach / length));
    return checks_.looks_free(origin, next) ? tree.add(next, from) : -1;
  }

  int explore(SearchTree& tree, const Config& target) {
    return grow(tree, nearest(tree, target), target, random_.uniform(kLeastReach, kReach));
  }

  int connect(SearchTree& tree, const Config& target) {
    int node = nearest(tree, target);
    do {
      node = grow(tree, node, target, kReach);
    } while (node >= 0 && (tree[node].config != target).any());
    return node;
  }

  /// A short and proved path by way of the nodes that meet, or none if a branch to them was not free after all.
  Path finish(std::array<SearchTree, 2>& trees, const std::array<int, 2>& meeting) {
    const std::array branches{trees[0].branch(meeting[0]), trees[1].branch(meeting[1])};
    Path route;
    for (const int node : branches[0]) route.push_back(trees[0][node].config);
    for (auto node = branches[1].rbegin() + 1; node != branches[1].rend(); ++node) {
      route.push_back(trees[1][*node].config);
    }
    checks_.forget();
    const auto may_be_free = [&](const Config& from, const Config& to) { return checks_.may_be_free(from, to); };
    const auto proved = [&](const Config& from, const Config& to) { return checks_.proved(from, to); };
    // Each try repeats the last from memory, up to the line whose proof failed.
    for (int attempt = 0; attempt < kUnprovedTries; ++attempt) {
      Path path = shortened(route, [&](std::span<const Config> corners) { return each_line(corners, may_be_free); });
      if (each_line(path, proved)) return path;
    }
    if (!prove_branch(trees[0], branches[0]) || !prove_branch(trees[1], branches[1])) return {};
    return shortened(route, [&](std::span<const Config> corners) {
      return each_line(corners, may_be_free) && each_line(corners, proved);
    });
  }

  template <class Joins>
  [[nodiscard]] Path shortened(Path path, const Joins& joins) const {
    drop_corners(path, joins);
    pull_corners(path, joint_count_, random_, joins);
    drop_corners(path, joins);
    return path;
  }

  bool prove_branch(SearchTree& tree, const std::vector<int>& branch) {
    for (const int index : branch) {
      SearchTree::Node& node = tree[index];
      node.proved = node.proved || checks_.proved(tree[node.parent].config, node.config);
      if (node.proved) continue;
      tree.cut(index);
      return false;
    }
    return true;
  }

  LineChecks checks_;
  Config start_, goal_, lower_, upper_;
  int joint_count_;
  Random random_;
  int nodes_searched_ = 0;
};

}  // namespace

std::vector<Config> search_path(FreeSpace& space, const Config& start, const Config& goal, std::uint64_t seed) {
  if (space.blocker_at(goal)) return {};
  const Config nearest = space.limits().nearest_turn(goal, start);
  Path path = PathSearch(space, start, nearest, seed).run();
  for (int joint = 0; joint < space.arm().joint_count() && path.empty(); ++joint) {
    if (!space.arm().chain().continuous(joint)) continue;
    Config long_way = nearest;
    long_way[joint] -= std::copysign(2 * std::numbers::pi, nearest[joint] - start[joint]);
    path = PathSearch(space, start, long_way, seed).run();
  }
  return path;
}

}  // namespace duomind
