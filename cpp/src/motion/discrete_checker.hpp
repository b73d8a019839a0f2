#pragma once

#include <vector>

#include "duomind/geometry/surroundings.hpp"

namespace duomind {

/// Checks a motion at sampled postures, eight at a time. It can miss what lies between them, so it only guides a
/// search: what it refuses is too near something, and what it passes has still to be proved.
class DiscreteChecker {
 public:
  /// `mover` gives the arm and its load. Other arms stand where their claims end.
  DiscreteChecker(const Surroundings& surroundings, int arm, const SweptArm& mover, ZoneMask barred);

  [[nodiscard]] bool passes_at(const Config& config) { return passes_between(config, config); }
  /// Along the straight line in joint space, with `to` and without `from`.
  [[nodiscard]] bool passes_between(const Config& from, const Config& to);
  /// How many batches of eight postures it has checked.
  [[nodiscard]] int batches() const { return batches_; }

 private:
  struct NearSolid {
    Vec3<float> centre;
    float reach;  ///< Between its centre and that of the part, beyond which they are surely apart.
    float distance;
    BodyMask kept_off;  ///< Those of ours that must keep `distance` from it.
    const Solid* solid;
  };
  struct NearBody {
    MovingBody still;
    Vec3<float> centre;
    float distance;
    BodyMask kept_off;
  };
  /// Bodies that move as one, a sphere around them in their frame, and the solids that they could reach.
  struct Part {
    int frame;
    BodyMask bodies;
    Vec3<float> centre;
    float radius, reach;
    std::vector<NearSolid> solids;
  };

  void add_part(int frame, BodyMask bodies);
  void add_solid(const Solid& solid, BodyMask bodies, float margin);
  void add_arm(const SweptArm& mover, const SweptArm& other, float margin);
  [[nodiscard]] bool passes(const ConfigLanes& configs);
  [[nodiscard]] bool near_solids(const Part& part);
  /// For one of our bodies, in the batch that was placed last, as are the rest.
  [[nodiscard]] bool near_solid(int index, const Solid& solid, float distance) const;
  /// One bit for each posture in which its spheres come within the distance, or `kSurelyNear`.
  [[nodiscard]] unsigned near_spheres(int index, const Solid& solid, float distance) const;
  [[nodiscard]] bool near_clouds() const;
  [[nodiscard]] bool near_arms() const;
  [[nodiscard]] bool near_itself(const ConfigLanes& configs) const;
  /// Between the sphere around one of our bodies and other spheres.
  [[nodiscard]] Float8 gaps_around(int index, const Vec3<Float8>& centres, float radius) const;
  [[nodiscard]] MovingBody placed(int index, int lane) const;

  const Sweep* sweep_;
  const ArmModel* arm_;
  PointClouds clouds_;
  float obstacle_distance_, self_margin_, self_distance_;
  Config levers_;
  std::vector<Part> parts_;  ///< From the hand inward, which is the order in which they are likely to meet something.
  std::vector<NearBody> others_;
  int batches_ = 0;

  ArmFrames<Float8> frames_;
  std::array<Vec3<Float8>, kBodyCount> centres_;
  Float8 widths_;
  std::vector<const NearSolid*> candidates_;
};

}  // namespace duomind
