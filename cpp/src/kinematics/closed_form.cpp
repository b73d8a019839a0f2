// The decompositions are those of Elias and Wen, "IK-Geo" (2022), here in each joint's own frame.
#include "kinematics/closed_form.hpp"

#include <bit>
#include <span>

#include "kinematics/subproblems.hpp"

namespace duomind {
namespace {

using Layout = SixJoints::Layout;
using Vectors = Vec3<Float8>;

constexpr double kFullTurn = 2 * std::numbers::pi;
/// Axes meet, or are parallel, to within this [m, rad]. That allows for rounded figures in a robot's description.
constexpr double kNearly = 1e-3;
/// Rounding must not lose the pose of an arm that is stretched out, or at a limit.
constexpr float kRoundingMiss = 1e-5F;

bool parallel(const Pose& link) { return link.linear().col(2).head<2>().norm() < kNearly; }

/// Where a link's two axes meet, along each of them.
std::optional<std::pair<double, double>> meeting(const Pose& link) {
  if (parallel(link)) return std::nullopt;
  const Eigen::Vector2d axis = link.linear().col(2).head<2>();
  const double along = -axis.dot(link.translation().head<2>()) / axis.squaredNorm();
  const Eigen::Vector3d point = link * Eigen::Vector3d(0, 0, along);
  return point.head<2>().norm() < kNearly ? std::optional(std::pair(point.z(), along)) : std::nullopt;
}

std::optional<SixJoints> six_joints(const Chain& chain, int first, bool inward) {
  SixJoints six{};
  six.inward = inward;
  for (int index = 0; index < 6; ++index) {
    six.joints[index] = first + (inward ? 5 - index : index);
    if (chain.joint(six.joints[index]).prismatic) return std::nullopt;
  }
  std::array<Pose, 5> links;
  for (int index = 0; index < 5; ++index) {
    links[index] = inward ? chain.joint(six.joints[index]).X_parent_joint.inverse()
                          : chain.joint(six.joints[index + 1]).X_parent_joint;
    six.links[index] = to_rigid<float>(links[index]);
  }
  const auto shoulder = meeting(links[0]), inner_wrist = meeting(links[3]), wrist = meeting(links[4]);
  if (!wrist) return std::nullopt;
  const bool spherical = inner_wrist && std::abs(inner_wrist->second - wrist->first) < kNearly;
  const bool planar = parallel(links[1]) && !parallel(links[0]);
  const Eigen::Vector3d centre = links[2] * links[3] * Eigen::Vector3d(0, 0, wrist->first);
  if (spherical && planar) {
    six.layout = Layout::kParallelElbow;
  } else if (spherical && shoulder) {
    six.layout = Layout::kMeetingShoulder;
    six.shoulder_in_first = static_cast<float>(shoulder->first);
    six.shoulder_in_second = static_cast<float>(shoulder->second);
  } else if (planar && parallel(links[2]) && !parallel(links[3])) {
    six.layout = Layout::kThreeParallel;
  } else {
    return std::nullopt;
  }
  const Eigen::Vector3f forearm =
      (six.layout == Layout::kThreeParallel ? Eigen::Vector3d(links[2].translation()) : centre).cast<float>();
  six.forearm = {forearm.x(), forearm.y(), forearm.z()};
  six.wrist = static_cast<float>(wrist->second);
  six.offset = static_cast<float>(links[0].linear().col(2).dot(links[0] * links[1] * centre));
  return six;
}

template <class A, class B>
Rigid<Float8> compose(const Rigid<A>& a, const Rigid<B>& b) {
  return {a.rotate(b.x), a.rotate(b.y), a.rotate(b.z), a.apply(b.origin)};
}

Rigid<Float8> inverse(const Rigid<Float8>& X) {
  return {{X.x.x, X.y.x, X.z.x}, {X.x.y, X.y.y, X.z.y}, {X.x.z, X.y.z, X.z.z}, X.unapply(Vec3<float>{})};
}

Rigid<Float8> in_lanes(const Rigid<float>& X) { return PackedRigid<Float8>::from(X).rigid(); }

/// The middle of the whole turn that holds the changes nearest to zero, of those from `lower` to `upper`.
float centre_of_turn(float lower, float upper) {
  constexpr float kHalfTurn = std::numbers::pi_v<float>;
  if (upper - lower < 2 * kHalfTurn) return (lower + upper) / 2;
  return min(max(0.0F, lower + kHalfTurn), upper - kHalfTurn);
}

Float8 round(Float8 value) {
  constexpr float kRounder = 0x1.8p23F;
  return (value + kRounder) - kRounder;
}

/// The solutions of six joints form a tree, with three choices of one side or the other. This walks it, and keeps the
/// leaf nearest to the seed.
class Branches {
 public:
  /// For each choice, the sides to take in turn.
  using Sides = std::array<std::span<const Float8>, 3>;

