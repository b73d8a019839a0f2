#include "kinematics/dls.hpp"

#include <limits>

#include "common/errors.hpp"
#include "kinematics/descent.hpp"

namespace duomind {
namespace {

// Lengths are in levers.
constexpr double kLongestCorrection = 0.5;
constexpr double kPostureGain = 0.3;
/// How sharply the tool's path bends at a singularity. With less damping than this times the error, an arm that
/// strains toward a target out of reach overshoots the singularity and shakes.
constexpr double kCurvature = 1.0;
constexpr double kLeastDamping = 1e-10;
/// This near a limit, in rad or m, a joint is given only what it can do in one tick, so that it holds no other back.
constexpr double kLimitZone = 0.05;

/// Damps only as far as the arm is weak in the direction that the error asks for.
Twist<double> solve_adaptively(const Gram<double>& gram, const Twist<double>& error) {
  const Twist<double> force = solve_damped(gram, kLeastDamping, error);
  const double needed = kCurvature * std::sqrt(inner(error, error));
  const double work = inner(force, error);
  const double effort = inner(force, force);
  // work / effort is the squared singular value along the error.
  if (work >= needed * effort) return force;
  return solve_damped(gram, kLeastDamping + needed - work / effort, error);
}

bool within_tolerance(const Twist<double>& error, double lever_length) {
  // A little inside, so that a check with other rounding agrees.
  constexpr double kShare = 0.9;
  const auto shorter = [&](int first, double limit) {
    const Vec3<double> part{error[first], error[first + 1], error[first + 2]};
    return dot(part, part) < kShare * limit * limit;
  };
  return shorter(3, kIkRotationTolerance) && shorter(0, kIkPositionTolerance / lever_length);
}

}  // namespace

Pose jacobian(const Chain& chain, const double* q, double* J_6xn_row_major) noexcept {
  PerJoint<Twist<double>> columns;
  const Rigid<double> tool = jacobian_columns(chain, q, 1.0, columns.data());
  const int size = chain.size();
  for (int joint = 0; joint < size; ++joint) {
    for (int row = 0; row < 6; ++row) J_6xn_row_major[row * size + joint] = columns[joint][row];
  }
  return to_pose(tool);
}

void dls_displacement(const Chain& chain, const double* q, const Pose& X_base_target, double* dq) noexcept {
  Task<double> task(chain, q, to_rigid<double>(X_base_target));
  const double pull = kPostureGain * task.clamp_error(kLongestCorrection);
  PerJoint<double> low, high;
  for (int joint = 0; joint < chain.size(); ++joint) {
    const SpeedEnvelope& envelope = chain.envelope(joint);
    low[joint] = -max(kTickSeconds * envelope.speed_down(q[joint]), q[joint] - envelope.lower() - kLimitZone);
    high[joint] = max(kTickSeconds * envelope.speed_up(q[joint]), envelope.upper() - q[joint] - kLimitZone);
    dq[joint] = pull * std::clamp(chain.posture()[joint] - q[joint], -1.0, 1.0);
    account_for(task, joint, dq[joint]);
  }
  bounded_step(task, low.data(), high.data(), chain.size(), solve_adaptively, dq);
}

void ik_step(const Chain& chain, const double* q, const Pose& X_base_target, double* q_next) noexcept {
  PerJoint<double> dq, low, high;
  dls_displacement(chain, q, X_base_target, dq.data());
  double scale = 1;
  for (int joint = 0; joint < chain.size(); ++joint) {
    low[joint] = -kTickSeconds * chain.envelope(joint).speed_down(q[joint]);
    high[joint] = kTickSeconds * chain.envelope(joint).speed_up(q[joint]);
    const double allowed = dq[joint] < 0 ? low[joint] : high[joint];
    if (std::abs(dq[joint]) * scale > std::abs(allowed)) scale = allowed / dq[joint];
  }
  for (int joint = 0; joint < chain.size(); ++joint) {
    const JointLimits& limits = chain.joint(joint).limits;
    const double inside = min(max(q[joint] + scale * dq[joint], limits.lower), limits.upper);
    // The last word, whatever the solver gave.
    q_next[joint] = min(max(inside, q[joint] + low[joint]), q[joint] + high[joint]);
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

bool refine_ik(const Chain& chain, const Pose& X_base_target, double* q) noexcept {
  constexpr int kMostIterations = 60;
  constexpr int kPatience = 4;
  constexpr double kProgress = 0.8;
  const Rigid<double> target = to_rigid<double>(X_base_target);
  const auto keep_inside = [&](double* positions) {
    for (int joint = 0; joint < chain.size(); ++joint) {
      positions[joint] = std::clamp(positions[joint], chain.envelope(joint).lower(), chain.envelope(joint).upper());
    }
  };
  keep_inside(q);
  PerJoint<double> trial;
  std::copy_n(q, chain.size(), trial.begin());
  double least_cost = std::numeric_limits<double>::infinity();
  double milestone = least_cost;
  for (int iteration = 0, stalled = 0; iteration < kMostIterations; ++iteration) {
    Task<double> task(chain, trial.data(), target);
    const double cost = inner(task.error, task.error);
    const bool solved = within_tolerance(task.error, lever(chain));
    if (solved || cost < least_cost) {
      least_cost = cost;
      std::copy_n(trial.begin(), chain.size(), q);
    }
    if (solved) return true;
    if (cost < kProgress * milestone) {
      milestone = cost;
      stalled = 0;
    } else if (++stalled == kPatience) {
      break;
    }
    descend(chain, task, 3, trial.data());
    keep_inside(trial.data());  // Rounding can leave a pinned joint a last digit outside.
  }
  return false;
}

}  // namespace duomind
