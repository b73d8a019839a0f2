#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <span>
#include <vector>

#include "duomind/geometry/solid.hpp"

namespace duomind {

/// A cube of a grid along the world's axes, with points in it.
struct Voxel {
  using Index = std::array<int, 3>;

  Index index;  ///< Its lowest corner, in voxels.
  int points = 0;
  Vec3<float> offsets{};  ///< The sum of theirs from that corner, in voxels.

  /// The mean of its points, for voxels of that side [m].
  [[nodiscard]] Vec3<float> mean(float side) const { return scaled(corner() + scaled(offsets, 1.0F / points), side); }
  [[nodiscard]] Vec3<float> corner() const {
    return {static_cast<float>(index[0]), static_cast<float>(index[1]), static_cast<float>(index[2])};
  }
};

/// A box along the world's axes.
struct AlignedBox {
  Vec3<float> low, high;

  [[nodiscard]] Bounds bounds() const { return {low, high}; }
  [[nodiscard]] Solid solid() const;
  [[nodiscard]] Vec3<float> nearest_to(const Vec3<float>& point) const {
    return {std::clamp(point.x, low.x, high.x), std::clamp(point.y, low.y, high.y), std::clamp(point.z, low.z, high.z)};
  }
};

/// What a sensor sees and the scene does not explain: occupied voxels, in a tree of boxes. A leaf is a box that voxels
/// fill. It never changes, so threads may share it.
class PointCloud {
 public:
  /// No two `voxels` may have the same index. The true surface may lie `padding` from them [m].
  PointCloud(std::vector<Voxel> voxels, float side, float padding);

  [[nodiscard]] std::span<const Voxel> voxels() const { return voxels_; }
  [[nodiscard]] float side() const { return side_; }
  [[nodiscard]] float padding() const { return padding_; }

  /// The first leaf for which `near(box, is_leaf)` holds, as it does for every box around it; or null.
  template <class Near>
  const AlignedBox* find_leaf(Near&& near) const {
    for (int index = 0; index < std::ssize(nodes_);) {
      const Node& node = nodes_[index];
      const bool is_leaf = node.next == index + 1;
      if (!near(node.box, is_leaf)) {
        index = node.next;
      } else if (is_leaf) {
        return &node.box;
      } else {
        ++index;
      }
    }
    return nullptr;
  }
  /// The leaf that is nearest to the point, or null if none is within `range`.
  [[nodiscard]] const AlignedBox* nearest_leaf(const Vec3<float>& point, float range) const;

 private:
  struct Node {
    AlignedBox box;
    int next;  ///< The first node after all those inside it.
  };

  void add_nodes(std::span<Voxel> voxels);

  std::vector<Voxel> voxels_;
  std::vector<Node> nodes_;  ///< Depth first.
  float side_, padding_;
};

/// One for each source.
using PointClouds = std::vector<std::shared_ptr<const PointCloud>>;

}  // namespace duomind
