#pragma once

#include <franka/gripper.h>

#include <memory>
#include <mutex>

#include "request.hpp"

namespace duomind::fr3 {

/// A Franka Hand. Every call to it waits, so each request has a thread of its own.
///
/// - `hand_connect ADDRESS`
/// - `hand_read` answers with the width and the greatest width, once the hand next reports them.
/// - `hand_move WIDTH SPEED` and `hand_grasp WIDTH SPEED FORCE INNER OUTER` answer whether they succeeded.
class Hand {
 public:
  void ask(Request request);

 private:
  void serve(Request& request);
  std::shared_ptr<const franka::Gripper> gripper();

  std::mutex mutex_;
  std::shared_ptr<const franka::Gripper> gripper_;
};

}  // namespace duomind::fr3
