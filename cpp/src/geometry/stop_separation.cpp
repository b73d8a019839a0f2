// Branch and bound: a region of joint space that cannot be proved clear is halved, until its centre is too near.
#include "geometry/stop_separation.hpp"

#include "geometry/distance_rule.hpp"
#include "geometry/piece_search.hpp"
#include "geometry/region_spread.hpp"

namespace duomind {
namespace {

/// A region whose remainder is above this [m] is halved before its spheres are looked at one by one.
constexpr float kMaxRemainder = 0.08F;
/// One in which a body moves less than this [m] is not halved again.
constexpr float kLeastReach = 1e-4F;
/// For one proof. It bounds the time of a tick.
constexpr int kMaxHalvings = 400;
/// How much nearer than now [m] a stop may take a pair that is too near already. However gently an arm backs away, one
/// of its joints alone may lead closer.
constexpr float kBackingRoom = 5e-4F;

enum class Verdict : std::uint8_t { kClear, kDoubtful, kTooNear };

template <class GapNow>
float needed_gap(const Rule& rule, bool from_now, GapNow&& gap_now) {
  return from_now ? rule.given(gap_now() - kBackingRoom) : rule.full();
}

int outermost(BodyMask bodies) { return std::bit_width(bodies) - 1; }

SphereBlock in_all_lanes(const SphereBlock& spheres, int lane) {
  return {duomind::in_all_lanes(lane_of(spheres.centre, lane)), splat(spheres.radius[lane])};
}

/// A body in a region.
struct SpreadBody {
  SpreadBody(const Sweep& sweep, const BodySpreads& spreads, int index)
      : spread(spreads.of(index)),
        around(in_all_lanes(spread.region->around[index / kLanes], index % kLanes)),
        body(sweep.body(index)),
        pose(spread.region->frames[sweep.arm().frame_of(index)]) {}

  [[nodiscard]] SphereBlock block(int index) const {
    return {pose.apply(body.blocks[index].centre), body.blocks[index].radius};
  }

  /// At the region's centre, with the pieces of all its widths.
  [[nodiscard]] MovingBody at_centre() const {
    const JointRegion& joints = spread.region->joints;
    const float width = static_cast<float>(joints.centre[kWidth]), extent = joints.extent()[kWidth];
    return {&body, pose, pose, 0, 0, {width - extent, width + extent}};
  }

