#include "kinematics/descent.hpp"

#include <limits>

#include "duomind/kinematics/dls.hpp"

namespace duomind {
namespace {

bool within_tolerance(const Twist<double>& error, double lever_length) {
  // A little inside, so that a check with other rounding agrees.
  constexpr double kShare = 0.9;
  const auto shorter = [](const Vec3<double>& part, double limit) { return dot(part, part) < kShare * limit * limit; };
  return shorter(unpack(error.angular), kIkRotationTolerance) &&
         shorter(unpack(error.linear), kIkPositionTolerance / lever_length);
}

}  // namespace

bool converge(const Chain& chain, const Range& range, const Pose& X_base_target, Match match, double* q,
              double longest_error) noexcept {
  constexpr int kMostIterations = 60;
  constexpr int kPasses = 4;
  constexpr int kPatience = 4;
  constexpr double kProgress = 0.8;
  const Rigid<double> target = to_rigid<double>(X_base_target);
  for (int joint = 0; joint < chain.size(); ++joint) q[joint] = range.clamp(joint, q[joint]);
  PerJoint<double> trial;
  std::copy_n(q, chain.size(), trial.begin());
  double least_cost = std::numeric_limits<double>::infinity();
  double milestone = least_cost;
  for (int iteration = 0, stalled = 0; iteration < kMostIterations; ++iteration) {
    Task<double> task(chain, trial.data(), target, match);
    const double cost = inner(task.error, task.error);
    const bool solved = within_tolerance(task.error, lever(chain));
    if (solved || cost < least_cost) {
      least_cost = cost;
      std::copy_n(trial.begin(), chain.size(), q);
    }
    if (solved) return true;
    if (least_cost > longest_error * longest_error) break;
    if (cost < kProgress * milestone) {
      milestone = cost;
      stalled = 0;
    } else if (++stalled == kPatience) {
      break;
    }
    descend(task, range, kPasses, trial.data());
  }
  return false;
}

}  // namespace duomind
