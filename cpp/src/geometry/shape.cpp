#include "duomind/geometry/shape.hpp"

#include "duomind/common/errors.hpp"

namespace duomind {
namespace {

/// The parts share the rest of a body's spheres.
constexpr int kMainSpheres = 32;

}  // namespace

Shape::Shape(const Solid& main, const std::vector<Solid>& walls, const std::vector<Solid>& parts)
    : main_(main), own_(walls), part_count_(static_cast<int>(parts.size())) {
  if (part_count_ > Body::kMaxSpheres - kMainSpheres) throw InputError("a shape has too many parts");
  if (walls.empty() && !parts.empty()) own_.push_back(main.moved_to(Pose::Identity()));
  own_.insert(own_.end(), parts.begin(), parts.end());
  placed_ = own_;
  move_to(main.pose());
}

void Shape::move_to(const Pose& pose) {
  main_ = main_.moved_to(pose);
  bounds_ = main_.bounds();
  for (std::size_t index = 0; index < own_.size(); ++index) {
    placed_[index] = own_[index].moved_to(pose * own_[index].pose());
    bounds_.include(placed_[index].bounds());
  }
}

std::vector<Sphere> Shape::spheres_at(const Pose& pose) const {
  std::vector<Sphere> spheres = cover(main_.moved_to(pose), kMainSpheres);
  for (const Solid& part : std::span(own_).last(part_count_)) {
    const int share = (Body::kMaxSpheres - kMainSpheres) / part_count_;
    std::ranges::copy(cover(part.moved_to(pose * part.pose()), share), std::back_inserter(spheres));
  }
  return spheres;
}

}  // namespace duomind
