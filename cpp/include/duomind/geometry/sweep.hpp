#pragma once

#include <span>
#include <vector>

#include "duomind/geometry/arm_model.hpp"
#include "duomind/geometry/moving_spheres.hpp"
#include "duomind/geometry/stop_region.hpp"

namespace duomind {

/// Steps `from` up to but not including `to`, which is also from sample `from` to sample `to`.
struct StepRange {
  int from, to;

  [[nodiscard]] bool single() const { return to - from == 1; }
  [[nodiscard]] StepRange early() const { return {from, (from + to) / 2}; }
  [[nodiscard]] StepRange late() const { return {(from + to) / 2, to}; }
  [[nodiscard]] bool overlaps(StepRange other) const { return std::max(from, other.from) < std::min(to, other.to); }
};

/// Bounds on how a stretch of motion departs from a straight line in joint space.
struct JointMotion {
  using Values = Eigen::Array<float, kConfigSize, 1>;
  Values change;  ///< From start to end, as magnitudes.
  Values drift;   ///< Off the straight line, per share of the way.
  Values speed;
};

/// One sphere around each body, over one stretch of a sweep.
struct Slice {
  Slice() {}  // NOLINT(modernize-use-equals-default): most are never used, so they are not zeroed

  std::array<MovingSpheres, 2> bodies;
  std::array<Float8, 2> allowances;  ///< For tracking error.
  std::array<SphereBlock, 2> swept;  ///< Around all that each body passes through, allowance included.
  Bounds bounds;                     ///< Around all of it, allowance included.
  JointMotion joints;
  WidthRange widths;
  float looseness;  ///< The most that any body may be off its chord.
  float length;     ///< The farthest that any body goes.
  BodyMask moving;

  [[nodiscard]] float allowance(unsigned body) const { return allowances[body / kLanes][body % kLanes]; }
};

/// The robot's own stop, from any moment of one step.
struct Stop {
  Stop() {}  // NOLINT(modernize-use-equals-default): as for a slice

  PlacedRegion region;
  Bounds bounds;  ///< Around all of it, allowance included.
  int next;       ///< The first later step whose stop this one does not contain; zero until that is known.
};

/// All the space that an arm and its load pass through along a motion.
///
/// Its steps are halved again and again into slices, which are worked out on first use. So a sweep, even a const
/// one, belongs to one thread.
class Sweep {
 public:
  /// Tracing at most `capacity` points allocates nothing.
  explicit Sweep(const ArmModel& arm, int capacity = 1);

  void carry(const Body& load);
  /// For tracing where an arm has been, rather than where it is told to go: speed then adds nothing to the allowance.
  void ignore_speed() { ignores_speed_ = true; }
  /// Follows the cubic B-spline of these control points, one a tick, and then rests for one step. Sample k is the
  /// curve at point k, and `before` is the point ahead of the first.
  void trace_spline(const Config& before, std::span<const Config> points);
  /// The same for a motion that starts at rest. Sample k + 1 is the curve at point k.
  void trace_from_rest(std::span<const Config> points);
  /// Follows the straight line in joint space, too slowly for speed to add to the allowance.
  void trace_line(const Config& start, const Config& end, int step_count);
  void rest_at(const Config& config) { trace_line(config, config, 1); }

  [[nodiscard]] const ArmModel& arm() const { return *arm_; }
  [[nodiscard]] StepRange all() const { return {0, static_cast<int>(samples_.size()) - 1}; }
  [[nodiscard]] const Config& sample(int index) const { return samples_[index]; }
  [[nodiscard]] BodyMask bodies() const { return arm_->bodies() | (load_.empty() ? 0 : kLoadBody); }
  [[nodiscard]] const Body& body(int index) const { return index == kLoad ? load_ : arm_->body(index); }
  [[nodiscard]] float reach(int index) const { return arm_->reach(index, body(index)); }
  /// Around all of it, allowance included.
  [[nodiscard]] const Bounds& bounds() const { return bounds_; }
  [[nodiscard]] const ArmModel::Levers& levers() const { return levers_; }
  [[nodiscard]] Rigid<float> pose(int body, int sample) const {
    return lane_of(blocks_[sample / kLanes].frames[arm_->frame_of(body)], sample % kLanes);
  }

  /// `steps` must come from halving `all()`.
  [[nodiscard]] const Slice& slice(StepRange steps) const {
    const int index = steps.single() ? 2 * steps.from : 2 * steps.late().from - 1;
    if (ready_[index] == 0) {
      fill(steps, slices_[index]);
      ready_[index] = 1;
    }
    return slices_[index];
  }
  [[nodiscard]] MovingBody moving(int body, StepRange steps) const;
  [[nodiscard]] MovingBody still(int body, int sample) const;

  /// Only for an arm that declares a stop.
  [[nodiscard]] const Stop& stop(int step) const;
  /// Whether `holds` for one of the stops from these steps. It skips those that an earlier one contains, as most do
  /// in a brake.
  template <class Holds>
  bool any_stop(StepRange steps, Holds&& holds) const {
    for (int step = steps.from; step < steps.to; step = step + 1 == steps.to ? steps.to : next_stop(step)) {
      if (holds(stop(step))) return true;
    }
    return false;
  }

  /// How far bodies may stray from their chords, and how fast they go, when only joints from `first_joint` on count.
  struct alignas(kLaneAlignment) Slack {
    Float8 drift, bow, speed;
  };
  [[nodiscard]] Slack slack(const JointMotion& motion, int first_joint, int half) const;

 private:
  void place_samples();
  [[nodiscard]] JointMotion joint_motion(StepRange steps) const;
  void fill(StepRange steps, Slice& slice) const;
  [[nodiscard]] JointRegion stop_joints(int step) const;
  [[nodiscard]] int next_stop(int step) const;

  /// Eight samples.
  struct Block {
    Block() {}  // NOLINT(modernize-use-equals-default): it is filled before use, so it is not zeroed

    ArmFrames<Float8> frames;
    std::array<std::array<Vec3<Float8>, kLanes>, 2> centres;  ///< For each half of the bodies and each sample.
  };

  Bounds bounds_{};
  const ArmModel* arm_;
  bool ignores_speed_ = false;
  std::vector<Config> points_;  ///< Empty for a line. Otherwise sample k lies at entry k + 1.
  std::vector<Config> samples_;
  std::vector<Block> blocks_;
  mutable std::vector<Slice> slices_;
  mutable std::vector<std::uint8_t> ready_;
  mutable std::vector<Stop> stops_;
  mutable std::vector<std::uint8_t> stop_ready_;
  PerBody radii_;
  ArmModel::Levers levers_;
  Body load_;
};

}  // namespace duomind
