#include "yielding.hpp"

#include <franka/rate_limiting.h>

#include <utility>

namespace duomind::fr3 {

void Yielding::add_to(Setpoint& setpoint, const franka::RobotState& state, const Eigen::Vector3d& force) {
  // A trajectory that restarts has the offset in it, so the law's step to zero is no motion.
  if (std::exchange(restarts_, setpoint.compliance.restarts) != setpoint.compliance.restarts) {
    offset_ = velocity_ = Joints::Zero();
  }
  setpoint.position += offset_;

  Admittance<kJointCount>::Jacobian jacobian = decltype(jacobian)::Zero();
  if (setpoint.compliance.max_force > 0 || law_.yielding()) {
    std::array<double, kJointCount> commanded{};
    Joints::Map(commanded.data()) = setpoint.position;
    const auto columns = model_.zeroJacobian(franka::Frame::kEndEffector, commanded, state.F_T_EE, state.EE_T_K);
    jacobian = decltype(jacobian)::Map(columns.data());
  }
  const Joints offset = law_.step(franka::kDeltaT, setpoint.compliance, jacobian, force, setpoint.velocity.matrix());
  const Joints velocity = (offset - offset_) / franka::kDeltaT;
  setpoint.velocity += (velocity_ + velocity) / 2;
  setpoint.acceleration += (velocity - velocity_) / franka::kDeltaT;
  offset_ = offset;
  velocity_ = velocity;
}

}  // namespace duomind::fr3
