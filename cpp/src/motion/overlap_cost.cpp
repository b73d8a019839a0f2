#include "motion/overlap_cost.hpp"

#include <cstring>

namespace duomind {
namespace {

/// For an overlap of a metre at one sample, by its square: between arms at one time, between arms at times that are
/// the lead apart, and with an obstacle. The unit is a radian of a joint's travel.
constexpr float kArmWeight = 100, kLeadWeight = 30, kObstacleWeight = 500;
/// With each failed proof the root of the weight grows by this share, and the distance by this much [m], up to a limit.
constexpr float kWeightGrowth = 1.3F, kDistanceGrowth = 0.005F, kMostGrowth = 0.03F;
/// Room for the allowance that speed adds [m].
constexpr float kSpeedRoom = 0.003F;
/// A body smaller than this is one sphere [m].
constexpr float kSmallBody = 0.045F;
/// Links that are fewer joints apart lie too close for spheres to judge.
constexpr int kFoldingJoints = 4;

float sum_of(Float8 values) {
  float sum = 0;
  for (int lane = 0; lane < kLanes; ++lane) sum += values[lane];
  return sum;
}

constexpr float kLeastSquare = 1e-12F;

/// Straight motion of one point past another, half of it before the sample and half after.
class Passage {
 public:
  explicit Passage(const Vec3<Float8>& motion) : motion_(motion), inverse_(1 / (dot(motion, motion) + kLeastSquare)) {}

  [[nodiscard]] Vec3<Float8> nearest(const Vec3<Float8>& apart) const {
    return apart - scaled(motion_, min(max(dot(apart, motion_) * inverse_, splat(-0.5F)), splat(0.5F)));
  }

 private:
  Vec3<Float8> motion_;
  Float8 inverse_;
};

/// The shift between `-half` and `half` that takes the point about nearest to the solid: where the tangents of the
/// distance at the two ends meet. Without it, a search learns to jump through a thin plate between two samples.
Vec3<Float8> nearest_shift(const Solid& solid, const Vec3<Float8>& point, const Vec3<Float8>& half) {
  const Solid::Distance first = solid.distance(point - half), last = solid.distance(point + half);
  const Float8 falling = dot(first.normal, half), rising = dot(last.normal, half);
  const Float8 meeting = (first.value + falling - last.value + rising) / max(rising - falling, splat(kLeastSquare));
  const Float8 share = falling >= 0 ? splat(-1) : (rising <= 0 ? splat(1) : min(max(meeting, splat(-1)), splat(1)));
  return scaled(half, share);
}

/// A sphere for each block of the body's own, as large as those reach on average.
std::vector<std::pair<Vec3<float>, float>> rough_spheres(const Body& body, int most) {
  if (body.radius < kSmallBody) return {{body.centre, body.radius}};
  std::vector<std::pair<Vec3<float>, float>> spheres;
  // A body with more blocks than that has one sphere for each two.
  const int stride = (body.block_count + most - 1) / most;
  for (int first = 0; first < body.block_count; first += stride) {
    const auto blocks = std::span(body.blocks).subspan(first, std::min(stride, body.block_count - first));
    const float share = 1.0F / static_cast<float>(blocks.size() * kLanes);
    Vec3<float> centre{};
    for (const auto& [at, _] : blocks)
      centre = centre + scaled(Vec3<float>{sum_of(at.x), sum_of(at.y), sum_of(at.z)}, share);
    float radius = 0;
    for (const SphereBlock& block : blocks) {
      const Vec3<Float8> apart = block.centre - in_all_lanes(centre);
      radius += share * sum_of(sqrt(dot(apart, apart)) + block.radius);
    }
    spheres.emplace_back(centre, radius);
  }
  return spheres;
}

}  // namespace

/// Adds up the overlaps at eight times.
struct OverlapCost::Batch {
  /// `outward` is the direction in which the depth at `point` falls.
  template <bool kWithGradient>
  void add(Float8 depth, Float8 weight, const Vec3<Float8>& point, const Vec3<Float8>& outward, int part, int other) {
    depth = max(depth, Float8{});
    cost += weight * depth * depth;
    if constexpr (kWithGradient) {
      const Vec3<Float8> force = scaled(outward, -2 * weight * depth), moment = cross(point, force);
      wrenches[part] = {wrenches[part].force + force, wrenches[part].moment + moment};
      if (other >= 0) wrenches[other] = {wrenches[other].force - force, wrenches[other].moment - moment};
    }
  }