  Branches(const SixJoints& six, const Range& range, const double* seed) : six_(six), seed_(seed) {
    Float8 angles{}, sines, cosines;
    for (int index = 0; index < 6; ++index) {
      const int joint = six.joints[index];
      // Taken inward, each joint turns the other way. Single precision cannot hold an angle that has wound up.
      const double below = range.lower[joint] - seed[joint], above = range.upper[joint] - seed[joint];
      const double angle = seed[joint] - kFullTurn * std::rint(seed[joint] * (1 / kFullTurn));
      angles[index] = seed_angles_[index] = static_cast<float>(six.inward ? -angle : angle);
      lower_[index] = static_cast<float>(six.inward ? -above : below);
      upper_[index] = static_cast<float>(six.inward ? -below : above);
      centres_[index] = centre_of_turn(lower_[index], upper_[index]);
    }
    sine_cosine(angles, sines, cosines);
    for (int index = 0; index < 6; ++index) seed_turns_[index] = {splat(cosines[index]), splat(sines[index])};
  }

  /// `X` leads from the first joint's frame at zero to the last one's, with the spare joint `spare` from its seed.
  void search(const Rigid<Float8>& X, Float8 spare, const Sides& sides) {
    changes_[6] = spare;
    const Vectors wrist = X.origin + scaled(X.z, six_.wrist);
    if (six_.layout == Layout::kMeetingShoulder) {
      meeting_shoulder(X, wrist, sides, spare * spare);
    } else {
      parallel_axes(X, wrist, sides, spare * spare);
    }
  }

  [[nodiscard]] bool found() const { return least_ < kNone; }
  /// The spare joint's distance from its seed, in the nearest solution.
  [[nodiscard]] float spare() const { return nearest_[6]; }
  void write(double* q) const {
    for (int index = 0; index < 6; ++index) {
      q[six_.joints[index]] = seed_[six_.joints[index]] + (six_.inward ? -nearest_[index] : nearest_[index]);
    }
  }

 private:
  /// A cost is the squared distance from the seed so far, or this in a lane that has no solution.
  static constexpr float kNone = std::numeric_limits<float>::infinity();

  [[nodiscard]] bool promising(Float8 cost) const { return any(cost < least_); }

  /// Turns a joint, by the least change that its range allows, and returns the cost of that.
  [[gnu::always_inline]] Float8 set(int index, const Turn& turn, Float8 miss = Float8{}) {
    constexpr auto kWhole = static_cast<float>(kFullTurn);
    turns_[index] = turn;
    Float8 change = turn.angle() - seed_angles_[index];
    change -= kWhole * round((change - centres_[index]) * (1 / kWhole));
    changes_[index] = change;
    miss = max(miss, max(lower_[index] - change, change - upper_[index]));
    return miss < kRoundingMiss ? change * change : splat(kNone);
  }

  template <class A, class B>
  [[gnu::always_inline]] Float8 set_onto(int index, const Vec3<A>& from, const Vec3<B>& to) {
    return set(index, turn_onto(from, to, seed_turns_[index]));
  }

  /// A direction in the frame that a joint has at zero, in that of the next one.
  [[nodiscard, gnu::always_inline]] Vectors past(int index, const Vectors& direction) const {
    return six_.links[index].unrotate(turns_[index].unrotate(direction));
  }

  /// Sets the last joint that is left, which takes x to `x`, and keeps the solution if it is the nearest.
  void finish(int index, const Vectors& x, Float8 cost) {
    cost += set(index, {x.x, x.y});
    if (!promising(cost)) return;
    least_ = least(cost);
    const int lane = std::countr_zero(lane_bits(cost == least_));
    for (int joint = 0; joint < 7; ++joint) nearest_[joint] = changes_[joint][lane];
  }

  /// The third joint's turns that put the end of the forearm this far, squared, from a point on the second axis.
  [[nodiscard]] TurnsToProjection elbows(float on_axis, Float8 square) const {
    const Vec3<float> point = six_.links[1].unapply(Vec3<float>{0, 0, on_axis});
    return {six_.forearm, point, (dot(six_.forearm, six_.forearm) + dot(point, point) - square) / 2};
  }
  /// The end of the forearm, in the second joint's frame.
  [[nodiscard]] Vectors forearm_end() const { return six_.links[1].apply(turns_[2].rotate(six_.forearm)); }

