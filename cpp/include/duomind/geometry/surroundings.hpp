#pragma once

#include <limits>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "duomind/geometry/point_cloud.hpp"
#include "duomind/geometry/scene.hpp"
#include "duomind/geometry/separation.hpp"

namespace duomind {

/// What is in an arm's way.
struct Blocker {
  enum class Kind : std::uint8_t { kArm, kObstacle, kZone, kItself, kCloud };
  Kind kind;
  int index;            ///< Of the arm, obstacle, zone or cloud.
  int body;             ///< Of the arm that is held up.
  Vec3<float> place{};  ///< For a cloud, a point of the voxels that are too near.

  /// Whether it is something that an arm can slide along.
  [[nodiscard]] bool is_surface() const { return kind == Kind::kObstacle || kind == Kind::kCloud; }
  [[nodiscard]] const std::string& name(const Scene& scene) const;
};

/// Declared contact: these bodies may touch that obstacle, also while another arm holds it.
struct Touch {
  int obstacle;
  BodyMask bodies;
};

/// The bodies that may touch the obstacle.
BodyMask touching(std::span<const Touch> touches, int obstacle);

/// An arm as others see it.
struct SweptArm {
  Stretch claim{};  ///< Without a sweep, the arm is ignored.
  int load = -1;
  std::span<const Touch> touches;
  BodyMask absent = 0;  ///< Bodies that others may plan through.
};

/// The pairs of bodies that declared contact lets meet: a load, and whatever may touch it. A base that both arms
/// share is left to the check of each against itself.
BodyPairs contact_pairs(const SweptArm& mover, const SweptArm& other);

/// A body that comes within `margin` and its tracking allowance of any piece of the shape.
std::optional<int> body_near_shape(const Stretch& mover, BodyMask bodies, const Shape& shape, float margin);

/// Everything that an arm must keep clear of.
struct Surroundings {
  explicit Surroundings(const Scene& scene);

  /// `arm` is the mover's own index, whose entry in `arms` is skipped.
  [[nodiscard]] std::optional<Blocker> blocker(int arm, const SweptArm& mover) const;
  [[nodiscard]] std::optional<Blocker> obstacle_blocker(const Stretch& mover, int obstacle, BodyMask bodies) const;
  /// Bodies keep a cloud's padding beyond the margin to obstacles. No contact with a cloud can be declared.
  [[nodiscard]] std::optional<Blocker> cloud_blocker(const Stretch& mover) const;
  [[nodiscard]] std::optional<Blocker> arm_blocker(const SweptArm& mover, int other, const SweptArm& theirs) const;
  /// Keeps the hand and load out of these zones, or from going deeper.
  [[nodiscard]] std::optional<Blocker> zone_blocker(const Stretch& mover, ZoneMask zones) const;
  /// Those of `among` that the hand or load enters.
  [[nodiscard]] ZoneMask zones_entered(Stretch mover, ZoneMask among = ~ZoneMask{0}) const;
  /// Call after changing any arm's load: a held object is part of its arm, and no obstacle.
  void update_held();

  const Scene* scene;
  std::vector<Shape> obstacles;
  std::vector<std::uint8_t> held;
  std::vector<SweptArm> arms;
  PointClouds clouds;
  /// For one motion. A cloud that needs more counts as in the way.
  int max_cloud_proofs = std::numeric_limits<int>::max();
  float pad = 0;  ///< Added to every margin [m].
};

}  // namespace duomind
