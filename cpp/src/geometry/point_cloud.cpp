#include "duomind/geometry/point_cloud.hpp"

#include "geometry/voxel_grid.hpp"

namespace duomind {

Solid AlignedBox::solid() const {
  const Eigen::Vector3d from(low.x, low.y, low.z), to(high.x, high.y, high.z);
  return {SolidKind::kBox, (to - from) / 2, Pose(Eigen::Translation3d((from + to) / 2))};
}

PointCloud::PointCloud(std::vector<Voxel> voxels, float side, float padding)
    : voxels_(std::move(voxels)), side_(side), padding_(padding) {
  if (!voxels_.empty()) add_nodes(voxels_);
}

void PointCloud::add_nodes(std::span<Voxel> voxels) {
  const VoxelGroup group(voxels);
  const std::size_t index = nodes_.size();
  nodes_.push_back({group.box(side_), 0});
  if (!group.fills_box()) {
    for (const std::span<Voxel> half : group.split()) add_nodes(half);
  }
  nodes_[index].next = static_cast<int>(nodes_.size());
}

const AlignedBox* PointCloud::nearest_leaf(const Vec3<float>& point, float range) const {
  const AlignedBox* nearest = nullptr;
  float least_squared = range * range;
  find_leaf([&](const AlignedBox& box, bool is_leaf) {
    const Vec3<float> apart = box.nearest_to(point) - point;
    if (dot(apart, apart) >= least_squared) return false;
    if (!is_leaf) return true;
    nearest = &box;
    least_squared = dot(apart, apart);
    return false;
  });
  return nearest;
}

}  // namespace duomind