  void meeting_shoulder(const Rigid<Float8>& X, const Vectors& wrist, const Sides& sides, Float8 before) {
    const Rigid<float>& link = six_.links[0];
    const Vectors reach{wrist.x, wrist.y, wrist.z - six_.shoulder_in_first};
    const TurnsToProjection thirds = elbows(six_.shoulder_in_second, dot(reach, reach));
    for (const Float8 elbow_side : sides[0]) {
      const Float8 to_elbow = before + set(2, thirds[elbow_side], thirds.miss());
      if (!promising(to_elbow)) continue;
      const Vectors end = forearm_end();
      const TurnsToProjection seconds(end, link.unrotate(kZ), wrist.z - link.origin.z);
      for (const Float8 side : sides[1]) {
        Float8 cost = to_elbow + set(1, seconds[side], seconds.miss());
        cost += set_onto(0, link.apply(turns_[1].rotate(end)), wrist);
        if (promising(cost)) spherical_wrist(X, sides, cost);
      }
    }
  }

  void parallel_axes(const Rigid<Float8>& X, const Vectors& wrist, const Sides& sides, Float8 before) {
    const TurnsToProjection firsts(six_.links[0].z, wrist, splat(six_.offset));
    for (const Float8 side : sides[0]) {
      const Float8 cost = before + set(0, firsts[side], firsts.miss());
      if (!promising(cost)) continue;
      if (six_.layout == Layout::kThreeParallel) {
        offset_wrist(X, sides, cost);
      } else {
        reach_in_plane(wrist, sides, cost, [&](Float8 so_far) { spherical_wrist(X, sides, so_far); });
      }
    }
  }

  /// With the first joint set, takes the end of the forearm to a point by the next two, which are parallel.
  template <class Then>
  void reach_in_plane(const Vectors& point, const Sides& sides, Float8 before, const Then& then) {
    const Vectors reach = six_.links[0].unapply(turns_[0].unrotate(point));
    const TurnsToProjection thirds = elbows(0, dot(reach, reach));
    for (const Float8 side : sides[1]) {
      Float8 cost = before + set(2, thirds[side], thirds.miss());
      cost += set_onto(1, forearm_end(), reach);
      if (promising(cost)) then(cost);
    }
  }

  void spherical_wrist(const Rigid<Float8>& X, const Sides& sides, Float8 before) {
    const Vectors x = past(2, past(1, past(0, X.x))), z = past(2, past(1, past(0, X.z)));
    const Vec3<float>& last_axis = six_.links[4].z;
    const TurnsToProjection fifths(last_axis, six_.links[3].unrotate(kZ), z.z);
    for (const Float8 side : sides[2]) {
      Float8 cost = before + set(4, fifths[side], fifths.miss());
      cost += set_onto(3, six_.links[3].rotate(turns_[4].rotate(last_axis)), z);
      if (promising(cost)) finish(5, past(4, past(3, x)), cost);
    }
  }

  /// The last two joints make the fourth axis parallel to the second, which leaves a problem in the plane.
  void offset_wrist(const Rigid<Float8>& X, const Sides& sides, Float8 before) {
    const auto& links = six_.links;
    const Vectors wanted = X.unrotate(turns_[0].rotate(links[0].rotate(links[1].rotate(links[2].z))));
    const Vec3<float> axis = links[3].unrotate(kZ);
    const TurnsToProjection fifths(links[4].z, axis, wanted.z);
    for (const Float8 side : sides[2]) {
      Float8 cost = before + set(4, fifths[side], fifths.miss());
      cost += set_onto(5, wanted, links[4].unrotate(turns_[4].unrotate(axis)));
      if (!promising(cost)) continue;
      // The fourth joint's frame, from the tool's side.
      const Vectors origin =
          X.apply(turns_[5].unrotate(links[4].unapply(turns_[4].unrotate(links[3].unapply(Vec3<float>{})))));
      const Vectors x = X.rotate(turns_[5].unrotate(links[4].unrotate(turns_[4].unrotate(links[3].unrotate(kX)))));
      reach_in_plane(origin, sides, cost, [&](Float8 so_far) { finish(3, past(2, past(1, past(0, x))), so_far); });
    }
  }

  static constexpr Vec3<float> kX{1, 0, 0}, kZ{0, 0, 1};

