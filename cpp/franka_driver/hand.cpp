#include "hand.hpp"

#include <thread>

namespace duomind::fr3 {

void Hand::ask(Request request) {
  std::thread([this, request = std::move(request)]() mutable {
    try {
      serve(request);
    } catch (const std::exception&) {
      request.fail();
    }
  }).detach();
}

void Hand::serve(Request& request) {
  if (request.verb() == "hand_connect") {
    auto connected = std::make_shared<const franka::Gripper>(request.next<std::string>());
    const std::scoped_lock lock(mutex_);
    gripper_ = std::move(connected);
    request.answer();
  } else if (request.verb() == "hand_read") {
    const franka::GripperState state = gripper()->readOnce();
    request.answer({to_text(state.width), to_text(state.max_width)});
  } else {
    const auto width = request.next<double>(), speed = request.next<double>();
    if (request.verb() == "hand_move") return request.answer({to_text(gripper()->move(width, speed))});
    const auto force = request.next<double>(), inner = request.next<double>(), outer = request.next<double>();
    request.answer({to_text(gripper()->grasp(width, speed, force, inner, outer))});
  }
}

std::shared_ptr<const franka::Gripper> Hand::gripper() {
  const std::scoped_lock lock(mutex_);
  if (!gripper_) throw std::logic_error("the hand is not connected");
  return gripper_;
}

}  // namespace duomind::fr3
