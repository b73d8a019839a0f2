#include "duomind/geometry/body.hpp"

#include <limits>
#include <string>

#include "duomind/common/errors.hpp"

namespace duomind {
namespace {

/// Steps toward the farthest sphere by ever less, which converges on the centre of the smallest enclosing one.
Sphere enclose(std::span<const Sphere> spheres) {
  constexpr int kSteps = 200;
  Sphere around{spheres.front().centre, 0};
  for (int step = 1;; ++step) {
    const auto extent = [&](const Sphere& sphere) { return (sphere.centre - around.centre).norm() + sphere.radius; };
    const Sphere& farthest = *std::ranges::max_element(spheres, {}, extent);
    around.radius = extent(farthest);
    if (step == kSteps) return around;
    around.centre += (farthest.centre - around.centre) / (step + 1);
  }
}

void set_lane(SphereBlock& block, int lane, const Sphere& sphere) {
  block.centre.x[lane] = static_cast<float>(sphere.centre.x());
  block.centre.y[lane] = static_cast<float>(sphere.centre.y());
  block.centre.z[lane] = static_cast<float>(sphere.centre.z());
  block.radius[lane] = static_cast<float>(sphere.radius);
}

}  // namespace

Body::Body(std::span<const Sphere> spheres) {
  if (spheres.empty()) return;
  if (spheres.size() > kMaxSpheres) {
    throw InputError("a body has " + std::to_string(spheres.size()) + " spheres; the limit is " +
                     std::to_string(kMaxSpheres));
  }
  const int count = static_cast<int>(spheres.size());
  block_count = (count + kLanes - 1) / kLanes;
  for (int index = 0; index < block_count * kLanes; ++index) {
    const Sphere& sphere = spheres[std::min(index, count - 1)];
    const Eigen::Vector3f at = sphere.centre.cast<float>();
    set_lane(blocks[index / kLanes], index % kLanes, sphere);
    reach = std::max(reach, at.norm());
    axial_reach = std::max(axial_reach, at.head<2>().norm());
  }
  for (int first = 0; first < count; first += kLanes) {
    set_lane(around_blocks, first / kLanes, enclose(spheres.subspan(first, std::min(kLanes, count - first))));
  }
  const Sphere around = enclose(spheres);
  const Eigen::Vector3f at = around.centre.cast<float>();
  centre = {at.x(), at.y(), at.z()};
  radius = static_cast<float>(around.radius);
}

std::vector<Sphere> cover(const Solid& solid, int count) {
  const Eigen::Array3d half = solid.half_extents();
  if (solid.kind() == SolidKind::kSphere) return {{solid.pose().translation(), half.x()}};

  Eigen::Array3i grid = Eigen::Array3i::Ones();
  double least_excess = std::numeric_limits<double>::infinity();
  for (int x = 1; x <= count; ++x) {
    for (int y = 1; x * y <= count; ++y) {
      for (int z = 1; x * y * z <= count; ++z) {
        const Eigen::Array3d cell = half / Eigen::Array3d(x, y, z);
        const double excess = cell.matrix().norm() - cell.minCoeff();
        if (excess < least_excess) {
          least_excess = excess;
          grid = {x, y, z};
        }
      }
    }
  }

  const Eigen::Array3d cell = half / grid.cast<double>();
  std::vector<Sphere> spheres;
  for (int index = 0; index < grid.prod(); ++index) {
    const Eigen::Array3i place(index % grid.x(), index / grid.x() % grid.y(), index / grid.x() / grid.y());
    const Eigen::Array3d centre = (2 * place.cast<double>() + 1) * cell - half + solid.centre().array();
    spheres.push_back({solid.pose() * centre.matrix(), cell.matrix().norm()});
  }
  return spheres;
}

}  // namespace duomind
