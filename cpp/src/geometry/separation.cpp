#include "duomind/geometry/separation.hpp"

#include <bit>

#include "geometry/distance_rule.hpp"
#include "geometry/stop_separation.hpp"

namespace duomind {
namespace {

/// A slice that is looser than this [m] is halved before its spheres are looked at one by one.
constexpr float kMaxLooseness = 0.03F;
/// For one that is looser than this, tangent planes are not worth finding.
constexpr float kRoughLooseness = 0.1F;
/// A body that may be further off its chord than this [m] is not tested exactly. Halving its way mostly lets the
/// spheres decide, at a fraction of the cost.
constexpr float kMaxExactLooseness = 0.004F;

/// Those of the slice's `bodies` whose enclosing spheres may come within `margin` and both allowances of `body`'s.
BodyMask bodies_near(const Slice& slice, BodyMask bodies, const Slice& of_body, unsigned body, float margin) {
  const SphereBlock& swept = of_body.swept[body / kLanes];
  const Vec3<Float8> centre = in_all_lanes(lane_of(swept.centre, body % kLanes));
  bodies = sifted(bodies, [&](int half) {
    const SphereBlock& ours = slice.swept[half];
    return lanes_within(ours.centre - centre, ours.radius + swept.radius[body % kLanes] + margin);
  });
  return sifted(bodies, [&](int half) {
    const Float8 gap = least_gap(of_body.bodies[body / kLanes].one(body % kLanes), slice.bodies[half]);
    return lane_bits(gap < slice.allowances[half] + of_body.allowance(body) + margin);
  });
}

BodyMask bodies_near(const Slice& slice, BodyMask bodies, const Solid& solid, float margin) {
  bodies = sifted(bodies, [&](int half) {
    return solid.lanes_within(solid.frame().unapply(slice.swept[half].centre), slice.swept[half].radius + margin);
  });
  if (slice.looseness > kRoughLooseness) return bodies;
  return sifted(bodies, [&](int half) {
    const Float8 needed = slice.allowances[half] + margin;
    return lane_bits(least_gap(slice.bodies[half], solid, needed) < needed);
  });
}

BodyMask checked_bodies(const Stretch& mover, const Slice& slice) {
  return mover.now == Stretch::kNever ? mover.sweep->bodies() : slice.moving;
}

bool is_loose(const MovingBody& moving, StepRange steps) {
  return !steps.single() && moving.drift + moving.bow / 4 > kMaxExactLooseness;
}

/// By the spheres, or else by the exact pieces.
bool keeps(const MovingBody& moving, const Solid& solid, float needed, const GapOptions& options) {
  return least_gap(moving, solid, needed) >= needed || keeps_gap(moving, solid, needed, options);
}
bool keeps(const MovingBody& a, const MovingBody& b, float needed, const GapOptions& options) {
  return least_gap(a, b, needed, needed) >= needed || keeps_gap(a, b, needed, options);
}

/// For a pair that cannot be proved to keep the full distance.
template <class Other, class Now>
bool comes_no_nearer(const MovingBody& moving, const Other& other, const Rule& rule, float gap_now,
                     const GapOptions& options, Now&& pair_now) {
  const float needed = rule.given(gap_now);
  if (needed >= 0) return needed < rule.full() && keeps(moving, other, needed, options);
  return keeps_by_piece(
      moving, other, needed, rule, 0, options, pair_now,
      [&](const MovingPieces& a, const MovingPieces& b, float gap) { return keeps_gap(a, b, gap, options); });
}

struct SolidCheck {
  const Stretch& mover;
  const Solid& solid;
  float margin;
  GapsNow gaps_now;

  bool proves(int body, StepRange steps, const Slice& slice) {
    const Sweep& sweep = *mover.sweep;
    const Rule rule{margin, slice.allowance(body), sweep.arm().tracking().at_rest};
    const MovingBody moving = sweep.moving(body, steps);
    if (is_loose(moving, steps)) return least_gap(moving, solid, rule.full()) >= rule.full();
    const bool from_now = mover.now != Stretch::kNever;
    const GapOptions options{.thorough = steps.single(), .insides = !from_now};
    if (keeps(moving, solid, rule.full(), options)) return true;
    if (!from_now) return false;
    const auto pair_now = [&] { return PairNow{sweep.still(body, mover.now), solid}; };
    const float gap_now = gaps_now.get(body, 0, rule.full(), [&] { return pair_now().gap(rule.full(), options); });
    return comes_no_nearer(moving, solid, rule, gap_now, options, pair_now);
  }

