#include "motion/spline_changes.hpp"

#include "kinematics/forward.hpp"

namespace duomind {

void SplineChanges::descend(SplinePath& path, SplinePath::Points gradient, double stride) {
  // The gradient is smoothed along the path, and fades toward its ends, so that the limits allow the step.
  constexpr double kFadingPoints = 3;
  const double keep = random_->uniform(0.4, 0.95);
  gradient.front() = gradient.back() = Config::Zero();
  for (int index = 1; index < SplinePath::kLast; ++index) gradient[index] += keep * gradient[index - 1];
  for (int index = SplinePath::kLast - 1; index > 0; --index) gradient[index] += keep * gradient[index + 1];
  double steepest = 1e-9;
  for (int index = 1; index < SplinePath::kLast; ++index) {
    gradient[index] *= std::min(std::min(index, SplinePath::kLast - index) / kFadingPoints, 1.0);
    steepest = std::max(steepest, gradient[index].abs().maxCoeff());
  }
  for (int index = 1; index < SplinePath::kLast; ++index) path.points[index] -= gradient[index] * (stride / steepest);
}

void SplineChanges::straighten(SplinePath& path) {
  // Draws that overshoot make stretches which reach an end of the path, and whole corrections, more likely.
  constexpr int kOvershoot = 5, kShortest = 3;
  const int from = std::max(random_->below(SplinePath::kLast) - kOvershoot, 0);
  const int to = std::min(from + kShortest + random_->below(SplinePath::kLast + kOvershoot), SplinePath::kLast);
  const double share = std::min(random_->uniform(0.1, 1.4), 1.0);
  const Config shares = some_joints() * share, first = path.points[from], last = path.points[to];
  const bool to_line = random_->below(3) == 0;
  for (int index = from + 1; index < to; ++index) {
    Config& point = path.points[index];
    const Config target = to_line ? Config(first + (last - first) * (index - from) / (to - from))
                                  : Config(point.max(first.min(last)).min(first.max(last)));
    point += shares * (target - point);
  }
}

void SplineChanges::retime(SplinePath& path, double middle) {
  constexpr double kMostSpans = 4;
  const SplinePath old = path;
  const Config chosen = some_joints();
  const double shift = random_->uniform(-kMostSpans, kMostSpans);
  const auto heights = bump(middle);
  for (int index = 1; index < SplinePath::kLast; ++index) {
    const double source = std::clamp<double>(index + shift * heights[index], 0, SplinePath::kLast);
    path.points[index] += chosen * (point_along(old.points, source) - old.points[index]);
  }
}

void SplineChanges::swerve(SplinePath& path, double middle, double least) {
  constexpr int kInwardDraws = 6;
  const Chain& chain = limits_->arm().chain();
  const Pose& X_world_first = chain.link_joint(0).X_parent_joint;
  const Config here = point_along(path.points, std::clamp<double>(middle, 0, SplinePath::kLast));
  const double size = random_->uniform(least, 1);
  Config offset = Config::Zero();
  double nearest = kInfinity;
  for (int draws = random_->below(2) == 0 ? 1 : kInwardDraws; draws > 0; --draws) {
    Config drawn = some_joints();
    for (int joint = 0; joint < chain.size(); ++joint) drawn[joint] *= random_->uniform(-size, size);
    const Config there = limits_->clamp(here + drawn);
    const Eigen::Vector3d outward = tool_pose(chain, there.data()).translation() - X_world_first.translation();
    const double from_axis = outward.cross(X_world_first.linear().col(2)).norm();
    if (from_axis >= nearest) continue;
    nearest = from_axis;
    offset = there - here;
  }
  const auto heights = bump(middle);
  for (int index = 1; index < SplinePath::kLast; ++index) path.points[index] += offset * heights[index];
}

std::array<double, SplinePath::kSpans> SplineChanges::bump(double middle) {
  constexpr double kFromEnd = 1.5, kNarrowest = 3;
  middle = std::clamp(middle, kFromEnd, SplinePath::kLast - kFromEnd);
  const double width = random_->uniform(kNarrowest, SplinePath::kLast);
  const double before = std::min(width, middle), after = std::min(width, SplinePath::kLast - middle);
  std::array<double, SplinePath::kSpans> heights{};
  for (int index = 1; index < SplinePath::kLast; ++index) {
    const double share = std::max(1 - std::abs(index - middle) / (index < middle ? before : after), 0.0);
    heights[index] = share * share * (3 - 2 * share);
  }
  return heights;
}

Config SplineChanges::some_joints() {
  const int count = limits_->arm().joint_count(), halves = random_->below(3);
  Config chosen = Config::Zero();
  for (int joint = 0; joint < count; ++joint) chosen[joint] = random_->below(2) < halves ? 1 : 0;
  chosen[random_->below(count)] = 1;
  return chosen;
}

}  // namespace duomind