  const SixJoints& six_;
  const double* seed_;
  std::array<float, 6> seed_angles_, lower_, upper_, centres_;  ///< The bounds are on the change from the seed.
  std::array<Turn, 6> seed_turns_, turns_;
  std::array<Float8, 7> changes_;  ///< From the seed. The last is the spare joint's.
  std::array<float, 7> nearest_;
  float least_ = kNone;
};

}  // namespace

std::shared_ptr<const ClosedForm> ClosedForm::of(const Chain& chain) {
  if (chain.has_mimics() || chain.size() > 7) return nullptr;
  for (int first = 0; first + 6 <= chain.size(); ++first) {
    for (const bool inward : {false, true}) {
      if (const auto six = six_joints(chain, first, inward)) return std::make_shared<ClosedForm>(chain, first, *six);
    }
  }
  return nullptr;
}

ClosedForm::ClosedForm(const Chain& chain, int first, const SixJoints& six)
    : six_(six), X_first_base_(chain.joint(0).X_parent_joint.inverse()), X_tool_last_(chain.last_to_tool().inverse()) {
  if (chain.size() == 6) return;
  spare_ = first == 0 ? 6 : 0;
  spare_slides_ = chain.joint(spare_).prismatic;
  spare_link_ = to_rigid<float>(chain.joint(first == 0 ? 6 : 1).X_parent_joint.inverse());
}

Rigid<Float8> ClosedForm::without_spare(const Rigid<Float8>& X, Float8 positions) const {
  Turn turn{splat(1), Float8{}};
  if (!spare_slides_) sine_cosine(positions, turn.sine, turn.cosine);
  const Float8 zero{};
  const Rigid<Float8> back{{turn.cosine, -turn.sine, zero},
                           {turn.sine, turn.cosine, zero},
                           {zero, zero, splat(1)},
                           {zero, zero, spare_slides_ ? -positions : zero}};
  return spare_ == 0 ? compose(spare_link_, back * X) : X * back * spare_link_;
}

bool ClosedForm::nearest(const Range& range, const Pose& X_base_target, const double* seed, double* q) const noexcept {
  const Rigid<Float8> X = in_lanes(to_rigid<float>(X_first_base_ * X_base_target * X_tool_last_));
  Branches branches(six_, range, seed);
  if (spare_ < 0) {
    // Each lane takes another of the eight branches.
    static constexpr std::array kSides{Float8{1, 1, 1, 1, -1, -1, -1, -1}, Float8{1, 1, -1, -1, 1, 1, -1, -1},
                                       Float8{1, -1, 1, -1, 1, -1, 1, -1}};
    const std::span sides(kSides);
    branches.search(six_.inward ? inverse(X) : X, Float8{}, {sides.first(1), sides.subspan(1, 1), sides.last(1)});
  } else {
    // Each lane takes another position of the spare joint.
    static constexpr std::array kBoth{1 - Float8{}, -1 - Float8{}};
    const double reach = spare_slides_ ? range.upper[spare_] - range.lower[spare_] : kFullTurn;
    const double below =
        std::max(range.lower[spare_] - seed[spare_], std::min(range.upper[spare_] - seed[spare_], reach / 2) - reach);
    const auto low = static_cast<float>(below);
    const auto high = static_cast<float>(std::min(range.upper[spare_] - seed[spare_], below + reach));
    const auto at_seed = static_cast<float>(
        spare_slides_ ? seed[spare_] : seed[spare_] - kFullTurn * std::rint(seed[spare_] / kFullTurn));
    const auto search = [&](Float8 changes) {
      changes = min(max(changes, splat(low)), splat(high));
      const Rigid<Float8> rest = without_spare(X, at_seed + changes);
      branches.search(six_.inward ? inverse(rest) : rest, changes, {kBoth, kBoth, kBoth});
    };
    // Evenly over its range, and then in the gaps, for a pose that only a narrow part of the range reaches.
    constexpr std::array kShifts{0.5F, 0.0F, 0.75F, 0.25F, 1.0F, 0.375F, 0.625F, 0.125F, 0.875F};
    const float spacing = (high - low) / kLanes;
    for (const float shift : kShifts) {
      search(low + spacing * (Float8{0, 1, 2, 3, 4, 5, 6, 7} + shift));
      if (branches.found()) break;
    }
    if (!branches.found()) return false;
    search(branches.spare() + spacing / 5 * Float8{-4, -3, -2, -1, 1, 2, 3, 4});
    q[spare_] = seed[spare_] + branches.spare();
  }
  if (branches.found()) branches.write(q);
  return branches.found();
}

}  // namespace duomind
