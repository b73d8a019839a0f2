#include "duomind/kinematics/dls.hpp"

#include "duomind/common/errors.hpp"
#include "kinematics/descent.hpp"

namespace duomind {
namespace {

// Lengths are in levers.
constexpr double kLongestCorrection = 0.5;
constexpr double kPostureGain = 0.3;
/// How sharply the tool's path bends at a singularity. With less damping than this times the error, an arm that
/// strains toward a target out of reach overshoots the singularity and shakes.
constexpr double kCurvature = 1.0;
constexpr double kLeastDamping = 1e-5;
/// This near a limit, in rad or m, a joint is given only what it can do in one tick, so that it holds no other back.
constexpr double kLimitZone = 0.05;

/// The longest correction toward an end of the range that lies this far away.
double room(const SpeedEnvelope& envelope, double distance) {
  const double before_zone = distance - kLimitZone;
  if (before_zone > kTickSeconds * envelope.top_speed()) [[likely]]
    return before_zone;
  return max(before_zone, kTickSeconds * envelope.speed_within(distance));
}

}  // namespace

Pose jacobian(const Chain& chain, const double* q, double* J_6xn_row_major) noexcept {
  PerJoint<Twist<double>> columns;
  const Rigid<double> tool = jacobian_columns(chain, q, 1.0, columns.data()).rigid();
  const int size = chain.size();
  for (int joint = 0; joint < size; ++joint) {
    const std::array<double, 6> column = columns[joint].entries();
    for (int row = 0; row < 6; ++row) J_6xn_row_major[row * size + joint] = column[row];
  }
  return to_pose(tool);
}

void dls_displacement(const Chain& chain, const double* q, const Pose& X_base_target, double* dq) noexcept {
  Task<double> task(chain, q, to_rigid<double>(X_base_target));
  const double length = std::sqrt(task.clamp_error(kLongestCorrection));
  BoundedStep<double> step(task);
  for (int joint = 0; joint < chain.size(); ++joint) {
    const SpeedEnvelope& envelope = chain.envelope(joint);
    const double low = -room(envelope, q[joint] - envelope.lower());
    const double high = room(envelope, envelope.upper() - q[joint]);
    const double drift = kPostureGain * length * min(max(chain.to_posture(joint, q[joint]), -1.0), 1.0);
    step.bound(joint, low, high, min(max(drift, low), high));
  }
  const int passes = 3 * chain.size();
  const double full_damping = kCurvature * length;
  const Twist<double> force = step.solve(kLeastDamping, passes);
  // Damp only as far as the arm is weak. Along one singular direction, work / effort is the squared singular value.
  const double work = max(inner(force, task.error), 0.0);
  const double effort = inner(force, force);
  if (work < full_damping * effort) step.solve(kLeastDamping + full_damping - work / effort, passes);
  for (int joint = 0; joint < chain.size(); ++joint) dq[joint] = step[joint];
}

void ik_step(const Chain& chain, const double* q, const Pose& X_base_target, double* q_next) noexcept {
  PerJoint<double> dq, allowed;
  dls_displacement(chain, q, X_base_target, dq.data());
  const int size = chain.size();
  double share = 1;
  for (int joint = 0; joint < size; ++joint) {
    const SpeedEnvelope& envelope = chain.envelope(joint);
    const double below = q[joint] - envelope.lower();
    const double above = envelope.upper() - q[joint];
    // The distance ahead, chosen without a branch, which would be guessed wrong half the time.
    const double ahead = std::array{below, above}[dq[joint] > 0 ? 1 : 0];
    const bool outside = min(below, above) <= 0;
    allowed[joint] = std::abs(dq[joint]);
    if (!outside && envelope.allows(allowed[joint] * (1 / kTickSeconds), ahead)) continue;
    // From outside the range the only way is inward.
    allowed[joint] = kTickSeconds * envelope.speed_within(outside ? max(below, above) : ahead);
    share = min(allowed[joint] / std::abs(dq[joint]), share);
  }
  for (int joint = 0; joint < size; ++joint) {
    const JointLimits& limits = chain.joint(joint).limits;
    // The last word, whatever the solver gave.
    const double inside = min(max(q[joint] + share * dq[joint], limits.lower), limits.upper);
    q_next[joint] = min(max(inside, q[joint] - allowed[joint]), q[joint] + allowed[joint]);
  }
}

void check_near_limits(const Chain& chain, const double* q) {
  for (int index = 0; index < chain.size(); ++index) {
    const JointLimits& limits = chain.joint(index).limits;
    const double value = q[index];
    if (limits.lower <= value && value <= limits.upper) continue;
    const SpeedEnvelope& envelope = chain.envelope(index);
    if (value + kTickSeconds * envelope.speed_up(value) >= limits.lower &&
        value - kTickSeconds * envelope.speed_down(value) <= limits.upper) {
      continue;
    }
    throw InputError("joint '" + chain.joint(index).name + "' is at " + std::to_string(value) +
                     ", outside its limits of " + std::to_string(limits.lower) + " to " + std::to_string(limits.upper));
  }
}

bool refine_ik(const Chain& chain, const Pose& X_base_target, double* q, Match match) noexcept {
  return converge(chain, Range(chain), X_base_target, match, q);
}

}  // namespace duomind
