#include "duomind/geometry/shape.hpp"

#include <mutex>

#include "geometry/filling.hpp"

namespace duomind {

/// Most shapes are never held, so this is fitted on first use.
struct Shape::AsLoad {
  std::once_flag fitted;
  Body body;
};

Shape::Shape(const Solid& main, const std::vector<Solid>& walls, const std::vector<Solid>& parts)
    : main_(main), own_(walls), part_count_(static_cast<int>(parts.size())), as_load_(std::make_shared<AsLoad>()) {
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

Body Shape::body_at(const Pose& pose) const {
  std::call_once(as_load_->fitted, [&] {
    std::vector<Solid> solids = own_;
    std::vector<PieceTag> tags(solids.size());
    const bool is_container = main_.kind() != SolidKind::kHull && std::ssize(own_) - part_count_ > 1;
    if (own_.empty() || is_container) {
      solids.push_back(main_.moved_to(Pose::Identity()));
      tags.push_back(is_container ? kFilling : PieceTag{});
    }
    as_load_->body = Body(std::move(solids), std::move(tags));
  });
  return as_load_->body.moved(pose);
}

}  // namespace duomind