  Spread spread;
  SphereBlock around;
  const Body& body;
  const Rigid<float>& pose;
};

/// One bit for each sphere that may come too near.
unsigned lanes_near(const SphereBlock& spheres, const Spread& spread, const Solid& solid, Float8 needed) {
  const Solid::Distance distance = solid.distance(solid.frame().unapply(spheres.centre));
  const Float8 spare = distance.value - spheres.radius - needed;
  if (lane_bits(spare < spread.reach) == 0) return 0;
  return lane_bits(spare < spread.along(spheres.centre, solid.frame().rotate(distance.normal)));
}

unsigned lanes_near(const SphereBlock& a, const Spread& spread_a, const SphereBlock& b, const Spread& spread_b,
                    Float8 needed) {
  const Vec3<Float8> apart = a.centre - b.centre;
  const Float8 distance = sqrt(dot(apart, apart));
  const Float8 spare = distance - a.radius - b.radius - needed;
  if (lane_bits(spare < spread_a.reach + spread_b.reach) == 0) return 0;
  const Vec3<Float8> normal = scaled(apart, 1.0F / max(distance, splat(1e-9F)));
  return lane_bits(spare < spread_a.along(a.centre, normal) + spread_b.along(b.centre, normal));
}

bool spheres_near(const SpreadBody& a, const SpreadBody& b, float needed) {
  std::array<SphereBlock, Body::kMaxBlocks> near_a;
  int near_count = 0;
  for (int block = 0; block < b.body.block_count; ++block) {
    near_a[near_count] = b.block(block);
    if (lanes_near(a.around, a.spread, near_a[near_count], b.spread, splat(needed)) != 0) ++near_count;
  }
  for (int block = 0; block < a.body.block_count && near_count > 0; ++block) {
    const SphereBlock spheres = a.block(block);
    for (unsigned lanes = lanes_near(spheres, a.spread, b.around, b.spread, splat(needed)); lanes != 0;
         lanes &= lanes - 1) {
      const SphereBlock sphere = in_all_lanes(spheres, std::countr_zero(lanes));
      for (const SphereBlock& others : std::span(near_a).first(near_count)) {
        if (lanes_near(sphere, a.spread, others, b.spread, splat(needed)) != 0) return true;
      }
    }
  }
  return false;
}

/// How much further back along the unit `direction` the shape may get than it is at the region's centre.
double setback(const PlacedConvex& placed, const Spread* spread, const Vec3<double>& direction) {
  if (spread == nullptr || spread->reach[0] == 0) return 0;
  // The reach holds for the body's own points, but not for the corners of a box around some of them.
  Spread unlimited = *spread;
  unlimited.reach = splat(kInfinity);
  const Rigid<float> pose = cast<float>(placed.pose);
  const Vec3<Float8> directions = duomind::in_all_lanes(cast<float>(direction));
  // A cylinder's hindmost point is none of its box's corners, but moves no further than they do.
  const Vec3<float> local =
      placed.shape.kind == Convex::Kind::kCylinder ? Vec3<float>{} : pose.unrotate(cast<float>(direction));
  Float8 at_centre = splat(kInfinity), anywhere = at_centre;
  for (const Vec3<Float8>& points : placed.shape.points) {
    const Float8 place = dot(points, local);
    at_centre = min(at_centre, place);
    anywhere = min(anywhere, place - unlimited.along(pose.apply(points), directions));
  }
  return std::min(least(at_centre) - least(anywhere), spread->reach[0]);
}

/// By the plane that lies between each two pieces at the region's centre. Without a spread, `b` stands still.
template <class Now>
Verdict judge_pieces(const SpreadBody& a, const MovingPieces& b, const Spread* spread_b, const Rule& rule, float needed,
                     const GapOptions& options, Now&& pair_now) {
  const double reach = a.spread.reach[0] + (spread_b != nullptr ? spread_b->reach[0] : 0);
  bool too_near = false;
  const auto apart = [&](const MovingConvex& ours, const MovingConvex& theirs, double gap, Vec3<double>& normal) {
    const Proximity found = proximity(ours.start, theirs.start, gap + reach, gap);
    normal = found.normal;
    too_near = found.distance < gap && !is_bound(ours, theirs);
    if (found.distance < gap || found.distance >= gap + reach) return found.distance >= gap;
    return found.distance - setback(ours.start, &a.spread, normal) -
               setback(theirs.start, spread_b, scaled(normal, -1.0)) >=
           gap;
  };
  const auto keeps = [&](const MovingPieces& ours, const MovingPieces& theirs, float gap) {
    return all_apart(ours, theirs, gap, gap + reach, options, apart);
  };
  if (keeps_by_piece(a.at_centre(), b, needed, rule, kBackingRoom, options, pair_now, keeps)) return Verdict::kClear;
  // A mesh that touches may still pass by its hull's depth, and a smaller region has the pieces of fewer widths.
  const bool settled = needed > 0 && !a.body.changes_with_width();
  return too_near && (settled || reach < kBackingRoom) ? Verdict::kTooNear : Verdict::kDoubtful;
}

/// The two halves of a region, cut across whatever moves the body most as seen from the link `first_joint`.
[[gnu::noinline]] void halve(const Sweep& sweep, const PlacedRegion& region, int first_joint, int body,
                             std::array<PlacedRegion, 2>& halves) {
  const JointRegion& whole = region.joints;
  float along_line = 0, widest = 0;
  int widest_entry = kWidth;
  for (int index = first_joint; index < kConfigSize; ++index) {
    const float lever = sweep.levers()[index][body];
    const int entry = sweep.arm().entry_of(index);
    along_line += lever * std::abs(whole.along[entry]);
    if (lever * whole.half[entry] <= widest) continue;
    widest = lever * whole.half[entry];
    widest_entry = entry;
  }
  JointRegion part = whole;
  Config shift = Config::Zero();
  if (along_line > widest) {
    part.along /= 2;
    shift = part.along.cast<double>();
  } else {
    shift[widest_entry] = part.half[widest_entry] /= 2;
  }
  const std::array<Config, 2> centres{whole.centre + shift, whole.centre - shift};
  ArmFrames<Float8> frames;
  sweep.arm().place(centres, frames);
  for (int side = 0; side < 2; ++side) {
    halves[side].speeds = region.speeds;
    halves[side].joints = part;
    halves[side].joints.centre = centres[side];
    halves[side].place(sweep.arm(), sweep.body(kLoad), frames, side);
  }
}

Vec3<float> centre_of(const PlacedRegion& region, int body) {
  return lane_of(region.around[body / kLanes].centre, body % kLanes);
}

float squared_distance(const Vec3<float>& a, const Vec3<float>& b) { return dot(a - b, a - b); }

/// Halves regions, for as long as the proof's budget lasts.
class Halver {
 public:
  /// Searches the half with the lesser `distance` first, since a refusal is likelier there.
  template <class Distance, class Search>
  bool any_half(const Sweep& sweep, const BodySpreads& spreads, int body, Distance&& distance, Search&& search) {
    if (spreads.reach(body) < kLeastReach || ++halvings_ > kMaxHalvings) return true;
    std::array<PlacedRegion, 2> halves;
    halve(sweep, *spreads.halves[0].region, spreads.halves[0].first_joint, body, halves);
    const int nearer = distance(halves[0]) <= distance(halves[1]) ? 0 : 1;
    return search(halves[nearer]) || search(halves[1 - nearer]);
  }

