#include "motion/discrete_checker.hpp"

#include <bit>

namespace duomind {
namespace {

/// No body moves further than this [m] from one posture to the next. The bound is loose: most move far less.
constexpr double kSpacing = 0.18;
constexpr int kUsualPairs = 32;

}  // namespace

DiscreteChecker::DiscreteChecker(const Surroundings& surroundings, int arm, const SweptArm& mover, ZoneMask barred)
    : sweep_(mover.claim.sweep), arm_(&sweep_->arm()), clouds_(surroundings.clouds) {
  const Scene& scene = *surroundings.scene;
  const float obstacle_margin = scene.obstacle_margin + surroundings.pad;
  obstacle_distance_ = obstacle_margin + arm_->tracking().at_rest;
  levers_.setZero();
  for (int lever = 0; lever < kConfigSize; ++lever) {
    levers_[arm_->entry_of(lever)] += greatest(max(sweep_->levers()[lever].lanes[0], sweep_->levers()[lever].lanes[1]));
  }
  for_each_body(sweep_->bodies(), [&](int index) { reaches_[index] = sweep_->reach(index); });
  solids_.reserve(surroundings.obstacles.size() / kLanes + 1);
  pairs_.reserve(kUsualPairs);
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
  add_own_links(scene.self_margin() + surroundings.pad, scene.self_margin());
}

void DiscreteChecker::add_solid(const Solid& solid, BodyMask bodies, float margin) {
  const float distance = margin + arm_->tracking().at_rest;
  const Rigid<float>& frame = solid.frame();
  const Vec3<float> shoulder = frame.unapply(arm_->chain().offsets<float>()[0].origin);
  const float gap = solid.distance(in_all_lanes(shoulder)).value[0] - distance;
  bodies &= sweep_->bodies();
  for_each_body(bodies, [&](int index) { bodies ^= static_cast<unsigned>(gap > reaches_[index]) << index; });
  if (bodies == 0) return;
  near_solids_ |= bodies;
  const int lane = solid_count_++ % kLanes;
  SolidBlock& block = lane == 0 ? solids_.emplace_back() : solids_.back();
  set_lane(block.X_solid_world.x, lane, frame.unrotate(kIdentity.x));
  set_lane(block.X_solid_world.y, lane, frame.unrotate(kIdentity.y));
  set_lane(block.X_solid_world.z, lane, frame.unrotate(kIdentity.z));
  set_lane(block.X_solid_world.origin, lane, frame.unapply(kIdentity.origin));
  set_lane(block.half, lane, to_floats(solid.half_extents()));
  block.distance[lane] = distance;
  block.solids[lane] = &solid;
  for_each_body(bodies, [&](int index) { block.kept_off[index] |= 1U << lane; });
}

void DiscreteChecker::add_arm(const SweptArm& mover, const SweptArm& other, float margin) {
  const Sweep& theirs = *other.claim.sweep;
  const BodyPairs exempt = contact_pairs(mover, other);
  const float distance = margin + arm_->tracking().at_rest + theirs.arm().tracking().at_rest;
  for_each_body(theirs.bodies(), [&](int index) {
    const Body& body = theirs.body(index);
    const MovingBody still = theirs.still(index, other.claim.steps.to);
    const Vec3<float> centre = still.start.apply(body.centre);
    const float gap = length(centre - arm_->chain().offsets<float>()[0].origin) - body.radius - distance;
    for_each_body(sweep_->bodies() & kMovingBodies, [&](int ours) {
      if ((exempt[ours] >> index & 1U) != 0 || gap >= reaches_[ours]) return;
      pairs_.push_back({ours, -1, sweep_->body(ours).radius + body.radius + distance, centre, still.start, nullptr,
                        NearBody(body, still.widths, distance, {})});
    });
  });
}

void DiscreteChecker::add_own_links(float margin, float waived) {
  const float distance = margin + arm_->tracking().at_rest;
  for_each_body(sweep_->bodies(), [&](int link) {
    const NearBody near(sweep_->body(link), std::nullopt, distance, {&arm_->link_rules(), waived});
    for_each_body(arm_->self_pairs()[link] & sweep_->bodies(), [&](int index) {
      const float reach = sweep_->body(index).radius + near.body().radius + distance;
      pairs_.push_back({index, link, reach, {}, {}, arm_->gap_table(link, index), near});
    });
  });
}

void DiscreteChecker::set_exact_region(const Config& one_end, const Config& other_end, double radius) {
  ends_ = {one_end.cast<float>(), other_end.cast<float>()};
  exact_radius_ = static_cast<float>(radius);
}

bool DiscreteChecker::passes_between(const Config& from, const Config& to, LineContact* contact, double density) {
  JointMotion::Values end = to.cast<float>();
  const JointMotion::Values back = (from - to).cast<float>();
  // The squared distance to an end of the exact region is a quadratic in the share of the way back.
  const std::array squares{(end - ends_[0]).square().sum(), (end - ends_[1]).square().sum()};
  const std::array slopes{2 * (back * (end - ends_[0])).sum(), 2 * (back * (end - ends_[1])).sum()};
  const float squared_length = back.square().sum();
  for (int joint = 0; joint < arm_->joint_count(); ++joint) {
    if (arm_->chain().continuous(joint))
      end[joint] = static_cast<float>(arm_->chain().nearest_turn(joint, to[joint], 0));
  }
  seeks_first_ = contact != nullptr;
  const auto rounds = 1 + static_cast<unsigned>(((to - from).abs() * levers_).sum() * density / (kSpacing * kLanes));
  // Each round spans the whole line, and the second falls midway between the postures of the first.
  for (unsigned round = 0; round < rounds; ++round) {
    const unsigned offset = round / 2 + round % 2 * ((rounds + 1) / 2);
    const Float8 shares = (Float8{7, 6, 5, 4, 3, 2, 1, 0} + static_cast<float>(offset) / rounds) / kLanes;
    ConfigLanes configs;
    for (int entry = 0; entry < kConfigSize; ++entry) configs[entry] = end[entry] + shares * back[entry];
    const Float8 from_ends = min(squares[0] + shares * slopes[0], squares[1] + shares * slopes[1]);
    exact_ = lane_bits(from_ends + shares * shares * squared_length < exact_radius_ * exact_radius_);
    if (passes(configs)) continue;
    if (contact != nullptr) {
      *contact = contact_of(hit_);
      contact->share = 1 - shares[hit_.lane];
    }
    return false;
  }
  return true;
}

bool DiscreteChecker::passes(const ConfigLanes& configs) {
  ++batches_;
  arm_->place(configs, frames_);
  widths_ = configs[kWidth];
  for_each_body(sweep_->bodies(),
                [&](int index) { centres_[index] = frames_[arm_->frame_of(index)].apply(sweep_->body(index).centre); });
  open_ = kAllLanes;
  check_solids();
  if (open_ != 0) check_pairs(configs);
  if (!clouds_.empty()) for_each_body(sweep_->bodies() & kMovingBodies, [&](int index) { check_clouds(index); });
  return open_ == kAllLanes;
}

void DiscreteChecker::check_solids() {
  // Each stage sifts without branching, as the outcomes cannot be predicted. In the first, one sphere around a body in
  // all eight postures meets eight solids at a time.
  std::array<Vec3<float>, kBodyCount> middles;
  std::array<float, kBodyCount> radii;
  for_each_body(near_solids_, [&](int index) {
    const Vec3<Float8>& centres = centres_[index];
    middles[index] = scaled(lane_of(centres, kLanes / 2 - 1) + lane_of(centres, kLanes / 2), 0.5F);
    const Vec3<Float8> apart = centres - in_all_lanes(middles[index]);
    radii[index] = sweep_->body(index).radius + std::sqrt(greatest(dot(apart, apart)));
  });
  for (const SolidBlock& block : solids_) {
    std::array<std::uint64_t, 2> near{};  // Eight bits a body.
    for_each_body(near_solids_, [&](int index) {
      const Vec3<Float8> at = block.X_solid_world.apply(middles[index]);
      const Vec3<Float8> outside{max(abs(at.x) - block.half.x, Float8{}), max(abs(at.y) - block.half.y, Float8{}),
                                 max(abs(at.z) - block.half.z, Float8{})};
      const std::uint64_t solids = lanes_within(outside, block.distance + radii[index]) & block.kept_off[index];
      near[index / kLanes] |= solids << (index % kLanes * kLanes);
    });
    std::array<std::uint8_t, kBodyCount * kLanes> candidates;
    int count = 0;
    for (const int half : {0, 1}) {
      for (std::uint64_t rest = near[half]; rest != 0; rest &= rest - 1) {
        const int candidate = half * kLanes * kLanes + std::countr_zero(rest), index = candidate / kLanes;
        const Solid& solid = *block.solids[candidate % kLanes];
        const Float8 reach = splat(sweep_->body(index).radius + block.distance[candidate % kLanes]);
        candidates[count] = static_cast<std::uint8_t>(candidate);
        count += static_cast<int>((solid.lanes_within(solid.frame().unapply(centres_[index]), reach) & open_) != 0);
      }
    }
    // From the hand inward, which is the order in which they are likely to meet something.
    while (count-- > 0) {
      const int index = candidates[count] / kLanes, which = candidates[count] % kLanes;
      const Solid& solid = *block.solids[which];
      // The box around a hull may be far larger than it is.
      const unsigned exact = solid.kind() == SolidKind::kHull ? kAllLanes : exact_;
      const float distance = block.distance[which];
      record({first_near(posed(index), solid, distance, open_, exact), index, distance, &solid, nullptr});
      if (open_ == 0) return;
    }
  }
}

void DiscreteChecker::check_clouds(int index) {
  for (const auto& cloud : clouds_) {
    const float distance = obstacle_distance_ + cloud->padding();
    const Float8 reach = splat(sweep_->body(index).radius + distance);
    const auto near = [&](const AlignedBox& box, bool is_leaf) {
      const Solid solid = box.solid();
      if ((solid.lanes_within(solid.frame().unapply(centres_[index]), reach) & open_) == 0) return false;
      const int lane = first_near(posed(index), solid, distance, open_, is_leaf ? exact_ : 0);
      if (lane == kLanes || !is_leaf) return lane != kLanes;
      record({lane, index, distance, &hit_voxels_.emplace(solid), nullptr});
      return open_ == 0;
    };
    if (open_ == 0 || cloud->find_leaf(near) != nullptr) return;
  }
}

void DiscreteChecker::check_pairs(const ConfigLanes& configs) {
  for (Pair& pair : pairs_) {
    const Vec3<Float8> centres = pair.link < 0 ? in_all_lanes(pair.centre) : centres_[pair.link];
    unsigned lanes = lanes_within(centres - centres_[pair.body], splat(pair.reach)) & open_;
    const float distance = pair.other.distance();
    if (lanes != 0 && pair.table != nullptr) lanes &= lane_bits(pair.table->at(configs[pair.link]) < distance);
    if (lanes == 0) continue;
    const PosedBody ours = posed(pair.body);
    const Rigid<Float8> X_other_body =
        pair.link < 0 ? relative(pair.pose, ours.poses) : relative(frames_[pair.link], ours.poses);
    record({pair.other.first_near({ours.body, X_other_body, widths_}, lanes), pair.body, distance, nullptr, &pair});
  }
}

void DiscreteChecker::record(const Hit& hit) {
  if (hit.lane == kLanes) return;
  hit_ = hit;
  // The way out is plain only where the line enters a thing. Further on, it may lead out of the far side.
  open_ = seeks_first_ ? (1U << hit.lane) - 1 : 0;
}

LineContact DiscreteChecker::contact_of(const Hit& hit) const {
  const int own_link = hit.solid != nullptr ? -1 : hit.pair->link;
  Rigid<float> X_world_other = hit.solid != nullptr ? hit.solid->frame() : hit.pair->pose;
  if (own_link >= 0) X_world_other = lane_of(frames_[own_link], hit.lane);
  const PosedBody ours = posed(hit.body);
  const Rigid<float> X_other_body = relative(X_world_other, lane_of(ours.poses, hit.lane));
  const SphereContact deepest = hit.solid != nullptr ? deepest_sphere(ours.body, X_other_body, *hit.solid)
                                                     : deepest_sphere(ours.body, X_other_body, hit.pair->other.body());
  const Vec3<float> point = X_world_other.apply(deepest.centre), normal = X_world_other.rotate(deepest.normal);

  LineContact contact{.depth = std::max(hit.distance - deepest.gap, 0.0F)};
  const Chain& chain = arm_->chain();
  for (int link = std::max(own_link, 0); link < std::min(hit.body, arm_->link_count()); ++link) {
    const Vec3<float> axis = lane_of(frames_[link + 1].z, hit.lane);
    const Vec3<float> lever = point - lane_of(frames_[link + 1].origin, hit.lane);
    const Vec3<float> velocity = chain.link_joint(link).prismatic ? axis : cross(axis, lever);
    contact.gradient[chain.coupling(link).joint] += chain.coupling(link).multiplier * dot(normal, velocity);
  }
  return contact;
}

}  // namespace duomind
