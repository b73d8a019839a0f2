#include "duomind/motion/discrete_checker.hpp"

#include <bit>

#include "geometry/placed_body.hpp"

namespace duomind {
namespace {

/// No body moves further than this [m] from one posture to the next. The bound is loose: most move far less.
constexpr double kSpacing = 0.25;
constexpr unsigned kAllLanes = (1U << kLanes) - 1;

bool near_solid(const Body& body, const Rigid<Float8>& X_world_body, const Solid& solid, float distance) {
  const Rigid<float>& frame = solid.frame();
  const Rigid<Float8> X_solid_body{frame.unrotate(X_world_body.x), frame.unrotate(X_world_body.y),
                                   frame.unrotate(X_world_body.z), frame.unapply(X_world_body.origin)};
  std::uint64_t doubtful = 0;
  for (int block = 0; block < body.block_count; ++block) {
    const Vec3<Float8> centres = X_solid_body.apply(lane_of(body.around_blocks.centre, block));
    const unsigned lanes = solid.lanes_within(centres, splat(body.around_blocks.radius[block] + distance));
    doubtful |= std::uint64_t{lanes} << (block * kLanes);
  }
  for (; doubtful != 0; doubtful &= doubtful - 1) {
    const SphereBlock& spheres = body.blocks[std::countr_zero(doubtful) / kLanes];
    const Vec3<Float8> centres = lane_of(X_solid_body, std::countr_zero(doubtful) % kLanes).apply(spheres.centre);
    if (solid.lanes_within(centres, spheres.radius + distance) != 0) return true;
  }
  return false;
}

}  // namespace

DiscreteChecker::DiscreteChecker(const Surroundings& surroundings, int arm, const SweptArm& mover, ZoneMask barred)
    : sweep_(mover.claim.sweep), arm_(&sweep_->arm()) {
  const Scene& scene = *surroundings.scene;
  const float obstacle_margin = scene.obstacle_margin + surroundings.pad;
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
    const Rigid<float> pose = theirs.pose(index, other.claim.steps.to);
    const Vec3<float> centre = pose.apply(body.centre);
    const Vec3<float> from_shoulder = centre - arm_->chain().offsets<float>()[0].origin;
    const float gap = std::sqrt(dot(from_shoulder, from_shoulder)) - body.radius - distance;
    BodyMask kept_off = 0;
    for_each_body(sweep_->bodies() & kMovingBodies, [&](int ours) {
      if ((exempt[ours] >> index & 1U) == 0 && gap < sweep_->reach(ours)) kept_off |= 1U << ours;
    });
    if (kept_off == 0) return;
    const Rigid<Float8> poses{in_all_lanes(pose.x), in_all_lanes(pose.y), in_all_lanes(pose.z),
                              in_all_lanes(pose.origin)};
    others_.push_back({&body, poses, centre, distance, kept_off});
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
  for_each_body(sweep_->bodies(),
                [&](int index) { centres_[index] = frames_[arm_->frame_of(index)].apply(sweep_->body(index).centre); });
  return std::ranges::none_of(parts_, [&](const Part& part) { return near_solids(part); }) && !near_arms() &&
         !near_itself(configs);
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
      if (near_solid(sweep_->body(index), frames_[arm_->frame_of(index)], solid, near->distance)) return true;
    }
  }
  return false;
}

bool DiscreteChecker::near_arms() const {
  for (const NearBody& other : others_) {
    for (BodyMask bodies = other.kept_off; bodies != 0; bodies &= bodies - 1) {
      const int index = std::countr_zero(bodies);
      if (near_body(index, *other.body, other.pose, in_all_lanes(other.centre), other.distance, kAllLanes)) return true;
    }
  }
  return false;
}

bool DiscreteChecker::near_itself(const ConfigLanes& configs) const {
  for (int link = 0; link < arm_->link_count(); ++link) {
    for (BodyMask bodies = arm_->self_pairs()[link] & sweep_->bodies(); bodies != 0; bodies &= bodies - 1) {
      const int index = std::countr_zero(bodies);
      unsigned lanes = kAllLanes;
      if (const GapTable* table = arm_->gap_table(link, index)) {
        lanes = lane_bits(table->at(configs[link]) < self_distance_);
      }
      const auto spheres_near = [&](unsigned among) {
        return near_body(index, sweep_->body(link), frames_[link], centres_[link], self_distance_, among);
      };
      if (!spheres_near(lanes)) continue;
      for (; lanes != 0; lanes &= lanes - 1) {
        const int lane = std::countr_zero(lanes);
        if (!spheres_near(1U << lane)) continue;
        const Rigid<float> pose = relative(lane_of(frames_[link], lane), lane_of(frames_[arm_->frame_of(index)], lane));
        const MovingBody still{&sweep_->body(index), pose, pose, 0, 0};
        if (arm_->mesh_gap(link, index, still, self_distance_, self_distance_, self_margin_) < self_distance_)
          return true;
      }
    }
  }
  return false;
}

inline bool DiscreteChecker::near_body(int index, const Body& other, const Rigid<Float8>& poses,
                                       const Vec3<Float8>& centres, float distance, unsigned lanes) const {
  const Body& body = sweep_->body(index);
  const Vec3<Float8> toward = centres - centres_[index];
  for (lanes &= lanes_within(toward, splat(body.radius + other.radius + distance)); lanes != 0; lanes &= lanes - 1) {
    const int lane = std::countr_zero(lanes);
    const PlacedBody ours{&body, &frames_[arm_->frame_of(index)], lane};
    if (least_gap(ours, {&other, &poses, lane}, lane_of(toward, lane), distance) < distance) return true;
  }
  return false;
}

}  // namespace duomind
