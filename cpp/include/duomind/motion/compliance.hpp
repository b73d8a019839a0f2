// How an arm under position control yields to force. Simulated and real robots run this same law.
#pragma once

#include <Eigen/Cholesky>
#include <Eigen/Core>
#include <algorithm>
#include <cmath>

#include "duomind/common/time.hpp"

namespace duomind {

/// The bound on the force in declared contact, unless another is asked for [N].
inline constexpr double kDefaultMaxForce = 15;

/// How an arm may depart from its trajectory. The newest one applies at once, even to a trajectory that plays late.
struct Compliance {
  double max_force = 0;    ///< It yields to more than this [N]. Zero for a stiff arm.
  double reach = 0;        ///< How far it may go from where it had yielded to when `claimed_at` last changed [m].
  Stamp claimed_at = 0;    ///< When its claim last covered its measured pose.
  bool may_return = true;  ///< False while another arm is on the way back to the trajectory.
  int restarts = 0;        ///< Rises when the trajectory starts afresh from the measured pose.
};

/// An admittance: the joint offset to add to a trajectory so that the force on the tool stays at its bound.
///
/// The offset is exactly zero until the force exceeds the bound. The tool then shifts without turning, as if a spring
/// of constant force pulled it back to the trajectory. It allocates nothing.
template <int kJoints>
class Admittance {
 public:
  using Joints = Eigen::Matrix<double, kJoints, 1>;
  /// Of the tool point: linear rows, then angular.
  using Jacobian = Eigen::Matrix<double, 6, kJoints>;

  /// Advances by `seconds`, and returns the offset.
  ///
  /// `force` acts on the tool, along the Jacobian's axes, and is free of the load's weight. `velocity` is the
  /// trajectory's. Take the Jacobian at the commanded joints, since noise in it becomes noise in the offset.
  Joints step(double seconds, const Compliance& compliance, const Jacobian& jacobian, const Eigen::Vector3d& force,
              const Joints& velocity) {
    if (compliance.restarts != restarts_) reset();
    restarts_ = compliance.restarts;
    if (compliance.claimed_at != claimed_at_) claimed_offset_ = inverse_ * shift_;
    claimed_at_ = compliance.claimed_at;
    const bool feels = compliance.max_force > 0 && force.allFinite();
    if (!yielding_ && !(feels && force.norm() > compliance.max_force)) return Joints::Zero();

    const Eigen::Matrix<double, 6, 6> damped =
        jacobian * jacobian.transpose() + kDamping * kDamping * Eigen::Matrix<double, 6, 6>::Identity();
    const Inverse inverse = jacobian.transpose() * damped.llt().solve(Eigen::Matrix<double, 6, 3>::Identity());
    const auto travel = [&](const Joints& change) {
      return std::max((jacobian.template topRows<3>() * change).norm(), kUpperArm * change.norm());
    };
    const auto length = [&](const Eigen::Vector3d& shift) { return std::max(shift.norm(), travel(inverse_ * shift)); };
    const double room = std::max(compliance.reach - travel(inverse_ * shift_ - claimed_offset_), 0.0);

    // Near a singularity, one shift soon takes quite other joints. That is motion too, and would feed on itself.
    const double drift = seconds * std::min(kMaxDrift, room / kDriftTime);
    inverse_ += (inverse - inverse_) * share_within(travel((inverse - inverse_) * shift_), drift);

    Eigen::Vector3d wanted =
        wanted_velocity(seconds, feels ? compliance.max_force : kDefaultMaxForce,
                        feels ? force : Eigen::Vector3d::Zero(), jacobian.template topRows<3>() * velocity);
    if (!compliance.may_return && wanted.dot(shift_) < 0) wanted -= shift_ * wanted.dot(shift_) / shift_.squaredNorm();
    constexpr double kLagSpeed = kMaxAcceleration * kReactionTime;
    const double stoppable = std::sqrt(kLagSpeed * kLagSpeed + 2 * kMaxAcceleration * room) - kLagSpeed;
    wanted *= share_within(length(wanted), std::min(kMaxSpeed, stoppable));

    Eigen::Vector3d acceleration = (wanted - velocity_) / kVelocityLag;
    acceleration *= share_within(length(acceleration), kMaxAcceleration);
    acceleration_ -= (acceleration - acceleration_) * std::expm1(-seconds / kAccelerationLag);
    velocity_ += acceleration_ * seconds;
    shift_ += velocity_ * seconds;
    yielding_ = true;
    if (shift_.norm() < kNothing && velocity_.norm() < kNothing / kVelocityLag) reset();
    return inverse_ * shift_;
  }

