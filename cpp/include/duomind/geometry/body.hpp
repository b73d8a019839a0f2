#pragma once

#include <array>
#include <initializer_list>
#include <memory>
#include <span>
#include <vector>

#include "duomind/geometry/solid.hpp"

namespace duomind {

struct Sphere {
  Eigen::Vector3d centre;
  double radius;
};

struct SphereBlock {
  Vec3<Float8> centre;
  Float8 radius;
};

/// Openings of a gripper [m], ends included.
struct WidthRange {
  float low = -kInfinity, high = kInfinity;

  [[nodiscard]] bool overlaps(const WidthRange& other) const { return low <= other.high && other.low <= high; }
};

struct PieceTag {
  int link = -1;      ///< The number by which `ArmShapes` exempts it from other links of its arm, if any.
  WidthRange widths;  ///< At other openings it is not there.
};

/// What a body is made of.
struct Pieces {
  std::vector<Solid> solids;
  std::vector<PieceTag> tags;
  std::vector<SphereBlock> outline;  ///< Their hull holds all the solids.
  /// For each of the body's spheres, the radius of a ball at its centre that lies inside the solids. Negative for none.
  std::vector<Float8> inner_radii;
};

/// A rigid part of an arm: its exact pieces, and spheres that enclose them for a first test. Copies share the pieces.
struct Body {
  static constexpr int kMaxBlocks = 8;
  static constexpr int kMaxSpheres = kMaxBlocks * kLanes;

  Body() = default;
  /// One that is exactly these spheres.
  Body(const std::vector<Sphere>& spheres);  // NOLINT(google-explicit-constructor)
  Body(std::initializer_list<Sphere> spheres) : Body(std::vector<Sphere>(spheres)) {}
  /// It has a tag for each solid, or none. Fitting the spheres takes about a millisecond.
  Body(std::vector<Solid> solids, std::vector<PieceTag> tags);

  [[nodiscard]] bool empty() const { return block_count == 0; }
  [[nodiscard]] bool changes_with_width() const;
  /// The same body in another frame.
  [[nodiscard]] Body moved(const Pose& X_new_old) const;

  int block_count = 0;
  Vec3<float> centre{};  ///< With `radius`, one sphere around the pieces.
  float radius = 0;
  float reach = 0;                               ///< The farthest vertex or centre from the frame's origin.
  float axial_reach = 0;                         ///< The same from the frame's z axis.
  std::array<SphereBlock, kMaxBlocks> blocks{};  ///< Spare lanes repeat the last sphere.
  SphereBlock around_blocks{};                   ///< In each lane, one sphere around that block.
  std::shared_ptr<const Pieces> pieces;          ///< Null if it is empty.
  Rigid<float> X_body_pieces = kIdentity;

 private:
  void set(std::span<const Sphere> spheres, std::vector<Solid> solids, std::vector<PieceTag> tags);
  void measure_reach();
};

/// Spheres whose hull holds the solid, in its parent frame: its vertices, or the corners of a cylinder's box.
std::vector<Sphere> vertices_of(const Solid& solid);

/// At most 32 spheres that enclose the solids, insides included. Each run of eight lies close together.
std::vector<Sphere> cover(std::span<const Solid> solids);

}  // namespace duomind
