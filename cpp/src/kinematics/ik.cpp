#include "duomind/kinematics/ik.hpp"

#include <bit>
#include <limits>
#include <numbers>

#include "duomind/common/random.hpp"
#include "duomind/kinematics/dls.hpp"
#include "kinematics/closed_form.hpp"
#include "kinematics/descent.hpp"

namespace duomind {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

/// From further than this, in radians or levers, a lone descent fails so often that it pays to go on at once.
constexpr double kLongestLocalError = 2.2;

/// Eight descents at once, in single precision: one from the seed, and the rest from random configurations around it.
/// A lane that arrives or stalls starts again, each time further out. The arrival nearest the seed is finished in
/// double precision, once the seed's own descent can no longer beat it.
class Search {
 public:
  Search(const Chain& chain, const Range& range, const Pose& X_base_target, Match match, const double* seed)
      : chain_(chain),
        range_(range),
        X_base_target_(X_base_target),
        target_(to_rigid<float>(X_base_target)),
        match_(match),
        seed_(seed) {}

  /// Writes the solution, or the closest miss, to `q`.
  bool run(double* q) {
    for (int lane = 0; lane < kLanes; ++lane) restart(lane);
    bool following_seed = true;
    for (int iteration = 0; iteration < kMostIterations; ++iteration) {
      Task<Float8> task(chain_, lanes_.data(), target_, match_);
      const Float8 cost = inner(task.error, task.error);
      const Int8 progressed = cost < kProgress * milestone_;
      milestone_ = progressed ? cost : milestone_;
      stalled_ = progressed ? Int8{} : stalled_ + 1;
      const unsigned spent = lane_bits((cost < kArrivalCost) | (stalled_ >= kPatience));
      for (unsigned lanes = spent; lanes != 0; lanes &= lanes - 1) record(std::countr_zero(lanes), cost, q);
      following_seed = following_seed && (spent & 1U) == 0;
      if (finish(following_seed, q)) return true;

      descend(task, range_, 1, lanes_.data());
      for (unsigned lanes = spent; lanes != 0; lanes &= lanes - 1) restart(std::countr_zero(lanes));
    }
    return finish(false, q) || converge(chain_, range_, X_base_target_, match_, q);
  }

 private:
  static constexpr int kMostIterations = 1000;
  static constexpr int kPatience = 2;
  static constexpr float kProgress = 0.7F;
  static constexpr float kArrivalCost = 1e-5F;
  /// The share of each joint's span by which the search widens with every start.
  static constexpr double kWidening = 0.08;

  void restart(int lane) {
    const double spread = kWidening * starts_++;
    for (int joint = 0; joint < chain_.size(); ++joint) {
      const double span = range_.upper[joint] - range_.lower[joint];
      // Single precision cannot hold an angle that has wound up many turns.
      const double centre = std::isfinite(span) ? seed_[joint] : std::remainder(seed_[joint], kTurn);
      const double radius = chain_.periodic(joint) ? min(spread, 1.0) * min(span, kTurn) : spread * span;
      lanes_[joint][lane] = static_cast<float>(
          random_.uniform(max(centre - radius, range_.lower[joint]), min(centre + radius, range_.upper[joint])));
    }
    milestone_[lane] = kInfinity;
    stalled_[lane] = 0;
  }

  /// Copies a lane, with each joint wound to the turn nearest the seed, and returns its squared distance from the seed.
  double read_lane(int lane, double* q) const {
    double distance = 0;
    for (int joint = 0; joint < chain_.size(); ++joint) {
      q[joint] = lanes_[joint][lane];
      if (chain_.periodic(joint)) {
        const double wound = q[joint] + kTurn * std::rint((seed_[joint] - q[joint]) / kTurn);
        if (range_.lower[joint] <= wound && wound <= range_.upper[joint]) q[joint] = wound;
      }
      distance += (q[joint] - seed_[joint]) * (q[joint] - seed_[joint]);
    }
    return distance;
  }