  /// Between one of our parts and any other, which is `shift` samples on. `own` is its index if it is ours too.
  template <bool kWithGradient>
  void add_parts(int part, const Part& theirs, const PlacedPart& there, int shift, Float8 distance, Float8 weight,
                 int own = -1) {
    const Part& ours = arm.parts[part];
    const PlacedPart& here = arm.tried.parts[part];
    const Vec3<Float8> centre = there.centre.at(first + shift);
    const Passage passage(motion - there.centre.motion(first + shift));
    const Float8 reach = distance + theirs.body->radius;
    if (lanes_within(passage.nearest(here.centre.at(first) - centre), reach + ours.body->radius) == 0) return;
    for (std::size_t one = 0; one < ours.spheres.size(); ++one) {
      const Vec3<Float8> point = here.spheres[one].at(first);
      if (lanes_within(passage.nearest(point - centre), reach + ours.spheres[one].second) == 0) continue;
      for (std::size_t other = 0; other < theirs.spheres.size(); ++other) {
        const Vec3<Float8> apart = passage.nearest(point - there.spheres[other].at(first + shift));
        const Float8 length = sqrt(dot(apart, apart) + kLeastSquare);
        add<kWithGradient>(distance + (ours.spheres[one].second + theirs.spheres[other].second) - length, weight, point,
                           kWithGradient ? scaled(apart, 1 / length) : apart, part, own);
      }
    }
  }

  /// Obstacles may leave little room, so these are the body's own spheres, which enclose it closely.
  template <bool kWithGradient>
  void add_solid(int part, const Rigid<Float8>& X_world_body, const Solid& solid, Float8 distance, Float8 weight) {
    const Body& body = *arm.parts[part].body;
    const Rigid<float>& frame = solid.frame();
    const Vec3<Float8> half = scaled(frame.unrotate(motion), 0.5F), quarter = scaled(half, 0.5F);
    const Float8 slack = distance + sqrt(dot(quarter, quarter));
    const auto passes_near = [&](const Vec3<Float8>& point, float radius) {
      return (solid.lanes_within(point - quarter, slack + radius) |
              solid.lanes_within(point + quarter, slack + radius)) != 0;
    };
    if (!passes_near(frame.unapply(arm.tried.parts[part].centre.at(first)), body.radius)) return;
    const Rigid<Float8> X_solid_body{frame.unrotate(X_world_body.x), frame.unrotate(X_world_body.y),
                                     frame.unrotate(X_world_body.z), frame.unapply(X_world_body.origin)};
    for (int block = 0; block < body.block_count; ++block) {
      const SphereBlock &around = body.around_blocks, &spheres = body.blocks[block];
      if (!passes_near(X_solid_body.apply(lane_of(around.centre, block)), around.radius[block])) continue;
      // All of a block's spheres are taken to come nearest when its middle does.
      const Vec3<Float8> shift = nearest_shift(solid, X_solid_body.apply(lane_of(around.centre, block)), half);
      for (int lane = 0; lane < kLanes; ++lane) {
        const Vec3<Float8> point = X_solid_body.apply(lane_of(spheres.centre, lane)) + shift;
        const Float8 reach = distance + spheres.radius[lane];
        if (solid.lanes_within(point, reach) == 0) continue;
        const Solid::Distance found = solid.distance(point);
        add<kWithGradient>(reach - found.value, weight, frame.apply(point), frame.rotate(found.normal), part, -1);
      }
    }
  }