 private:
  int halvings_ = 0;
};

/// Drops the bodies that `judge` clears, and leaves the last one looked at in `suspect`. True if one is too near.
template <class Judge>
bool any_too_near(BodyMask& bodies, int& suspect, Judge&& judge) {
  // Once one is in doubt the region is halved anyway, and the rest are judged in its halves.
  while (bodies != 0) {
    suspect = outermost(bodies);
    if (const Verdict verdict = judge(suspect); verdict != Verdict::kClear) return verdict == Verdict::kTooNear;
    bodies &= ~(1U << suspect);
  }
  return false;
}

BodyMask checked_bodies(const Stretch& mover, const BodySpreads& spreads) {
  return mover.sweep->bodies() & (mover.now == Stretch::kNever ? kAllBodies : spreads.moving());
}

struct SolidStopCheck {
  const Stretch& mover;
  const Solid& solid;
  float margin;
  GapsNow gaps_now;
  Halver halver{};
  int suspect = 0;

  Verdict judge_body(const BodySpreads& spreads, int index) {
    const Sweep& sweep = *mover.sweep;
    const SpreadBody body(sweep, spreads, index);
    const Rule rule{margin, body.spread.allowance[0], sweep.arm().tracking().at_rest};
    unsigned near = 0;
    for (int block = 0; block < body.body.block_count; ++block)
      near |= lanes_near(body.block(block), body.spread, solid, splat(rule.full()));
    if (near == 0) return Verdict::kClear;
    const float enough = rule.full() + kBackingRoom;
    const bool from_now = mover.now != Stretch::kNever;
    const GapOptions options{.insides = !from_now};
    const auto pair_now = [&] { return PairNow{sweep.still(index, mover.now), solid}; };
    const float needed = needed_gap(rule, from_now, [&] {
      return gaps_now.get(index, 0, enough, [&] { return pair_now().gap(enough, options); });
    });
    return judge_pieces(body, solid, nullptr, rule, needed, options, pair_now);
  }

