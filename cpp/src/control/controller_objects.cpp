// Objects that come and go while the arms work.
#include "duomind/common/errors.hpp"
#include "duomind/control/controller.hpp"
#include "duomind/motion/free_space.hpp"

namespace duomind {
namespace {

/// Keeps the indices of obstacles right once one has been removed.
struct Renumbering {
  int removed;

  void operator()(int& obstacle) const {
    if (obstacle >= removed) obstacle = obstacle == removed ? -1 : obstacle - 1;
  }
  void operator()(std::vector<Touch>& touches) const {
    for (Touch& touch : touches) (*this)(touch.obstacle);
    std::erase_if(touches, [](const Touch& touch) { return touch.obstacle < 0; });
  }
  void operator()(std::optional<Blocker>& blocker) const {
    if (!blocker || blocker->kind != Blocker::Kind::kObstacle) return;
    (*this)(blocker->index);
    if (blocker->index < 0) blocker.reset();
  }
  void operator()(Ticket& ticket) const {
    Move& move = ticket.move;
    for (std::vector<Touch>* touches : {&ticket.touches, &move.leaving, &move.arriving}) (*this)(*touches);
    for (Load* load : {&move.load, &move.load_after}) (*this)(load->object);
    ++move.scene_removals;
  }
  void operator()(ArmState& arm) const {
    (*this)(arm.load.object);
    (*this)(arm.touches);
    for (std::optional<Blocker>* blocker : {&arm.surface, &arm.obstruction, &arm.status.blocker}) (*this)(*blocker);
  }
};

/// Backing away is no excuse here: every body must keep the full distance all the way.
std::optional<int> body_too_near(Stretch stretch, const Shape& shape, float margin) {
  stretch.now = Stretch::kNever;
  return body_near_shape(stretch, kAllBodies, shape, margin);
}

}  // namespace

int Controller::add_object(Obstacle object) {
  if (!(object.mass > 0 && std::isfinite(object.mass))) throw InputError("an object's mass must be above zero");
  if (std::ranges::count(scene_->obstacles, object.name, &Obstacle::name) != 0) {
    throw InputError("the cell already has a fixture or object called " + object.name);
  }
  for (const Solid& piece : object.shape.pieces()) piece.check(object.name);
  const float margin = scene_->obstacle_margin;
  for (const ArmState& arm : arms_) {
    const Stretch claim = guard_.surroundings().arms[arm.index].claim;
    const std::optional<int> body = body_too_near(claim, object.shape, margin);
    if (!body) continue;
    const ArmModel& model = scene_->arms[arm.index];
    throw InputError(object.name + " would be in or too near the " + model.body_name(*body) + " of " + model.name() +
                     (moving(arm.index) ? ", or the space that it needs to stop" : ""));
  }

  auto scene = std::make_shared<Scene>(*scene_);
  const Shape& shape = scene->obstacles.emplace_back(std::move(object)).shape;
  guard_.add_obstacle(*scene);
  scene_ = std::move(scene);
  for (const auto& ticket : tickets_.all()) {
    if (ticket->open() && body_too_near(ticket->remaining().claim, shape, margin + move_pad(*scene_))) cancel(*ticket);
  }
  return static_cast<int>(scene_->obstacles.size()) - 1;
}

void Controller::remove_object(int object) {
  const Obstacle& removed = scene_->obstacles[checked_obstacle(*scene_, object)];
  if (removed.mass <= 0) throw InputError(removed.name + " is a fixture, and cannot be removed");
  for (const ArmState& arm : arms_) {
    const Ticket* ticket = tickets_.first_open(arm.index);
    const bool closing = ticket != nullptr && ticket->gripping && ticket->move.load_after.object == object;
    if (closing || arm.load.object == object) {
      throw InputError(removed.name + " cannot be removed while " + scene_->arms[arm.index].name() + " holds it");
    }
  }

  auto scene = std::make_shared<Scene>(*scene_);
  scene->obstacles.erase(scene->obstacles.begin() + object);
  ++scene->removals;
  for (const auto& ticket : tickets_.all()) {
    if (ticket->move.load_after.object == object) cancel(*ticket);
  }
  const Renumbering renumber{object};
  for (const auto& ticket : tickets_.all()) renumber(*ticket);
  guard_.remove_obstacle(*scene, object);
  scene_ = std::move(scene);
  for (ArmState& arm : arms_) renumber(arm);
  for (const ArmState& arm : arms_) guard_.publish(arm, now_);
}

}  // namespace duomind