  /// For a robot that has stopped by itself, and will start again from its measured pose.
  void reset() {
    shift_ = velocity_ = acceleration_ = Eigen::Vector3d::Zero();
    claimed_offset_.setZero();
    contact_ = 0;
    yielding_ = false;
  }
  [[nodiscard]] bool yielding() const { return yielding_; }

 private:
  using Inverse = Eigen::Matrix<double, kJoints, 3>;

  /// Speed for each newton over the bound [m/s/N]. A higher one rings against a stiff surface, given the FR3's delay.
  static constexpr double kGain = 0.0012;
  static constexpr double kMaxSpeed = 0.25, kMaxAcceleration = 2.5;  // m/s, m/s²
  /// How fast a change of posture alone may move the offset [m/s], and how long it takes over the last of its reach
  /// [s].
  static constexpr double kMaxDrift = 0.06, kDriftTime = 0.04;
  /// These keep the joints' jerk inside the FR3's limit [s].
  static constexpr double kVelocityLag = 0.007, kAccelerationLag = 0.003;
  static constexpr double kReactionTime = 0.025, kReturnTime = 0.03, kContactMemory = 0.15;  // s
  /// Force across the shift, up to this share of that along it, is taken for friction.
  static constexpr double kFriction = 1.2;
  /// A smaller shift has no direction to speak of [m].
  static constexpr double kShallow = 2e-4;
  static constexpr double kNothing = 1e-8;  // m
  static constexpr double kDamping = 0.02;
  /// Near a singularity the elbow moves further than the tool, by about this much a radian [m].
  static constexpr double kUpperArm = 0.3;

  static double share_within(double value, double bound) { return value > bound ? bound / value : 1; }

  Eigen::Vector3d wanted_velocity(double seconds, double bound, Eigen::Vector3d force, const Eigen::Vector3d& planned) {
    const double magnitude = force.norm();
    const bool deep = shift_.norm() > kShallow;
    const Eigen::Vector3d outward = (deep ? shift_ : force).normalized();
    if (const double along = force.dot(outward); deep && along > 0) {
      // Otherwise a tool that wipes would trail its path by as much as it presses in.
      const Eigen::Vector3d across = force - along * outward;
      force = magnitude * (force - across * share_within(across.norm(), kFriction * along)).normalized();
    }
    // Cancelling the trajectory's motion into the surface leaves the feedback only the surface's own slope to follow.
    const double pressing = force.dot(outward) / bound;
    if (pressing > 0.5) normal_ = outward;
    // A tool that springs back past its trajectory has left the surface, and must not be held back from leaving.
    const bool has_left = pressing < -0.1 || outward.dot(normal_) < 0;
    const double kept = has_left ? 0 : contact_ * std::exp(-seconds / kContactMemory);
    contact_ = std::max(kept, std::min(2.5 * (pressing - 0.5), 1.0));
    const Eigen::Vector3d pushed = shift_ + kReturnTime * (kGain * force - contact_ * planned.dot(outward) * outward);
    // A tool that has come free returns the faster, the faster its trajectory goes.
    const double pull = kGain * bound + (1 - contact_) * (1 - contact_) * planned.norm() / 2;
    const Eigen::Vector3d pulled = pushed * (1 - share_within(pushed.norm(), kReturnTime * pull));
    return (pulled - shift_) / kReturnTime;
  }

  /// Of the tool from the trajectory, and their rates.
  Eigen::Vector3d shift_ = Eigen::Vector3d::Zero(), velocity_ = shift_, acceleration_ = shift_;
  Inverse inverse_ = Inverse::Zero();  ///< From a shift to its offset.
  Joints claimed_offset_ = Joints::Zero();
  Eigen::Vector3d normal_ = shift_;  ///< Of the surface that it last pressed on.
  Stamp claimed_at_ = 0;
  int restarts_ = 0;
  double contact_ = 0;  ///< From 0, with the tool free, to 1, with the force at its bound.
  bool yielding_ = false;
};

/// What an arm holds, besides its tool, in the frame of its last joint.
struct Payload {
  double mass = 0;
  Eigen::Vector3d centre = Eigen::Vector3d::Zero();
  Eigen::Matrix3d inertia = Eigen::Matrix3d::Zero();  ///< About the centre.

  /// The mass that a real robot is told of, which takes a pause. An FR3 sags under 0.2 kg by half a millimetre.
  [[nodiscard]] double told_mass() const { return mass > 0.2 ? mass : 0; }
};

}  // namespace duomind