  bool meets(const PlacedRegion& region, BodyMask bodies) {
    const BodySpreads spreads(*mover.sweep, region);
    bodies = sifted(bodies & checked_bodies(mover, spreads), [&](int half) {
      const Spread& spread = spreads.halves[half];
      return lanes_near(region.around[half], spread, solid, spread.allowance + margin);
    });
    if (any_too_near(bodies, suspect, [&](int body) { return judge_body(spreads, body); })) return true;
    const auto distance = [&](const PlacedRegion& half) {
      return solid.distance(duomind::in_all_lanes(solid.frame().unapply(centre_of(half, suspect)))).value[0];
    };
    return bodies != 0 && halver.any_half(*mover.sweep, spreads, suspect, distance,
                                          [&](const PlacedRegion& half) { return meets(half, bodies); });
  }
};

struct ArmStopCheck {
  const Stretch& mover;
  const Stretch& other;
  float margin;
  GapsNow gaps_now;
  Halver halver{};
  int suspect = 0;

  Verdict judge_pair(const SpreadBody& a, int body, const SpreadBody& b, int other_body) {
    if (a.spread.remainder[0] + b.spread.remainder[0] > kMaxRemainder) return Verdict::kDoubtful;
    const Sweep &ours = *mover.sweep, &theirs = *other.sweep;
    const Rule rule{margin, a.spread.allowance[0] + b.spread.allowance[0],
                    ours.arm().tracking().at_rest + theirs.arm().tracking().at_rest};
    if (!spheres_near(a, b, rule.full())) return Verdict::kClear;
    const float enough = rule.full() + kBackingRoom;
    const bool from_now = mover.now != Stretch::kNever && other.now != Stretch::kNever;
    const GapOptions options{.insides = !from_now};
    const auto pair_now = [&] { return PairNow{ours.still(body, mover.now), theirs.still(other_body, other.now)}; };
    const float needed = needed_gap(rule, from_now, [&] {
      return gaps_now.get(body, other_body, enough, [&] { return pair_now().gap(enough, options); });
    });
    return judge_pieces(a, b.at_centre(), &b.spread, rule, needed, options, pair_now);
  }

  bool meets(const BodySpreads& ours, const BodySpreads& theirs, BodyPairs pairs) {
    const PlacedRegion &our_region = *ours.halves[0].region, &their_region = *theirs.halves[0].region;
    int other_body = 0;
    BodyMask bodies = checked_bodies(mover, ours);
    const auto judge_body = [&](int body) {
      BodyMask others = pairs[body];
      if (others == 0) return Verdict::kClear;
      const SpreadBody a(*mover.sweep, ours, body);
      others = sifted(others, [&](int half) {
        const Spread& spread = theirs.halves[half];
        const Float8 needed = a.spread.allowance + spread.allowance + margin;
        return lanes_near(a.around, a.spread, their_region.around[half], spread, needed);
      });
      const bool too_near = any_too_near(others, other_body, [&](int index) {
        return judge_pair(a, body, SpreadBody(*other.sweep, theirs, index), index);
      });
      pairs[body] = others;
      return others == 0 ? Verdict::kClear : too_near ? Verdict::kTooNear : Verdict::kDoubtful;
    };
    if (any_too_near(bodies, suspect, judge_body)) return true;
    if (bodies == 0) return false;

    if (ours.reach(suspect) >= theirs.reach(other_body)) {
      return halver.any_half(
          *mover.sweep, ours, suspect,
          [&](const PlacedRegion& half) {
            return squared_distance(centre_of(half, suspect), centre_of(their_region, other_body));
          },
          [&](const PlacedRegion& half) { return meets({*mover.sweep, half}, theirs, pairs); });
    }
    return halver.any_half(
        *other.sweep, theirs, other_body,
        [&](const PlacedRegion& half) {
          return squared_distance(centre_of(our_region, suspect), centre_of(half, other_body));
        },
        [&](const PlacedRegion& half) { return meets(ours, {*other.sweep, half}, pairs); });
  }
};

/// The link stands still, and only the joints between it and each body matter.
struct SelfStopCheck {
  const Stretch& mover;
  float margin, waived;
  GapsNow gaps_now;
  Halver halver{};
  int suspect = 0;

