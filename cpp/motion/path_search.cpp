#include "motion/path_search.hpp"

#include <numbers>

#include "common/random.hpp"

namespace duomind {
namespace {

constexpr int kMaxSamples = 3000;
constexpr int kShortcuts = 20;
constexpr double kReach = 1.0;

struct Tree {
  std::vector<Config> nodes;
  std::vector<int> parents{-1};

  [[nodiscard]] int nearest(const Config& target) const {
    const auto distance = [&](const Config& node) { return (node - target).square().sum(); };
    return static_cast<int>(std::ranges::min_element(nodes, {}, distance) - nodes.begin());
  }

  bool extend(FreeSpace& space, int from, const Config& target) {
    const double distance = (target - nodes[from]).matrix().norm();
    const Config next =
        distance <= kReach ? target : Config(nodes[from] + (target - nodes[from]) * (kReach / distance));
    if (space.blocker_at(next) || space.blocker_between(nodes[from], next)) return false;
    nodes.push_back(next);
    parents.push_back(from);
    return true;
  }

  [[nodiscard]] std::vector<Config> branch() const {
    std::vector<Config> path;
    for (int node = static_cast<int>(nodes.size()) - 1; node >= 0; node = parents[node]) path.push_back(nodes[node]);
    return path;
  }
};

void drop_corners(FreeSpace& space, std::vector<Config>& path) {
  for (int from = 0; from + 2 < std::ssize(path); ++from) {
    for (int to = static_cast<int>(path.size()) - 1; to > from + 1; --to) {
      if (space.blocker_between(path[from], path[to])) continue;
      path.erase(path.begin() + from + 1, path.begin() + to);
      break;
    }
  }
}

void shorten(FreeSpace& space, std::vector<Config>& path, Random& random) {
  drop_corners(space, path);
  for (int attempt = 0; attempt < kShortcuts && path.size() > 2; ++attempt) {
    const int corner = 1 + random.below(static_cast<int>(path.size()) - 2);
    const Config middle = path[corner - 1] + (path[corner + 1] - path[corner - 1]) * random.uniform(0.2, 0.8);
    const Config moved = path[corner] + (middle - path[corner]) * random.uniform(0.1, 0.7);
    if (space.blocker_at(moved) || space.blocker_between(path[corner - 1], moved) ||
        space.blocker_between(moved, path[corner + 1])) {
      continue;
    }
    path[corner] = moved;
  }
  drop_corners(space, path);
}

}  // namespace

std::vector<Config> search_path(FreeSpace& space, const Config& start, const Config& goal, std::uint64_t seed) {
  if (!space.blocker_between(start, goal)) return {start, goal};
  Random random(seed);
  const Config lower = space.limits().lower().max(start.min(goal) - std::numbers::pi);
  const Config upper = space.limits().upper().min(start.max(goal) + std::numbers::pi);
  std::array trees{Tree{{start}}, Tree{{goal}}};
  for (int sample = 0; sample < kMaxSamples; ++sample) {
    Config target = goal;
    for (int joint = 0; joint < space.arm().joint_count(); ++joint)
      target[joint] = random.uniform(lower[joint], upper[joint]);
    Tree& growing = trees[sample % 2];
    Tree& other = trees[1 - sample % 2];
    if (!growing.extend(space, growing.nearest(target), target)) continue;
    const Config& meeting = growing.nodes.back();
    for (int from = other.nearest(meeting); other.extend(space, from, meeting);
         from = static_cast<int>(other.nodes.size()) - 1) {
      if ((other.nodes.back() != meeting).any()) continue;
      std::vector<Config> path = trees[0].branch();
      std::ranges::reverse(path);
      const std::vector<Config> rest = trees[1].branch();
      path.insert(path.end(), rest.begin() + 1, rest.end());
      shorten(space, path, random);
      return path;
    }
  }
  return {};
}

}  // namespace duomind
