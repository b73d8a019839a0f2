#include "duomind/geometry/surroundings.hpp"

#include <bit>

#include "geometry/body_extent.hpp"

namespace duomind {
namespace {

/// Those whose bounds come within `distance` of the mover's.
ZoneMask zones_about(const Scene& scene, const Stretch& mover, float distance) {
  ZoneMask zones = 0;
  for (int zone = 0; zone < std::ssize(scene.zones); ++zone) {
    zones |= mover.bounds().within(distance, scene.zones[zone].solid.bounds()) ? bit(zone) : 0;
  }
  return zones;
}

/// Whether the gripper plainly lies in the zone at one end of the stretch. A proof would fail at each length of slice.
bool ends_within(const Stretch& mover, const Solid& zone) {
  if (mover.steps.from >= mover.steps.to) return false;
  for (BodyMask bodies = mover.sweep->bodies() & kGripperBodies; bodies != 0; bodies &= bodies - 1) {
    const int body = std::countr_zero(bodies);
    for (const int sample : {mover.steps.from, mover.steps.to}) {
      if (has_ball_within(mover.sweep->body(body), mover.sweep->pose(body, sample), zone, 0)) return true;
    }
  }
  return false;
}

/// The bodies of the arm that may touch a load.
BodyMask may_touch(const SweptArm& arm, int load) {
  if (load < 0) return 0;
  return arm.load == load ? kGripperBodies : touching(arm.touches, load);
}

bool meet_on_a_load(const SweptArm& one, const SweptArm& other) {
  return ((may_touch(one, other.load) | may_touch(other, one.load)) & kFingerBodies) != 0;
}

}  // namespace

const std::string& Blocker::name(const Scene& scene) const {
  static const std::string kCloudName = "point cloud";  // too short to allocate
  if (kind == Kind::kCloud) return kCloudName;
  if (kind == Kind::kObstacle) return scene.obstacles[index].name;
  return kind == Kind::kZone ? scene.zones[index].name : scene.arms[index].name();
}

BodyMask touching(std::span<const Touch> touches, int obstacle) {
  BodyMask bodies = 0;
  for (const Touch& touch : touches) bodies |= touch.obstacle == obstacle ? touch.bodies : 0;
  return bodies;
}

BodyPairs contact_pairs(const SweptArm& mover, const SweptArm& other) {
  BodyPairs pairs{};
  const BodyMask ours = may_touch(mover, other.load);
  for (int body = kHand; body < kBodyCount; ++body) pairs[body] = (ours >> body & 1U) * kLoadBody;
  pairs[kLoad] |= may_touch(other, mover.load);
  const bool one_base = mover.claim.sweep->arm().shares_base_with(other.claim.sweep->arm());
  if (one_base) pairs[0] = kAllBodies;
  for (auto& others : pairs) others |= other.absent | static_cast<BodyMask>(one_base);
  return pairs;
}

std::optional<int> body_near_shape(const Stretch& mover, BodyMask bodies, const Shape& shape, float margin) {
  for (const Solid& piece : shape.pieces()) {
    if (const auto body = body_near_solid(mover, bodies, piece, margin)) return body;
  }
  return std::nullopt;
}

Surroundings::Surroundings(const Scene& scene) : scene(&scene), held(scene.obstacles.size()), arms(scene.arms.size()) {
  obstacles.reserve(scene.obstacles.size());
  for (const Obstacle& obstacle : scene.obstacles) obstacles.push_back(obstacle.shape);
}

std::optional<Blocker> Surroundings::blocker(int arm, const SweptArm& mover) const {
  const Bounds bounds = mover.claim.bounds();
  const float arm_margin = scene->arm_margin + pad, obstacle_margin = scene->obstacle_margin + pad;
  for (const SweptArm& theirs : arms) {
    if (theirs.claim.sweep == nullptr || !bounds.within(arm_margin, theirs.claim.bounds())) continue;
    const auto other = static_cast<int>(&theirs - arms.data());
    if (other == arm) continue;
    if (const auto found = arm_blocker(mover, other, theirs)) return found;
  }
  for (const Shape& shape : obstacles) {
    if (!bounds.within(obstacle_margin, shape.bounds())) continue;
    const auto obstacle = static_cast<int>(&shape - obstacles.data());
    if (obstacle == mover.load) continue;
    const BodyMask bodies = scene->arms[arm].guarded_from(obstacle) & ~touching(mover.touches, obstacle);
    if (const auto found = obstacle_blocker(mover.claim, obstacle, bodies)) return found;
  }
  if (const auto body = body_near_itself(mover.claim, scene->self_margin() + pad, scene->self_margin())) {
    return Blocker{Blocker::Kind::kItself, arm, *body};
  }
  return cloud_blocker(mover.claim);
}

std::optional<Blocker> Surroundings::cloud_blocker(const Stretch& mover) const {
  if (clouds.empty()) return std::nullopt;
  // A body that comes no nearer to a box may still come nearer to what is in it, so only leaves may be backed from.
  Stretch in_full = mover;
  in_full.now = Stretch::kNever;
  const Bounds bounds = mover.bounds();
  int proofs = 0;
  for (int cloud = 0; cloud < std::ssize(clouds); ++cloud) {
    const float margin = scene->obstacle_margin + pad + clouds[cloud]->padding();
    int body = kHand;
    const AlignedBox* leaf = clouds[cloud]->find_leaf([&](const AlignedBox& box, bool is_leaf) {
      if (!bounds.within(margin, box.bounds())) return false;
      if (proofs == max_cloud_proofs) return true;
      ++proofs;
      const auto found = body_near_solid(is_leaf ? mover : in_full, kMovingBodies, box.solid(), margin);
      body = found.value_or(body);
      return found.has_value();
    });
    if (leaf == nullptr) continue;
    const Vec3<float> centre = mover.sweep->pose(body, mover.steps.to).apply(mover.sweep->body(body).centre);
    return Blocker{Blocker::Kind::kCloud, cloud, body, leaf->nearest_to(centre)};
  }
  return std::nullopt;
}

std::optional<Blocker> Surroundings::obstacle_blocker(const Stretch& mover, int obstacle, BodyMask bodies) const {
  if (held[obstacle] != 0) return std::nullopt;
  const auto body = body_near_shape(mover, bodies, obstacles[obstacle], scene->obstacle_margin + pad);
  return body ? std::optional(Blocker{Blocker::Kind::kObstacle, obstacle, *body}) : std::nullopt;
}

std::optional<Blocker> Surroundings::arm_blocker(const SweptArm& mover, int other, const SweptArm& theirs) const {
  const float margin = scene->arm_margin + pad;
  if (!mover.claim.bounds().within(margin, theirs.claim.bounds())) return std::nullopt;
  BodyPairs exempt = contact_pairs(mover, theirs);
  std::optional<int> body;
  if (meet_on_a_load(mover, theirs)) {
    // Two hands on one small object cannot keep the arms' margin, so their fingers keep that to a fixture.
    BodyPairs all_but_fingers;
    for (int ours = 0; ours < kBodyCount; ++ours) {
      const BodyMask close =
          ours == kHand ? kFingerBodies : (kFingerBodies >> ours & 1U) * (kFingerBodies | 1U << kHand);
      all_but_fingers[ours] = exempt[ours] | ~close;
      exempt[ours] |= close;
    }
    body = body_near_arm(mover.claim, theirs.claim, std::min(scene->obstacle_margin + pad, margin), all_but_fingers);
  }
  if (!body) body = body_near_arm(mover.claim, theirs.claim, margin, exempt);
  return body ? std::optional(Blocker{Blocker::Kind::kArm, other, *body}) : std::nullopt;
}

std::optional<Blocker> Surroundings::zone_blocker(const Stretch& mover, ZoneMask zones) const {
  for (zones &= zones_about(*scene, mover, pad); zones != 0; zones &= zones - 1) {
    const int zone = std::countr_zero(zones);
    if (const auto body = body_near_solid(mover, kGripperBodies, scene->zones[zone].solid, pad)) {
      return Blocker{Blocker::Kind::kZone, zone, *body};
    }
  }
  return std::nullopt;
}

ZoneMask Surroundings::zones_entered(Stretch mover, ZoneMask among) const {
  mover.now = Stretch::kNever;
  ZoneMask entered = 0;
  for (among &= zones_about(*scene, mover, pad); among != 0; among &= among - 1) {
    const int zone = std::countr_zero(among);
    const Solid& solid = scene->zones[zone].solid;
    if (ends_within(mover, solid) || body_near_solid(mover, kGripperBodies, solid, pad)) entered |= bit(zone);
  }
  return entered;
}

void Surroundings::update_held() {
  std::ranges::fill(held, 0);
  for (const SweptArm& arm : arms) {
    if (arm.load >= 0) held[arm.load] = 1;
  }
}

}  // namespace duomind