  Verdict judge_pair(const SpreadBody& near, int link, const SpreadBody& far, int body) {
    const Sweep& sweep = *mover.sweep;
    const ArmModel& arm = sweep.arm();
    const Rule rule{margin, far.spread.allowance[0], arm.tracking().at_rest};
    if (const GapTable* table = arm.gap_table(link, body)) {
      const JointRegion& joints = far.spread.region->joints;
      const float centre = static_cast<float>(joints.centre[link]), extent = joints.extent()[link];
      if (table->between(centre - extent, centre + extent) >= rule.full()) return Verdict::kClear;
    }
    if (far.spread.remainder[0] > kMaxRemainder) return Verdict::kDoubtful;
    if (!spheres_near(far, near, rule.full())) return Verdict::kClear;
    const float enough = rule.full() + kBackingRoom;
    const bool from_now = mover.now != Stretch::kNever;
    const GapOptions options{.rules = &arm.link_rules(), .waived = waived, .insides = !from_now};
    const auto pair_now = [&] { return own_pair_now(mover, link, body); };
    const float needed = needed_gap(rule, from_now, [&] {
      return gaps_now.get(link, body, enough, [&] { return pair_now().gap(enough, options); });
    });
    return judge_pieces(far, near.at_centre(), nullptr, rule, needed, options, pair_now);
  }

  bool meets(const PlacedRegion& region, int link, BodyMask bodies) {
    const Sweep& sweep = *mover.sweep;
    const BodySpreads spreads(sweep, region, link);
    const SpreadBody near(sweep, spreads, link);
    bodies = sifted(bodies & checked_bodies(mover, spreads), [&](int half) {
      const Spread& spread = spreads.halves[half];
      return lanes_near(near.around, near.spread, region.around[half], spread, spread.allowance + margin);
    });
    const auto judge_body = [&](int body) { return judge_pair(near, link, SpreadBody(sweep, spreads, body), body); };
    if (any_too_near(bodies, suspect, judge_body)) return true;
    return bodies != 0 && halver.any_half(
                              sweep, spreads, suspect,
                              [&](const PlacedRegion& half) {
                                return squared_distance(centre_of(half, link), centre_of(half, suspect));
                              },
                              [&](const PlacedRegion& half) { return meets(half, link, bodies); });
  }
};

}  // namespace

std::optional<int> stop_near_solid(const Stretch& mover, BodyMask bodies, const Solid& solid, float margin) {
  SolidStopCheck check{mover, solid, margin, {}};
  const bool meets = mover.sweep->any_stop(mover.steps, [&](const Stop& stop) {
    return stop.region.joints.moves_joints() && stop.bounds.within(margin, solid.bounds()) &&
           check.meets(stop.region, bodies);
  });
  return meets ? std::optional(check.suspect) : std::nullopt;
}

std::optional<int> stop_near_arm(const Stretch& mover, const Stretch& other, float margin, const BodyPairs& pairs) {
  ArmStopCheck check{mover, other, margin, {}};
  const bool meets = mover.sweep->any_stop(mover.steps, [&](const Stop& ours) {
    return other.sweep->any_stop(other.steps, [&](const Stop& theirs) {
      return (ours.region.joints.moves_joints() || theirs.region.joints.moves_joints()) &&
             ours.bounds.within(margin, theirs.bounds) &&
             check.meets({*mover.sweep, ours.region}, {*other.sweep, theirs.region}, pairs);
    });
  });
  return meets ? std::optional(check.suspect) : std::nullopt;
}

std::optional<int> stop_near_itself(const Stretch& mover, float margin, float waived, const BodyPairs& pairs) {
  SelfStopCheck check{mover, margin, waived, {}};
  const bool meets = mover.sweep->any_stop(mover.steps, [&](const Stop& stop) {
    for (int link = 0; link < kBodyCount && stop.region.joints.moves_joints(); ++link) {
      if (pairs[link] != 0 && !mover.sweep->body(link).empty() && check.meets(stop.region, link, pairs[link]))
        return true;
    }
    return false;
  });
  return meets ? std::optional(check.suspect) : std::nullopt;
}

}  // namespace duomind
