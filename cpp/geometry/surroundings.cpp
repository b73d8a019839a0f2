#include "geometry/surroundings.hpp"

#include <bit>

namespace duomind {

const std::string& Blocker::name(const Scene& scene) const {
  if (kind == Kind::kObstacle) return scene.obstacles[index].name;
  return kind == Kind::kZone ? scene.zones[index].name : scene.arms[index].name();
}

BodyMask touching(std::span<const Touch> touches, int obstacle) {
  BodyMask bodies = 0;
  for (const Touch& touch : touches) bodies |= touch.obstacle == obstacle ? touch.bodies : 0;
  return bodies;
}

BodyPairs contact_pairs(const Neighbour& mover, const Neighbour& other) {
  const auto may_touch = [](const Neighbour& arm, int load) -> BodyMask {
    if (load < 0) return 0;
    return arm.load == load ? kGripperBodies : touching(arm.touches, load);
  };
  BodyPairs pairs{};
  const BodyMask ours = may_touch(mover, other.load);
  for (int body = kHand; body < kBodyCount; ++body) pairs[body] = (ours >> body & 1U) * kLoadBody;
  pairs[kLoad] |= may_touch(other, mover.load);
  for (auto& others : pairs) others |= other.absent;
  return pairs;
}

Surroundings::Surroundings(const Scene& scene) : scene(&scene), held(scene.obstacles.size()), arms(scene.arms.size()) {
  for (const NamedSolid& obstacle : scene.obstacles) obstacles.push_back(obstacle.solid);
}

std::optional<Blocker> Surroundings::blocker(int arm, const Neighbour& mover) const {
  const Bounds& bounds = mover.claim.sweep->slice(mover.claim.sweep->all()).bounds;
  for (int other = 0; other < std::ssize(arms); ++other) {
    if (other == arm || arms[other].claim.sweep == nullptr) continue;
    if (const auto found = arm_blocker(mover, other, arms[other])) return found;
  }
  for (int obstacle = 0; obstacle < std::ssize(obstacles); ++obstacle) {
    if (!bounds.within(scene->obstacle_margin + pad, obstacles[obstacle].bounds()) || obstacle == mover.load) continue;
    // The base is mounted, so it touches what it stands on.
    const BodyMask bodies = kAllBodies & ~1U & ~touching(mover.touches, obstacle);
    if (const auto found = obstacle_blocker(mover.claim, obstacle, bodies)) return found;
  }
  if (const auto body = body_near_itself(mover.claim, scene->obstacle_margin + pad)) {
    return Blocker{Blocker::Kind::kItself, arm, *body};
  }
  return std::nullopt;
}

std::optional<Blocker> Surroundings::obstacle_blocker(const Stretch& mover, int obstacle, BodyMask bodies) const {
  if (held[obstacle] != 0) return std::nullopt;
  const auto body = body_near_solid(mover, bodies, obstacles[obstacle], scene->obstacle_margin + pad);
  return body ? std::optional(Blocker{Blocker::Kind::kObstacle, obstacle, *body}) : std::nullopt;
}

std::optional<Blocker> Surroundings::arm_blocker(const Neighbour& mover, int other, const Neighbour& theirs) const {
  const float margin = scene->arm_margin + pad;
  const auto bounds = [](const Neighbour& arm) { return arm.claim.sweep->slice(arm.claim.sweep->all()).bounds; };
  if (!bounds(mover).within(margin, bounds(theirs))) return std::nullopt;
  const auto body = body_near_arm(mover.claim, theirs.claim, margin, contact_pairs(mover, theirs));
  return body ? std::optional(Blocker{Blocker::Kind::kArm, other, *body}) : std::nullopt;
}

std::optional<Blocker> Surroundings::zone_blocker(const Stretch& mover, ZoneMask zones) const {
  for (; zones != 0; zones &= zones - 1) {
    const int zone = std::countr_zero(zones);
    if (zone >= std::ssize(scene->zones)) break;
    if (const auto body = body_near_solid(mover, kGripperBodies, scene->zones[zone].solid, pad)) {
      return Blocker{Blocker::Kind::kZone, zone, *body};
    }
  }
  return std::nullopt;
}

ZoneMask Surroundings::zones_entered(Stretch mover, ZoneMask among) const {
  mover.now = Stretch::kNever;
  ZoneMask entered = 0;
  for (int zone = 0; zone < std::ssize(scene->zones); ++zone) {
    if (zone_blocker(mover, among & bit(zone))) entered |= bit(zone);
  }
  return entered;
}

void Surroundings::update_held() {
  std::ranges::fill(held, 0);
  for (const Neighbour& arm : arms) {
    if (arm.load >= 0) held[arm.load] = 1;
  }
}

}  // namespace duomind
