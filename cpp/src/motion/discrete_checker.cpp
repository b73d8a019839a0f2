#include "motion/discrete_checker.hpp"

#include <bit>

#include "geometry/body_extent.hpp"

namespace duomind {
namespace {

/// No body moves further than this [m] from one posture to the next. The bound is loose: most move far less.
constexpr double kSpacing = 0.25;
/// In some posture, a ball inside the body is too near.
constexpr unsigned kSurelyNear = 1U << kLanes;

/// Whether `near(lane)` for one of the lanes whose gap is under `limit`, which are tried from the least.
template <class IsNear>
bool any_from_least(Float8 gaps, float limit, IsNear&& near) {
  while (lane_bits(gaps < limit) != 0) {
    const int lane = std::countr_zero(lane_bits(gaps == least(gaps))) % kLanes;
    if (near(lane)) return true;
    gaps[lane] = kInfinity;
  }
  return false;
}

/// For a body that stands still. Most are decided by a tangent plane of the solid, or by one of their vertices.
bool is_near(const MovingBody& placed, const Solid& solid, float distance) {
  const Body& body = *placed.body;
  const Pieces& pieces = *body.pieces;
  if (pieces.solids.size() > 1 || pieces.solids[0].kind() == SolidKind::kCylinder || solid.kind() == SolidKind::kHull)
    return !keeps_gap(placed, solid, distance);
  const Rigid<float> X_solid_body = relative(solid.frame(), placed.start),
                     X_solid_pieces = X_solid_body * body.X_body_pieces;
  const Solid::Distance from_centre = solid.distance(in_all_lanes(X_solid_body.apply(body.centre)));
  const Vec3<float> normal = lane_of(from_centre.normal, 0);
  const float plane = dot(normal, X_solid_body.apply(body.centre)) - from_centre.value[0];
  if (-extent_along(body, X_solid_body, scaled(normal, -1.0F)) - plane >= distance) return false;
  const auto has_near_vertex = [&](const SphereBlock& vertices) {
    return solid.lanes_within(X_solid_pieces.apply(vertices.centre), vertices.radius + distance) != 0;
  };
  return (pieces.tags[0].widths.overlaps(placed.widths) && std::ranges::any_of(pieces.outline, has_near_vertex)) ||
         !keeps_gap(placed, solid, distance);
}

bool is_near(const MovingBody& a, const MovingBody& b, float distance, const GapOptions& options = {}) {
  return gap_along(a, b, b.start.apply(b.body->centre) - a.start.apply(a.body->centre)) < distance &&
         !keeps_gap(a, b, distance, options);
}

}  // namespace

DiscreteChecker::DiscreteChecker(const Surroundings& surroundings, int arm, const SweptArm& mover, ZoneMask barred)
    : sweep_(mover.claim.sweep), arm_(&sweep_->arm()) {
  const Scene& scene = *surroundings.scene;
  const float obstacle_margin = scene.obstacle_margin + surroundings.pad;
  clouds_ = surroundings.clouds;
  obstacle_distance_ = obstacle_margin + arm_->tracking().at_rest;
  self_margin_ = scene.self_margin();
  self_distance_ = self_margin_ + surroundings.pad + arm_->tracking().at_rest;
  levers_.setZero();
  for (int lever = 0; lever < kConfigSize; ++lever) {
    levers_[arm_->entry_of(lever)] += greatest(max(sweep_->levers()[lever].lanes[0], sweep_->levers()[lever].lanes[1]));
  }
  const int last = arm_->link_count();
  parts_.reserve(last);
  add_part(last, sweep_->bodies() & (kGripperBodies | 1U << last));
  for (int link = last - 1; link > 0; --link) add_part(link, sweep_->bodies() & 1U << link);
  std::size_t pieces = scene.zones.size();
  for (const Shape& shape : surroundings.obstacles) pieces += shape.pieces().size();
  for (Part& part : parts_) part.solids.reserve(pieces);
  for (int obstacle = 0; obstacle < std::ssize(surroundings.obstacles); ++obstacle) {
    if (surroundings.held[obstacle] != 0 || obstacle == mover.load) continue;
    for (const Solid& piece : surroundings.obstacles[obstacle].pieces())
      add_solid(piece, arm_->guarded_from(obstacle), obstacle_margin);
  }
  for (int zone = 0; zone < std::ssize(scene.zones); ++zone) {
    if ((barred & bit(zone)) != 0) add_solid(scene.zones[zone].solid, kGripperBodies, surroundings.pad);
  }
  for (int other = 0; other < std::ssize(surroundings.arms); ++other) {
    if (other == arm || surroundings.arms[other].claim.sweep == nullptr) continue;
    add_arm(mover, surroundings.arms[other], scene.arm_margin + surroundings.pad);
  }
  candidates_.resize(pieces);
}

void DiscreteChecker::add_part(int frame, BodyMask bodies) {
  if (bodies == 0) return;
  Part part{frame, bodies, {}, 0, 0, {}};
  for_each_body(bodies, [&](int index) {
    part.centre = part.centre + scaled(sweep_->body(index).centre, 1.0F / static_cast<float>(std::popcount(bodies)));
  });
  for_each_body(bodies, [&](int index) {
    const Body& body = sweep_->body(index);
    const Vec3<float> apart = body.centre - part.centre;
    const auto stroke = static_cast<float>(arm_->stroke(index));
    part.radius = std::max(part.radius, std::sqrt(dot(apart, apart)) + body.radius + stroke);
    part.reach = std::max(part.reach, sweep_->reach(index));
  });
  parts_.push_back(part);
}

void DiscreteChecker::add_solid(const Solid& solid, BodyMask bodies, float margin) {
  const float distance = margin + arm_->tracking().at_rest;
  const float radius = static_cast<float>(solid.half_extents().norm());
  const Vec3<float> shoulder = solid.frame().unapply(arm_->chain().offsets<float>()[0].origin);
  const float from_shoulder = solid.distance(in_all_lanes(shoulder)).value[0];
  for (Part& part : parts_) {
    if ((bodies & part.bodies) == 0 || from_shoulder > part.reach + distance) continue;
    part.solids.push_back(
        {solid.frame().origin, radius + part.radius + distance, distance, bodies & part.bodies, &solid});
  }
}

void DiscreteChecker::add_arm(const SweptArm& mover, const SweptArm& other, float margin) {
  const Sweep& theirs = *other.claim.sweep;
  const BodyPairs exempt = contact_pairs(mover, other);
  const float distance = margin + arm_->tracking().at_rest + theirs.arm().tracking().at_rest;
  for_each_body(theirs.bodies(), [&](int index) {
    const Body& body = theirs.body(index);
    const MovingBody still = theirs.still(index, other.claim.steps.to);
    const Vec3<float> centre = still.start.apply(body.centre);
    const Vec3<float> from_shoulder = centre - arm_->chain().offsets<float>()[0].origin;
    const float gap = std::sqrt(dot(from_shoulder, from_shoulder)) - body.radius - distance;
    BodyMask kept_off = 0;
    for_each_body(sweep_->bodies() & kMovingBodies, [&](int ours) {
      if ((exempt[ours] >> index & 1U) == 0 && gap < sweep_->reach(ours)) kept_off |= 1U << ours;
    });
    if (kept_off == 0) return;
    others_.push_back({still, centre, distance, kept_off});
  });
}

bool DiscreteChecker::passes_between(const Config& from, const Config& to) {
  JointMotion::Values end = to.cast<float>();
  for (int joint = 0; joint < arm_->joint_count(); ++joint) {
    end[joint] = static_cast<float>(arm_->chain().nearest_turn(joint, to[joint], 0));
  }
  const JointMotion::Values back = (from - to).cast<float>();
  const auto rounds = 1 + static_cast<unsigned>(((to - from).abs() * levers_).sum() / (kSpacing * kLanes));
  // Each round spans the whole line, and the second falls midway between the postures of the first.
  for (unsigned round = 0; round < rounds; ++round) {
    const unsigned offset = round / 2 + round % 2 * ((rounds + 1) / 2);
    const Float8 shares = (Float8{0, 1, 2, 3, 4, 5, 6, 7} + static_cast<float>(offset) / rounds) / kLanes;
    ConfigLanes configs;
    for (int entry = 0; entry < kConfigSize; ++entry) configs[entry] = end[entry] + shares * back[entry];
    if (!passes(configs)) return false;
  }
  return true;
}

bool DiscreteChecker::passes(const ConfigLanes& configs) {
  ++batches_;
  arm_->place(configs, frames_);
  widths_ = configs[kWidth];
  for_each_body(sweep_->bodies(),
                [&](int index) { centres_[index] = frames_[arm_->frame_of(index)].apply(sweep_->body(index).centre); });
  return std::ranges::none_of(parts_, [&](const Part& part) { return near_solids(part); }) && !near_arms() &&
         !near_clouds() && !near_itself(configs);
}

bool DiscreteChecker::near_solids(const Part& part) {
  if (part.solids.empty()) return false;
  // Each stage sifts without branching, as the outcomes cannot be predicted.
  const Vec3<Float8> centres = frames_[part.frame].apply(part.centre);
  const NearSolid** const candidates = candidates_.data();
  int count = 0;
  for (const NearSolid& near : part.solids) {
    candidates[count] = &near;
    count += static_cast<int>(lanes_within(centres - in_all_lanes(near.centre), splat(near.reach)) != 0);
  }
  int kept = 0;
  for (const NearSolid* near : std::span(candidates, count)) {
    candidates[kept] = near;
    const Float8 reach = splat(part.radius + near->distance);
    kept += static_cast<int>(near->solid->lanes_within(near->solid->frame().unapply(centres), reach) != 0);
  }
  for (const NearSolid* near : std::span(candidates, kept)) {
    const Solid& solid = *near->solid;
    BodyMask bodies = near->kept_off;
    if (!std::has_single_bit(bodies)) {
      for_each_body(bodies, [&](int index) {
        const Float8 reach = splat(sweep_->body(index).radius + near->distance);
        bodies ^= static_cast<unsigned>(solid.lanes_within(solid.frame().unapply(centres_[index]), reach) == 0)
                  << index;
      });
    }
    for (; bodies != 0; bodies &= bodies - 1) {
      const int index = std::countr_zero(bodies);
      if (near_solid(index, solid, near->distance)) return true;
    }
  }
  return false;
}

unsigned DiscreteChecker::near_spheres(int index, const Solid& solid, float distance) const {
  const Body& body = sweep_->body(index);
  const Rigid<Float8>& X_world_body = frames_[arm_->frame_of(index)];
  const Rigid<float>& frame = solid.frame();
  const Rigid<Float8> X_solid_body{frame.unrotate(X_world_body.x), frame.unrotate(X_world_body.y),
                                   frame.unrotate(X_world_body.z), frame.unapply(X_world_body.origin)};
  std::uint64_t doubtful = 0;
  for (int block = 0; block < body.block_count; ++block) {
    const Vec3<Float8> centres = X_solid_body.apply(lane_of(body.around_blocks.centre, block));
    const unsigned lanes = solid.lanes_within(centres, splat(body.around_blocks.radius[block] + distance));
    doubtful |= std::uint64_t{lanes} << (block * kLanes);
  }
  unsigned near = 0;
  for (; doubtful != 0; doubtful &= doubtful - 1) {
    const int block = std::countr_zero(doubtful) / kLanes, lane = std::countr_zero(doubtful) % kLanes;
    const Vec3<Float8> centres = lane_of(X_solid_body, lane).apply(body.blocks[block].centre);
    near |= static_cast<unsigned>(solid.lanes_within(centres, body.blocks[block].radius + distance) != 0) << lane;
    if (has_ball_within(body, block, centres, solid, distance)) return kSurelyNear;
  }
  return near;
}

bool DiscreteChecker::near_solid(int index, const Solid& solid, float distance) const {
  unsigned lanes = near_spheres(index, solid, distance);
  if (lanes == kSurelyNear) return true;
  for (; lanes != 0; lanes &= lanes - 1) {
    if (is_near(placed(index, std::countr_zero(lanes)), solid, distance)) return true;
  }
  return false;
}

bool DiscreteChecker::near_clouds() const {
  for (const auto& cloud : clouds_) {
    const float distance = obstacle_distance_ + cloud->padding();
    for (BodyMask bodies = sweep_->bodies() & kMovingBodies; bodies != 0; bodies &= bodies - 1) {
      const int index = std::countr_zero(bodies);
      const Float8 reach = splat(sweep_->body(index).radius + distance);
      const auto near = [&](const AlignedBox& box, bool is_leaf) {
        const Solid solid = box.solid();
        if (solid.lanes_within(solid.frame().unapply(centres_[index]), reach) == 0) return false;
        return is_leaf ? near_solid(index, solid, distance) : near_spheres(index, solid, distance) != 0;
      };
      if (cloud->find_leaf(near) != nullptr) return true;
    }
  }
  return false;
}

bool DiscreteChecker::near_arms() const {
  for (const NearBody& other : others_) {
    for (BodyMask bodies = other.kept_off; bodies != 0; bodies &= bodies - 1) {
      const int index = std::countr_zero(bodies);
      const Float8 gaps = gaps_around(index, in_all_lanes(other.centre), other.still.body->radius);
      if (any_from_least(gaps, other.distance,
                         [&](int lane) { return is_near(placed(index, lane), other.still, other.distance); }))
        return true;
    }
  }
  return false;
}

bool DiscreteChecker::near_itself(const ConfigLanes& configs) const {
  const GapOptions options{&arm_->link_rules(), self_margin_};
  for (int link = 0; link < arm_->link_count(); ++link) {
    if (sweep_->body(link).empty()) continue;
    for (BodyMask bodies = arm_->self_pairs()[link] & sweep_->bodies(); bodies != 0; bodies &= bodies - 1) {
      const int index = std::countr_zero(bodies);
      const float radius = sweep_->body(link).radius;
      if (lanes_within(centres_[link] - centres_[index], splat(radius + sweep_->body(index).radius + self_distance_)) ==
          0)
        continue;
      Float8 gaps = gaps_around(index, centres_[link], radius);
      if (const GapTable* table = arm_->gap_table(link, index)) gaps = max(gaps, table->at(configs[link]));
      if (any_from_least(gaps, self_distance_, [&](int lane) {
            return is_near(placed(index, lane), placed(link, lane), self_distance_, options);
          }))
        return true;
    }
  }
  return false;
}

Float8 DiscreteChecker::gaps_around(int index, const Vec3<Float8>& centres, float radius) const {
  const Vec3<Float8> apart = centres - centres_[index];
  return sqrt(dot(apart, apart)) - (sweep_->body(index).radius + radius);
}

MovingBody DiscreteChecker::placed(int index, int lane) const {
  const Rigid<float> pose = lane_of(frames_[arm_->frame_of(index)], lane);
  return {&sweep_->body(index), pose, pose, 0, 0, {widths_[lane], widths_[lane]}};
}

}  // namespace duomind
