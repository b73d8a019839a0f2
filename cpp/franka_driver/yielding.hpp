#pragma once

#include <franka/model.h>

#include "playback.hpp"

namespace duomind::fr3 {

/// Runs the compliance law for one arm, a millisecond at a time.
class Yielding {
 public:
  explicit Yielding(franka::Model model) : model_(std::move(model)) {}

  /// Adds to `setpoint` how far the arm yields to `force`, which acts on the tool along the base's axes.
  void add_to(Setpoint& setpoint, const franka::RobotState& state, const Eigen::Vector3d& force);

 private:
  franka::Model model_;
  Admittance<kJointCount> law_;
  Joints offset_ = Joints::Zero(), velocity_ = Joints::Zero();
  int restarts_ = 0;
};

}  // namespace duomind::fr3
