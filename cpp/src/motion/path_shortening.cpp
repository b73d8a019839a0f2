#include "motion/path_shortening.hpp"

namespace duomind {
namespace {

/// How often each corner is pulled, and the least that a pull must save to be tried [rad].
constexpr int kPulls = 4;
constexpr double kLeastSaving = 0.05;
/// How often a corner is pushed out of a contact before it is given up.
constexpr int kCornerPushes = 4;
/// How often a line that fails its proof may be bent, and how much more closely it is then looked at.
constexpr int kBends = 3;
constexpr double kCloseLook = 8;

class Shortener {
 public:
  Shortener(LineChecks& checks, bool proving) : checks_(checks), proving_(proving) {}

  /// Skips each corner that it can.
  void drop_corners(std::vector<Config>& path) {
    for (int from = 0; from + 2 < std::ssize(path); ++from) {
      for (int to = static_cast<int>(path.size()) - (from == 0 ? 2 : 1); to > from + 1; --to) {
        if (!checks_.looks_free(path[from], path[to]) || !accepts(path[from], path[to])) continue;
        path.erase(path.begin() + from + 1, path.begin() + to);
        break;
      }
    }
  }

  /// Moves each joint of a corner by its share of the way to the line between its neighbours, and slides the corner
  /// along what is in the way.
  void pull(const Config& before, Config& corner, const Config& after, const Config& shares) {
    const double first = joint_distance(before, corner), both = first + joint_distance(corner, after);
    Config moved = corner + (before + (after - before) * (first / both) - corner) * shares;
    const double longest = joint_distance(moved, corner);
    for (int push = 0; both - joint_distance(before, moved) - joint_distance(moved, after) > kLeastSaving; ++push) {
      LineContact contact;
      LineContact* const wanted = push < kCornerPushes ? &contact : nullptr;
      if (checks_.looks_free(after, moved, wanted) && checks_.looks_free(before, moved, wanted)) {
        if (accepts(before, moved) && accepts(moved, after)) corner = moved;
        return;
      }
      if (!contact.has_way_out()) return;
      moved = checks_.clamped(moved + contact.push(longest));
    }
  }

 private:
  bool accepts(const Config& from, const Config& to) { return !proving_ || checks_.proved(from, to); }

  LineChecks& checks_;
  bool proving_;
};

/// Adds a proved way to `to`: the line, or else two that meet beside the contact.
bool extend_proved(LineChecks& checks, std::vector<Config>& path, const Config& to, int bends) {
  constexpr double kLongestPush = 0.2;
  const Config from = path.back();
  if (checks.proved(from, to)) {
    path.push_back(to);
    return true;
  }
  LineContact contact;
  if (bends == 0 || checks.looks_free(from, to, &contact, kCloseLook)) return false;
  Config corner = from + (to - from) * contact.share;
  contact.share = 1;
  for (int push = 0; push < kCornerPushes && contact.has_way_out(); ++push) {
    corner = checks.clamped(corner + contact.push(kLongestPush));
    if (checks.looks_free(corner, corner, &contact))
      return extend_proved(checks, path, corner, bends - 1) && extend_proved(checks, path, to, bends - 1);
  }
  return false;
}

}  // namespace

std::vector<Config> shortened(LineChecks& checks, std::vector<Config> route, Random& random, bool proving) {
  Shortener shortener(checks, proving);
  shortener.drop_corners(route);
  const int joint_count = checks.joint_count();
  for (int pull = 0; pull < kPulls; ++pull) {
    for (std::size_t corner = 1; corner + 1 < route.size(); ++corner) {
      // In turn part of the way, and all the way for some joints. The outer joints are chosen most, as they can seldom
      // be what takes an arm round something.
      Config shares = Config::Constant(random.uniform(0.3, 0.7));
      for (int joint = 0; joint < joint_count && pull % 2 == 0; ++joint) {
        shares[joint] = random.below(joint_count) <= joint - pull / 2 ? 1 : 0;
      }
      shortener.pull(route[corner - 1], route[corner], route[corner + 1], shares);
    }
  }
  shortener.drop_corners(route);
  return route;
}

std::vector<Config> proved_path(LineChecks& checks, std::span<const Config> path) {
  std::vector<Config> proved{path.front()};
  for (const Config& corner : path.subspan(1)) {
    if (!extend_proved(checks, proved, corner, kBends)) return {};
  }
  return proved;
}

}  // namespace duomind