  /// Keeps what a lane came to, if it is the nearest arrival or the closest miss.
  void record(int lane, Float8 cost, double* closest_miss) {
    if (cost[lane] < least_cost_) {
      least_cost_ = cost[lane];
      read_lane(lane, closest_miss);
    }
    if (cost[lane] >= kArrivalCost) return;
    PerJoint<double> arrival;
    const double distance = read_lane(lane, arrival.data());
    if (distance >= nearest_distance_) return;
    nearest_distance_ = distance;
    std::copy_n(arrival.begin(), chain_.size(), nearest_.begin());
  }

  bool finish(bool following_seed, double* q) {
    if (nearest_distance_ == kInfinity) return false;
    PerJoint<double> from_seed;
    if (following_seed && read_lane(0, from_seed.data()) < nearest_distance_) return false;
    nearest_distance_ = kInfinity;
    if (!converge(chain_, range_, X_base_target_, match_, nearest_.data())) return false;
    std::copy_n(nearest_.begin(), chain_.size(), q);
    return true;
  }

  const Chain& chain_;
  const Range& range_;
  const Pose& X_base_target_;
  Rigid<float> target_;
  Match match_;
  const double* seed_;
  PerJoint<Float8> lanes_;
  Float8 milestone_{};  ///< Each lane's cost when it last made progress.
  Int8 stalled_{};      ///< Its iterations since then.
  float least_cost_ = kInfinity;
  PerJoint<double> nearest_;
  double nearest_distance_ = kInfinity;
  int starts_ = 0;
  Random random_{0};
};

/// Goes on from `q`, which equals `start`.
bool solve_from(const Chain& chain, Range& range, const Pose& X_base_target, const double* start, double* q,
                Within within, Match match) {
  if (converge(chain, range, X_base_target, match, q, kLongestLocalError)) return true;

  const double distance = (X_base_target.translation() - chain.link_joint(0).X_parent_joint.translation()).norm();
  if (distance > chain.reach() + kIkPositionTolerance) return converge(chain, range, X_base_target, match, q);
  if (const ClosedForm* form = chain.closed_form(); form != nullptr && match == Match::kPose) {
    if (form->nearest(range, X_base_target, start, q) && converge(chain, range, X_base_target, match, q)) return true;
  }
  if (Search(chain, range, X_base_target, match, start).run(q)) return true;
  if (within == Within::kEnvelopes) return false;

  for (int joint = 0; joint < chain.size(); ++joint) {
    range.lower[joint] = chain.joint(joint).limits.lower;
    range.upper[joint] = chain.joint(joint).limits.upper;
  }
  return converge(chain, range, X_base_target, match, q);
}

}  // namespace

bool solve_ik(const Chain& chain, const Pose& X_base_target, const double* seed, double* q, Within within,
              Match match) noexcept {
  Range range(chain);
  PerJoint<double> start;
  for (int joint = 0; joint < chain.size(); ++joint) {
    const JointLimits& limits = chain.joint(joint).limits;
    if (within == Within::kLimits && limits.lower <= seed[joint] && seed[joint] <= limits.upper) {
      range.lower[joint] = min(range.lower[joint], seed[joint]);
      range.upper[joint] = max(range.upper[joint], seed[joint]);
    }
    q[joint] = start[joint] = range.clamp(joint, seed[joint]);
  }
  const bool solved = solve_from(chain, range, X_base_target, start.data(), q, within, match);
  chain.wind_near(start.data(), q);
  return solved;
}

Residual residual(const Chain& chain, const double* q, const Pose& X_base_target, Match match) noexcept {
  const PackedRigid<double> tool = forward_frames(chain, q, [](int, const PackedRigid<double>&) {});
  const Rigid<double> target = to_rigid<double>(X_base_target);
  const Vec3<double> gap = target.origin - unpack(tool.origin);
  if (match == Match::kPosition) return {std::sqrt(dot(gap, gap)), 0};
  const auto [x, y, z, w] = turn_between(tool, target);
  return {std::sqrt(dot(gap, gap)), 2 * std::atan2(std::sqrt(x * x + y * y + z * z), w)};
}

}  // namespace duomind