  Vec3<Float8> motion{};  ///< Of the part that is being added.
  Float8 cost{};
  const Arm& arm;
  std::span<Wrench> wrenches;
  int first;
};

Vec3<Float8> OverlapCost::Track::at(int sample) const {
  const auto load = [&](int axis) {
    Float8 values;
    std::memcpy(&values, &axes[axis][sample + kPadding], sizeof values);
    return values;
  };
  return {load(0), load(1), load(2)};
}

void OverlapCost::Track::set(int batch, const Vec3<Float8>& points) {
  const auto store = [&](int axis, const Float8& values) {
    std::memcpy(&axes[axis][batch * kLanes + kPadding], &values, sizeof values);
  };
  store(0, points.x);
  store(1, points.y);
  store(2, points.z);
}

void OverlapCost::Track::extend() {
  for (auto& axis : axes) {
    std::fill_n(axis.begin(), kPadding, axis[kPadding]);
    std::fill_n(axis.end() - kPadding, kPadding, axis[kPadding + kSamples - 1]);
  }
}

OverlapCost::OverlapCost(const Surroundings& surroundings)
    : insistence_(surroundings.arms.size() * surroundings.arms.size()) {
  const Scene& scene = *surroundings.scene;
  float allowance = 0;
  for (const ArmModel& arm : scene.arms) allowance = std::max(allowance, arm.tracking().at_rest + kSpeedRoom);
  arm_distance_ = scene.arm_margin + surroundings.pad + 2 * allowance;
  obstacle_distance_ = scene.obstacle_margin + surroundings.pad + allowance;
  arms_.reserve(scene.arms.size());
  for (int arm = 0; arm < std::ssize(scene.arms); ++arm) add_arm(surroundings, arm);
}

void OverlapCost::add_arm(const Surroundings& surroundings, int index) {
  const Stretch& claim = surroundings.arms[index].claim;
  const ArmModel& model = claim.sweep->arm();
  Arm& arm = arms_.emplace_back(Arm{&model, {}, {}, {}, {}});
  const Vec3<float> shoulder = model.chain().offsets<float>()[0].origin;
  for_each_body(claim.sweep->bodies(), [&](int body) {
    Part part{&claim.sweep->body(body), body, model.frame_of(body), {}, {}, {}};
    part.spheres = rough_spheres(*part.body, kMostSpheres);
    for (int obstacle = 0; obstacle < std::ssize(surroundings.obstacles); ++obstacle) {
      if (surroundings.held[obstacle] != 0 || (model.guarded_from(obstacle) >> body & 1U) == 0) continue;
      for (const Solid& solid : surroundings.obstacles[obstacle].pieces()) {
        // The box around a concave mesh may hold the very place that the arm must reach.
        const float away = solid.distance(in_all_lanes(solid.frame().unapply(shoulder))).value[0];
        if (solid.mesh() == nullptr && away < claim.sweep->reach(body)) part.solids.push_back(&solid);
      }
    }
    for (int link = 0; link < std::ssize(arm.parts); ++link) {
      const int inner = arm.parts[link].index;
      if ((model.self_pairs()[inner] >> body & 1U) != 0 && std::min(body, model.link_count()) - inner >= kFoldingJoints)
        part.own.push_back(link);
    }
    arm.parts.push_back(std::move(part));
  });
  const auto reach_of = [&](int one) {
    const Sweep& sweep = *surroundings.arms[one].claim.sweep;
    float reach = 0;
    for_each_body(sweep.bodies(), [&](int body) { reach = std::max(reach, sweep.reach(body)); });
    return reach;
  };
  for (int other = 0; other < index; ++other) {
    const Vec3<float> apart = shoulder - arms_[other].model->chain().offsets<float>()[0].origin;
    if (std::sqrt(dot(apart, apart)) > reach_of(index) + reach_of(other) + arm_distance_) continue;
    arm.neighbours.push_back(other);
    arms_[other].neighbours.push_back(index);
  }

  arm.accepted.parts.resize(arm.parts.size());
  arm.tried.parts.resize(arm.parts.size());
  SplinePath standing;
  standing.points.fill(claim.sweep->sample(claim.steps.to));
  accept(index, standing);
}

void OverlapCost::set_lead(double share) {
  lead_ = std::clamp(static_cast<int>(std::lround(share * kSamples)), 1, kMostLead);
  for (Arm& arm : arms_) bound(arm);
}

void OverlapCost::place(Arm& arm, const SplinePath& path) {
  // Each span has two samples, so a batch has four spans.
  const auto [before, _, after] = SplinePath::weights(0.25);
  const auto near = static_cast<float>(before), far = static_cast<float>(after);
  const Float8 back{near, far, near, far, near, far, near, far}, on{far, near, far, near, far, near, far, near};
  std::array<ConfigLanes, kBatches> configs;
  for (int joint = 0; joint < arm.model->joint_count(); ++joint) {
    const double turns = arm.model->chain().nearest_turn(joint, path.points[0][joint], 0) - path.points[0][joint];
    std::array<float, SplinePath::kSpans + kLanes> row{};
    for (int point = -1; point <= SplinePath::kSpans; ++point)
      row[point + 1] = static_cast<float>(path.point(point)[joint] + turns);
    for (int batch = 0; batch < kBatches; ++batch) {
      Float8 values;
      std::memcpy(&values, &row[batch * kLanes / 2], sizeof values);
      const Float8 middle = __builtin_shufflevector(values, values, 1, 1, 2, 2, 3, 3, 4, 4);
      configs[batch][joint] = middle +
                              back * (__builtin_shufflevector(values, values, 0, 0, 1, 1, 2, 2, 3, 3) - middle) +
                              on * (__builtin_shufflevector(values, values, 2, 2, 3, 3, 4, 4, 5, 5) - middle);
    }
  }
  for (int batch = 0; batch < kBatches; ++batch) {
    configs[batch][kWidth] = splat(static_cast<float>(path.points.front()[kWidth]));
    arm.model->place(configs[batch], frames_[batch]);
    for (std::size_t index = 0; index < arm.parts.size(); ++index) {
      const Part& part = arm.parts[index];
      const Rigid<Float8>& X_world_part = frames_[batch][part.frame];
      PlacedPart& placed = arm.tried.parts[index];
      placed.centre.set(batch, X_world_part.apply(part.body->centre));
      for (std::size_t sphere = 0; sphere < part.spheres.size(); ++sphere) {
        placed.spheres[sphere].set(batch, X_world_part.apply(part.spheres[sphere].first));
      }
    }
  }
  for (PlacedPart& part : arm.tried.parts) part.centre.extend();
}

void OverlapCost::accept(int index, const SplinePath& path) {
  Arm& arm = arms_[index];
  place(arm, path);
  std::swap(arm.accepted, arm.tried);
  for (PlacedPart& part : arm.accepted.parts) std::ranges::for_each(part.spheres, &Track::extend);
  bound(arm);
}

void OverlapCost::bound(Arm& arm) const {
  for (int batch = 0; batch < kBatches; ++batch) {
    Boxes& boxes = arm.accepted.boxes[batch];
    boxes.low.fill(in_all_lanes({kInfinity, kInfinity, kInfinity}));
    boxes.high = boxes.low;
    for (int index = 0; index < std::ssize(arm.parts); ++index) {
      const Track& centre = arm.accepted.parts[index].centre;
      const Vec3<Float8> early = centre.at(batch * kLanes - lead_), late = centre.at(batch * kLanes + lead_);
      const float radius = arm.parts[index].body->radius;
      for (const auto axis : {&Vec3<Float8>::x, &Vec3<Float8>::y, &Vec3<Float8>::z}) {
        (boxes.low[index / kLanes].*axis)[index % kLanes] = least(min(early.*axis, late.*axis)) - radius;
        (boxes.high[index / kLanes].*axis)[index % kLanes] = greatest(max(early.*axis, late.*axis)) + radius;
      }
    }
  }
}

template <bool kWithGradient>
Float8 OverlapCost::cost_of_batch(int index, int batch, std::span<Wrench> wrenches) const {
  const Arm& arm = arms_[index];
  Batch sum{.arm = arm, .wrenches = wrenches, .first = batch * kLanes};
  const auto growth = [&](int other) {
    return min(insistence(index, other, batch) * kDistanceGrowth, splat(kMostGrowth));
  };
  const auto factor = [&](int other) {
    const Float8 root = 1 + insistence(index, other, batch) * kWeightGrowth;
    return root * root;
  };
  for (int part = 0; part < std::ssize(arm.parts); ++part) {
    const Part& ours = arm.parts[part];
    if (ours.index == 0) continue;
    sum.motion = arm.tried.parts[part].centre.motion(sum.first);
    for (const Solid* solid : ours.solids) {
      sum.add_solid<kWithGradient>(part, frames_[batch][ours.frame], *solid, obstacle_distance_ + growth(index),
                                   kObstacleWeight * factor(index));
    }
    for (const int link : ours.own) {
      sum.add_parts<kWithGradient>(part, arm.parts[link], arm.tried.parts[link], 0, growth(index),
                                   kArmWeight * factor(index), link);
    }

    const Vec3<Float8> centre = arm.tried.parts[part].centre.at(sum.first);
    const float reach = ours.body->radius + arm_distance_;
    const Vec3<float> low{least(centre.x) - reach, least(centre.y) - reach, least(centre.z) - reach};
    const Vec3<float> high{greatest(centre.x) + reach, greatest(centre.y) + reach, greatest(centre.z) + reach};
    for (const int neighbour : arm.neighbours) {
      const Arm& other = arms_[neighbour];
      const auto near = [&](int half) {
        const Vec3<Float8>&from = other.accepted.boxes[batch].low[half], &to = other.accepted.boxes[batch].high[half];
        return lane_bits((from.x < high.x) & (from.y < high.y) & (from.z < high.z) & (to.x > low.x) & (to.y > low.y) &
                         (to.z > low.z));
      };
      for_each_body(near(0) | near(1) << kLanes, [&](int theirs) {
        const auto add = [&](int shift, Float8 distance, Float8 weight) {
          sum.add_parts<kWithGradient>(part, other.parts[theirs], other.accepted.parts[theirs], shift, distance,
                                       weight);
        };
        add(0, arm_distance_ + growth(neighbour), kArmWeight * factor(neighbour));
        for (const int shift : {-lead_, lead_}) add(shift, splat(arm_distance_), splat(kLeadWeight));
      });
    }
  }
  return sum.cost;
}

double OverlapCost::evaluate(int arm, const SplinePath& path, double enough) {
  place(arms_[arm], path);
  double cost = 0;
  // Arms mostly meet in the middle of their moves.
  for (const int batch : {1, 2, 0, 3}) {
    if (cost > enough) break;
    cost += sum_of(cost_of_batch<false>(arm, batch, {}));
  }
  return cost;
}

double OverlapCost::evaluate(int index, const SplinePath& path, SplinePath::Points& gradient, BySample& parts) {
  Arm& arm = arms_[index];
  const Chain& chain = arm.model->chain();
  place(arm, path);
  gradient.fill(Config::Zero());
  double cost = 0;
  for (int batch = 0; batch < kBatches; ++batch) {
    std::array<Wrench, kBodyCount> wrenches{};
    parts[batch] = cost_of_batch<true>(index, batch, wrenches);
    cost += sum_of(parts[batch]);
    Wrench carried{};
    int part = static_cast<int>(arm.parts.size()) - 1;
    for (int link = chain.link_count(); link > 0 && lane_bits(parts[batch] > 0) != 0; --link) {
      for (; part >= 0 && arm.parts[part].frame >= link; --part) {
        carried = {carried.force + wrenches[part].force, carried.moment + wrenches[part].moment};
      }
      const Rigid<Float8>& frame = frames_[batch][link];
      const Float8 slopes = chain.link_joint(link - 1).prismatic
                                ? dot(frame.z, carried.force)
                                : dot(frame.z, carried.moment - cross(frame.origin, carried.force));
      const Coupling& coupling = chain.coupling(link - 1);
      for (int lane = 0; lane < kLanes; ++lane) {
        const auto weights = SplinePath::weights(lane % 2 == 0 ? 0.25 : 0.75);
        for (int side = 0; side < 3; ++side) {
          const int point = std::clamp((batch * kLanes + lane) / 2 + side - 1, 0, SplinePath::kLast);
          gradient[point][coupling.joint] += coupling.multiplier * weights[side] * slopes[lane];
        }
      }
    }
  }
  return cost;
}

void OverlapCost::insist(int arm, int other, double share) {
  const int nearest = static_cast<int>(share * kSamples);
  for (int sample = std::max(nearest - 1, 0); sample <= std::min(nearest + 1, kSamples - 1); ++sample) {
    const auto raise = [&](int one, int two) {
      insistence_[one * arms_.size() + two][sample / kLanes][sample % kLanes] += 1;
    };
    raise(arm, other);
    if (arm != other) raise(other, arm);
  }
}

}  // namespace duomind