  std::optional<int> search(StepRange steps, BodyMask bodies) {
    if (!steps.overlaps(mover.steps)) return std::nullopt;
    const Slice& slice = mover.sweep->slice(steps);
    if (!slice.bounds.within(margin, solid.bounds())) return std::nullopt;
    bodies = bodies_near(slice, bodies & checked_bodies(mover, slice), solid, margin);
    if (steps.single() || slice.looseness < kMaxLooseness) {
      for_each_body(bodies, [&](int body) { bodies &= ~(static_cast<unsigned>(proves(body, steps, slice)) << body); });
    }
    if (bodies == 0) return std::nullopt;
    if (steps.single()) return std::countr_zero(bodies);
    if (const auto body = search(steps.early(), bodies)) return body;
    return search(steps.late(), bodies);
  }
};

struct ArmCheck {
  const Stretch& mover;
  const Stretch& other;
  float margin;
  GapsNow gaps_now;

  bool proves(int body, StepRange steps, int other_body, StepRange other_steps) {
    const Sweep& ours = *mover.sweep;
    const Sweep& theirs = *other.sweep;
    const Rule rule{margin, ours.slice(steps).allowance(body) + theirs.slice(other_steps).allowance(other_body),
                    ours.arm().tracking().at_rest + theirs.arm().tracking().at_rest};
    const MovingBody a = ours.moving(body, steps), b = theirs.moving(other_body, other_steps);
    const bool from_now = mover.now != Stretch::kNever && other.now != Stretch::kNever;
    const GapOptions options{.thorough = steps.single() && other_steps.single(), .insides = !from_now};
    if (keeps(a, b, rule.full(), options)) return true;
    if (!from_now) return false;
    const auto pair_now = [&] { return PairNow{ours.still(body, mover.now), theirs.still(other_body, other.now)}; };
    const float gap_now =
        gaps_now.get(body, other_body, rule.full(), [&] { return pair_now().gap(rule.full(), options); });
    return comes_no_nearer(a, b, rule, gap_now, options, pair_now);
  }

  std::optional<int> search(StepRange steps, StepRange other_steps, BodyPairs pairs) {
    if (!steps.overlaps(mover.steps) || !other_steps.overlaps(other.steps)) return std::nullopt;
    const Slice& ours = mover.sweep->slice(steps);
    const Slice& theirs = other.sweep->slice(other_steps);
    if (!ours.bounds.within(margin, theirs.bounds)) return std::nullopt;

    const bool finest = steps.single() && other_steps.single();
    const bool tight = finest || ours.looseness + theirs.looseness < kMaxLooseness;
    const BodyMask checked = checked_bodies(mover, ours);
    for (int body = 0; body < kBodyCount; ++body) {
      if ((checked >> body & 1U) == 0) pairs[body] = 0;
      if (pairs[body] == 0) continue;
      pairs[body] = bodies_near(theirs, pairs[body], ours, body, margin);
      if (!tight) continue;
      for_each_body(pairs[body], [&](int other_body) {
        if (proves(body, steps, other_body, other_steps)) pairs[body] &= ~(1U << other_body);
      });
      if (finest && pairs[body] != 0) return body;
    }
    if (!first_body(pairs)) return std::nullopt;

    // Late parts first: a new proposal usually fails at its far end.
    if (other_steps.single() || (!steps.single() && ours.length > theirs.length)) {
      if (const auto body = search(steps.late(), other_steps, pairs)) return body;
      return search(steps.early(), other_steps, pairs);
    }
    if (const auto body = search(steps, other_steps.late(), pairs)) return body;
    return search(steps, other_steps.early(), pairs);
  }
};

/// Works in the frame of the link nearer the base, where only the joints between the two matter.
struct SelfCheck {
  const Stretch& mover;
  float margin, waived;
  GapsNow gaps_now;

  [[nodiscard]] Rigid<float> pose(int link, int body, int sample) const {
    return relative(mover.sweep->pose(link, sample), mover.sweep->pose(body, sample));
  }

