#include "motion/spline_path.hpp"

namespace duomind {

SplinePath SplinePath::along(std::span<const Config> path) {
  const auto last = static_cast<double>(path.size() - 1);
  SplinePath spline;
  for (int span = 0; span < kSpans; ++span) {
    const auto at = [&](double share) { return point_along(path, last * (span + share) / kSpans); };
    spline.points[span] = 2 * at(0.5) - (at(0) + at(1)) / 2;
  }
  spline.points.front() = path.front();
  spline.points.back() = path.back();
  return spline;
}

Config SplinePath::at(double share) const {
  const int span = std::min(static_cast<int>(share * kSpans), kSpans - 1);
  const auto [before, _, after] = weights(share * kSpans - span);
  return point(span) + before * (point(span - 1) - point(span)) + after * (point(span + 1) - point(span));
}

std::vector<Config> SplinePath::sampled(int ticks) const {
  std::vector<Config> path{points.front()};
  for (int tick = 1; tick < ticks; ++tick) path.push_back(at(static_cast<double>(tick) / ticks));
  path.push_back(points.back());
  return path;
}

bool SplinePath::fit(const StepLimits& limits, const Config& shares, double ticks) {
  // What is left unused of the acceleration is what lets an arm begin to brake without leaving its path.
  constexpr double kSpeedShare = 0.99, kAccelerationShare = 0.97;
  constexpr double kLeastRoom = 1e-12;
  const double span = ticks / kSpans;
  const Config change = kAccelerationShare * span * span * shares * limits.change();
  Config fastest = Config::Zero();
  for (int joint = 0; joint < limits.arm().joint_count(); ++joint) {
    fastest[joint] = kSpeedShare * span * kTickSeconds * limits.arm().chain().joint(joint).limits.speed;
  }
  for (int index = 1; index + 1 < kSpans; ++index) points[index] = limits.clamp(points[index]);

  // The steps go midway between the nearest ones above and below that change slowly enough.
  Points above, below, largest;
  for (int index = 1; index < kSpans; ++index) {
    largest[index] = fastest.min(change * std::min(index, kSpans - index));
    above[index] = below[index] = (points[index] - points[index - 1]).min(largest[index]).max(-largest[index]);
  }
  const auto spread = [&](int index, int from) {
    above[index] = above[index].max(above[from] - change);
    below[index] = below[index].min(below[from] + change);
  };
  for (int index = 2; index < kSpans; ++index) spread(index, index - 1);
  for (int index = kSpans - 2; index > 0; --index) spread(index, index + 1);
  Points& steps = above;
  Config covered = Config::Zero(), farthest = Config::Zero();
  for (int index = 1; index < kSpans; ++index) {
    steps[index] = (above[index] + below[index]) / 2;
    covered += steps[index];
    farthest += largest[index];
  }

  // What is then missing comes from a blend with the fastest motion, which is within the limits too.
  const Config missing = points.back() - points.front() - covered;
  const Config way = (missing < 0).select(Config::Constant(-1), 1);
  const Config blend = missing.abs() / (farthest - way * covered).max(kLeastRoom);
  bool fits = (blend <= 1).all();
  for (int index = 1; index + 1 < kSpans; ++index) {
    points[index] = points[index - 1] + steps[index] + blend * (way * largest[index] - steps[index]);
    fits &= (points[index] >= limits.lower().min(points.front()) - kLeastRoom).all() &&
            (points[index] <= limits.upper().max(points.front()) + kLeastRoom).all();
  }
  return fits;
}

double SplinePath::effort(const StepLimits& limits, double ticks, Points* gradient) const {
  // An arm that is at its limit of acceleration has none left to brake with.
  constexpr double kBendWeight = 3;
  constexpr double kSpeedingWeight = 20, kEnvelopeShare = 0.95;
  // Below this step [rad], the slope of the travel fades, or it would flip from one try to the next.
  constexpr double kSoftStep = 0.01;
  const Chain& chain = limits.arm().chain();
  const double span_seconds = kEnvelopeShare * kTickSeconds * ticks / kSpans;
  Config sum = Config::Zero();
  for (int index = 0; index <= kLast; ++index) {
    const Config step = point(index + 1) - point(index), bend = step - (point(index) - point(index - 1));
    sum += step.abs() + kBendWeight * bend.square();
    for (int joint = 0; joint < chain.size(); ++joint) {
      const SpeedEnvelope& envelope = chain.envelope(joint);
      const double middle = point(index)[joint] + step[joint] / 2;
      const double room = step[joint] > 0 ? envelope.upper() - middle : middle - envelope.lower();
      const double speed = std::min(std::abs(step[joint]) / span_seconds, envelope.top_speed());
      if (envelope.allows(speed, room)) continue;
      sum[joint] += kSpeedingWeight * span_seconds * (speed - envelope.speed_within(room));
    }
    if (gradient == nullptr) continue;
    const Config slope = (step / kSoftStep).min(1.0).max(-1.0), pull = 2 * kBendWeight * bend;
    (*gradient)[std::min(index + 1, kLast)] += slope + pull;
    (*gradient)[index] -= slope + 2 * pull;
    (*gradient)[std::max(index - 1, 0)] += pull;
  }
  return sum.sum();
}

}  // namespace duomind
