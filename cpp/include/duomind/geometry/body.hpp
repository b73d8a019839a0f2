#pragma once

#include <array>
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

/// A rigid part of an arm, as spheres that enclose it.
struct Body {
  static constexpr int kMaxBlocks = 8;
  static constexpr int kMaxSpheres = kMaxBlocks * kLanes;

  Body() = default;
  explicit Body(std::span<const Sphere> spheres);

  [[nodiscard]] bool empty() const { return block_count == 0; }

  int block_count = 0;
  Vec3<float> centre{};  ///< With `radius`, one sphere around them all.
  float radius = 0;
  float reach = 0;                               ///< The farthest centre from the frame's origin.
  float axial_reach = 0;                         ///< The farthest centre from the frame's z axis.
  std::array<SphereBlock, kMaxBlocks> blocks{};  ///< Spare lanes repeat the last sphere.
  SphereBlock around_blocks{};                   ///< In each lane, one sphere around that block.
};

/// At most `count` spheres that enclose the solid as tightly as a regular grid can, in the solid's parent frame.
std::vector<Sphere> cover(const Solid& solid, int count);

}  // namespace duomind