  bool proves(int link, int body, StepRange steps, const Slice& slice) {
    const Sweep& sweep = *mover.sweep;
    const Sweep::Slack slack = sweep.slack(slice.joints, link, body / kLanes);
    const float drift = slack.drift[body % kLanes];
    const float bow = slack.bow[body % kLanes];
    if (mover.now != Stretch::kNever && drift + bow == 0) return true;

    const ArmModel& arm = sweep.arm();
    const Tracking& tracking = arm.tracking();
    const Rule rule{margin, tracking.at_rest + tracking.per_speed * slack.speed[body % kLanes], tracking.at_rest};
    if (const GapTable* table = arm.gap_table(link, body)) {
      const auto [low, high] = std::minmax(sweep.sample(steps.from)[link], sweep.sample(steps.to)[link]);
      const float off_line = slice.joints.drift[link];
      if (table->between(static_cast<float>(low) - off_line, static_cast<float>(high) + off_line) >= rule.full())
        return true;
    }
    if (!steps.single() && drift + bow / 4 > kMaxLooseness) return false;

    const bool from_now = mover.now != Stretch::kNever;
    const GapOptions options{
        .rules = &arm.link_rules(), .waived = waived, .thorough = steps.single(), .insides = !from_now};
    const MovingBody fixed{&sweep.body(link), kIdentity, kIdentity, 0, 0, slice.widths};
    const MovingBody moving{&sweep.body(body), pose(link, body, steps.from), pose(link, body, steps.to), drift, bow,
                            slice.widths};
    if (is_loose(moving, steps)) return least_gap(moving, fixed, rule.full(), rule.full()) >= rule.full();
    if (keeps(moving, fixed, rule.full(), options)) return true;
    if (!from_now) return false;
    const auto pair_now = [&] { return own_pair_now(mover, link, body); };
    const float gap_now = gaps_now.get(link, body, rule.full(), [&] { return pair_now().gap(rule.full(), options); });
    return comes_no_nearer(moving, fixed, rule, gap_now, options, pair_now);
  }

  std::optional<int> search(StepRange steps, BodyPairs pairs) {
    if (!steps.overlaps(mover.steps)) return std::nullopt;
    const Slice& slice = mover.sweep->slice(steps);
    for (int link = 0; link < kBodyCount; ++link) {
      if (pairs[link] == 0) continue;
      pairs[link] = bodies_near(slice, pairs[link], slice, link, margin);
      for_each_body(pairs[link], [&](int body) {
        if (proves(link, body, steps, slice)) pairs[link] &= ~(1U << body);
      });
    }
    const auto link = first_body(pairs);
    if (!link) return std::nullopt;
    if (steps.single()) return std::countr_zero(pairs[*link]);
    if (const auto body = search(steps.early(), pairs)) return body;
    return search(steps.late(), pairs);
  }
};

}  // namespace

std::optional<int> body_near_solid(const Stretch& mover, BodyMask bodies, const Solid& solid, float margin) {
  const auto body = SolidCheck{mover, solid, margin, {}}.search(mover.sweep->all(), bodies);
  return body || !mover.stops ? body : stop_near_solid(mover, bodies, solid, margin);
}

std::optional<int> body_near_arm(const Stretch& mover, const Stretch& other, float margin, const BodyPairs& exempt) {
  BodyPairs pairs;
  for (int body = 0; body < kBodyCount; ++body) pairs[body] = other.sweep->bodies() & ~exempt[body];
  // Bases never move, so however near they are, they cannot meet.
  pairs[0] &= kMovingBodies;
  const auto body = ArmCheck{mover, other, margin, {}}.search(mover.sweep->all(), other.sweep->all(), pairs);
  return body || !mover.stops || !other.stops ? body : stop_near_arm(mover, other, margin, pairs);
}

std::optional<int> body_near_itself(const Stretch& mover, float margin, float waived) {
  BodyPairs pairs = mover.sweep->arm().self_pairs();
  for (auto& others : pairs) others &= mover.sweep->bodies();
  const auto body = SelfCheck{mover, margin, waived, {}}.search(mover.sweep->all(), pairs);
  return body || !mover.stops ? body : stop_near_itself(mover, margin, waived, pairs);
}

}  // namespace duomind
