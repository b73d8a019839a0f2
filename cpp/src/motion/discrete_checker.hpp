#pragma once

#include <vector>

#include "duomind/geometry/surroundings.hpp"
#include "geometry/posed_body.hpp"

namespace duomind {

/// Where a line in joint space comes too near something, and the way out.
struct LineContact {
  double share = 1;                  ///< Of the line.
  double depth = 0;                  ///< By which the body's spheres are too near [m].
  Config gradient = Config::Zero();  ///< Of their gap.

  [[nodiscard]] bool has_way_out() const { return (gradient != 0).any(); }
  /// A change of the line's far end that takes this place well clear, to first order. It is cut to `longest`.
  /// Each joint takes part in proportion to its `mobility`.
  [[nodiscard]] Config push(double longest, const Config& mobility = Config::Ones()) const {
    // The line goes deeper beyond its first contact, and surfaces curve, so pushing by the depth alone seldom clears
    // it.
    constexpr double kOvershoot = 3, kRoom = 0.006;
    const Config direction = (gradient * mobility).matrix().normalized();
    const double slope = (gradient * direction).sum() + 1e-9;
    return direction * std::min((kOvershoot * depth + kRoom) / (share * slope), longest);
  }
};

/// Checks a motion at sampled postures, eight at a time. It can miss what lies between them, so it only guides a
/// search: what it passes has still to be proved.
class DiscreteChecker {
 public:
  /// `mover` gives the arm and its load. Other arms stand where their claims end.
  DiscreteChecker(const Surroundings& surroundings, int arm, const SweptArm& mover, ZoneMask barred);

  /// At first it refuses only what is too near. After this, that holds only within `radius` of either end in joint
  /// space. Elsewhere a body counts as its spheres against solids, which is quicker and leaves the proof some room.
  void set_exact_region(const Config& one_end, const Config& other_end, double radius);

  [[nodiscard]] bool passes_at(const Config& config) { return passes_between(config, config); }
  /// Along the straight line in joint space, with `to` and without `from`. A refusal fills `contact`, if one is given,
  /// which takes longer. `density` multiplies the number of postures.
  [[nodiscard]] bool passes_between(const Config& from, const Config& to, LineContact* contact = nullptr,
                                    double density = 1);
  /// How many batches of eight postures it has checked.
  [[nodiscard]] int batches() const { return batches_; }

 private:
  /// Eight solids that the arm could reach, one a lane.
  struct SolidBlock {
    Rigid<Float8> X_solid_world{};
    Vec3<Float8> half{};  ///< Of the box around each.
    Float8 distance{};
    std::array<const Solid*, kLanes> solids{};
    std::array<std::uint8_t, kBodyCount> kept_off{};  ///< For each of our bodies, the lanes that count.
  };
  /// One of our bodies, and either a link of the same arm or a body of another.
  struct Pair {
    int body, link;      ///< The link is -1 for another arm.
    float reach;         ///< Between their centres, beyond which they are surely apart.
    Vec3<float> centre;  ///< Of another arm's body, as is the pose.
    Rigid<float> pose;
    const GapTable* table;
    NearBody other;
  };
  /// What is too near in the batch that was placed last: a solid, or else a pair.
  struct Hit {
    int lane, body;
    float distance;
    const Solid* solid;
    const Pair* pair;
  };

  void add_solid(const Solid& solid, BodyMask bodies, float margin);
  void add_arm(const SweptArm& mover, const SweptArm& other, float margin);
  void add_own_links(float margin, float waived);
  [[nodiscard]] bool passes(const ConfigLanes& configs);
  // These record what they find in `hit_`, and close the postures that no longer matter.
  void check_solids();
  void check_clouds(int index);
  void check_pairs(const ConfigLanes& configs);
  void record(const Hit& hit);
  [[nodiscard]] LineContact contact_of(const Hit& hit) const;
  [[nodiscard]] PosedBody posed(int index) const {
    return {sweep_->body(index), frames_[arm_->frame_of(index)], widths_};
  }

  const Sweep* sweep_;
  const ArmModel* arm_;
  PointClouds clouds_;
  float obstacle_distance_;
  Config levers_;
  std::array<float, kBodyCount> reaches_{};
  std::vector<SolidBlock> solids_;
  int solid_count_ = 0;
  BodyMask near_solids_ = 0;  ///< The bodies that could reach one.
  std::vector<Pair> pairs_;
  std::array<JointMotion::Values, 2> ends_{JointMotion::Values::Zero(), JointMotion::Values::Zero()};
  float exact_radius_ = kInfinity;
  int batches_ = 0;

  ArmFrames<Float8> frames_;
  std::array<Vec3<Float8>, kBodyCount> centres_;
  Float8 widths_;
  bool seeks_first_ = false;
  unsigned open_ = 0, exact_ = 0;  ///< One bit a posture: those that still matter, and those in the exact region.
  Hit hit_{};
  std::optional<Solid> hit_voxels_;
};

}  // namespace duomind
