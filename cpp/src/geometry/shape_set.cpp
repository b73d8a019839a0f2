#include "duomind/geometry/shape_set.hpp"

#include <string>

#include "duomind/common/errors.hpp"

namespace duomind {

ShapeSet::Entry::Entry(Shape placed)
    : shape(std::move(placed)),
      outline(shape),
      centre(shape.pose() * shape.main().centre()),
      top(support_point(shape.main(), Eigen::Vector3d::UnitZ()).z()),
      bottom(support_point(shape.main(), -Eigen::Vector3d::UnitZ()).z()),
      radius(Outline::radius(shape, centre.head<2>())),
      width(outline.width()) {}

ShapeSet::ShapeSet(std::span<const Shape> shapes) {
  entries_.reserve(shapes.size());
  for (const Shape& shape : shapes) entries_.push_back(std::make_shared<const Entry>(shape));
}

const ShapeSet::Entry& ShapeSet::at(int index) const {
  if (index < 0 || index >= size()) throw InputError("there is no shape " + std::to_string(index));
  return *entries_[index];
}

void ShapeSet::move(int index, const Pose& pose) {
  if (at(index).shape.pose().affine() == pose.affine()) return;
  Shape moved = at(index).shape;
  moved.move_to(pose);
  entries_[index] = std::make_shared<const Entry>(std::move(moved));
}

ShapeSet::FirstHit ShapeSet::cast_ray(const Eigen::Vector3d& origin, const Eigen::Vector3d& direction,
                                      std::span<const int> among) const {
  FirstHit first;
  for (const int index : among) {
    const Hit hit = duomind::cast_ray(at(index).shape, origin, direction, first.distance);
    if (hit.distance < first.distance) first = {hit, index};
  }
  return first;
}

std::vector<ShapeSet::Overlap> ShapeSet::overlaps(const ShapeSet& others, double depth) const {
  std::vector<Overlap> found;
  for (int a = 0; a < size(); ++a) {
    for (int b = 0; b < (&others == this ? a : others.size()); ++b) {
      const ShapeProximity pair = proximity(entries_[a]->shape, others.entries_[b]->shape, -depth);
      if (pair.distance < -depth) found.push_back({pair, a, b});
    }
  }
  return found;
}

}  // namespace duomind
