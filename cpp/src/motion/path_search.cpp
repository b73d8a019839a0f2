// Two trees grow toward each other (RRT-Connect), guided by a discrete checker. A branch that meets something slides
// along it, which leads out of a shelf in a few steps where random ones take hundreds. Only what might be returned is
// proved.
#include "motion/path_search.hpp"

#include <numbers>

#include "motion/path_shortening.hpp"
#include "motion/search_tree.hpp"

namespace duomind {
namespace {

using Path = std::vector<Config>;

/// Searching this many nodes for the nearest takes as long as one batch of the discrete checker.
constexpr int kNodesPerLook = 400;
/// The longest step [rad], and how many a tree takes toward a random target and toward the other tree.
constexpr double kStep = 1.25;
constexpr int kExploringSteps = 3, kConnectingSteps = 100;
/// A blocked step is pushed aside this often, each time by at most this share of its length.
constexpr int kPushes = 10;
constexpr double kLongestPush = 0.8;
/// A push turns a joint the more readily the further out it is, by up to this much, as it then moves less of the arm
/// into something else.
constexpr double kOuterMobility = 10;
/// A step is given up once it gets nearer to its target by less than this share of its length.
constexpr double kLeastProgress = 0.3;
/// Targets lie near the straight line at first [rad], and further off with each one drawn.
constexpr double kFirstSpread = 1.3, kSpreadGrowth = 0.03;
/// Exact shapes count this near to the ends [rad], which often lie close to something. The region grows with each
/// batch, so a gap that the spheres do not fit through is still found.
constexpr double kFirstExactRadius = 0.1, kExactGrowth = 5e-4;
/// The tree that has more room gets one turn in this many.
constexpr int kTurns = 8;
/// Long steps and hard pushes miss a narrow gap. After this many turns, one in three makes both smaller.
constexpr int kBoldTurns = 200, kMostHalvings = 4;

struct Side {
  SearchTree tree;
  int steps = 2, blocked_steps = 1;

  [[nodiscard]] double blocked_share() const { return static_cast<double>(blocked_steps) / steps; }
};

class PathSearch {
 public:
  PathSearch(FreeSpace& space, const Config& start, const Config& goal, std::uint64_t seed)
      : checks_(space, start, goal), start_(start), goal_(goal), random_(seed) {
    for (int joint = 0; joint < checks_.joint_count(); ++joint)
      mobility_[joint] += kOuterMobility * joint / checks_.joint_count();
  }

  Path run(int budget) {
    if (checks_.looks_free(start_, goal_) && checks_.proved(start_, goal_)) return {start_, goal_};
    std::array sides{Side{{start_, checks_.joint_count()}}, Side{{goal_, checks_.joint_count()}}};
    for (int turn = 0; checks_.work() + nodes_searched_ / kNodesPerLook < budget; ++turn) {
      checks_.set_exact_radius(kFirstExactRadius + kExactGrowth * checks_.work());
      const bool goal_is_hemmed_in = sides[1].blocked_share() >= sides[0].blocked_share();
      const int ours = static_cast<int>(goal_is_hemmed_in != (turn % kTurns == kTurns - 1));
      Side& side = sides[ours];
      const bool is_fine = turn >= kBoldTurns && random_.below(3) == 0;
      scale_ = is_fine ? std::exp2(-random_.uniform(0, kMostHalvings)) : 1;
      // The first turn heads straight from the goal for the start.
      int node = 0;
      if (turn > 0) {
        const Config target = draw(turn);
        const int from = nearest(side.tree, target);
        node = advance(side, from, target, kExploringSteps);
        if (node == from) continue;
      }
      std::array<int, 2> meeting{};
      meeting[1 - ours] = nearest(sides[1 - ours].tree, side.tree[node].config);
      const Config& theirs = sides[1 - ours].tree[meeting[1 - ours]].config;
      meeting[ours] = advance(side, node, theirs, kConnectingSteps);
      if ((side.tree[meeting[ours]].config != theirs).any()) continue;
      if (Path path = finish(sides[0].tree, sides[1].tree, meeting); !path.empty()) return path;
    }
    return {};
  }

 private:
  Config draw(int turn) {
    const double spread = kFirstSpread + kSpreadGrowth * turn;
    Config target = start_ + (goal_ - start_) * random_.uniform(0, 1);
    const Config lower = checks_.clamped(target - spread), upper = checks_.clamped(target + spread);
    for (int joint = 0; joint < checks_.joint_count(); ++joint)
      target[joint] = random_.uniform(lower[joint], upper[joint]);
    return target;
  }

  int nearest(const SearchTree& tree, const Config& target) {
    nodes_searched_ += tree.size();
    return tree.nearest(target);
  }

  /// Steps toward the target for as long as that brings it nearer. Returns the last node.
  int advance(Side& side, int node, const Config& target, int steps) {
    for (; steps > 0 && (side.tree[node].config != target).any(); --steps) {
      const std::optional<Config> next = step(side, side.tree[node].config, target);
      if (!next) break;
      node = side.tree.add(*next, node);
    }
    return node;
  }

  /// The end of one step, which is pushed aside until the line to it looks free.
  std::optional<Config> step(Side& side, const Config& from, const Config& target) {
    const double distance = joint_distance(from, target), length = std::min(kStep * scale_, distance);
    Config next = distance == length ? target : Config(from + (target - from) * (length / distance));
    ++side.steps;
    for (int push = 0;; ++push) {
      LineContact contact;
      if (checks_.looks_free(from, next, push < kPushes ? &contact : nullptr)) return next;
      side.blocked_steps += static_cast<int>(push == 0);
      if (!contact.has_way_out()) return std::nullopt;
      next = checks_.clamped(next + contact.push(kLongestPush * length, mobility_) * scale_);
      if (distance - joint_distance(next, target) < kLeastProgress * length) return std::nullopt;
    }
  }

  /// A short and proved path by way of the nodes that meet, or none if a branch to them was not free after all.
  Path finish(SearchTree& from_start, SearchTree& from_goal, const std::array<int, 2>& meeting) {
    const std::vector<int> first = from_start.branch(meeting[0]), second = from_goal.branch(meeting[1]);
    Path route;
    route.reserve(first.size() + second.size());
    for (const int node : first) route.push_back(from_start[node].config);
    for (auto node = second.rbegin() + 1; node != second.rend(); ++node) route.push_back(from_goal[*node].config);
    if (Path path = proved_path(checks_, shortened(checks_, route, random_, false)); !path.empty()) return path;
    if (!prove_branch(from_start, first) || !prove_branch(from_goal, second)) return {};
    return shortened(checks_, route, random_, true);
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
  Config start_, goal_;
  Random random_;
  Config mobility_ = Config::Ones();
  int nodes_searched_ = 0;
  double scale_ = 1;  ///< Of this turn's steps and pushes.
};

}  // namespace

std::vector<Config> search_path(FreeSpace& space, const Config& start, const Config& goal, std::uint64_t seed,
                                int budget) {
  if (space.blocker_at(goal)) return {};
  const Config nearest = space.limits().nearest_turn(goal, start);
  Path path = PathSearch(space, start, nearest, seed).run(budget);
  for (int joint = 0; joint < space.arm().joint_count() && path.empty(); ++joint) {
    if (!space.arm().chain().continuous(joint)) continue;
    Config long_way = nearest;
    long_way[joint] -= std::copysign(2 * std::numbers::pi, nearest[joint] - start[joint]);
    path = PathSearch(space, start, long_way, seed).run(budget);
  }
  return path;
}

}  // namespace duomind
