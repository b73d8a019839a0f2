#include "motion/speed_profile.hpp"

namespace duomind {
namespace {

constexpr double kNegligible = 1e-12;

/// Lengths along the curve are in seconds at top speed, which puts joints, rails and fingers on one scale.
Config length_scale(const ArmModel& arm) {
  Config speeds = Config::Ones();
  for (int joint = 0; joint < arm.joint_count(); ++joint) speeds[joint] = arm.chain().joint(joint).limits.speed;
  speeds[kWidth] = std::max(arm.width_speed(), kNegligible);
  return speeds.inverse();
}

}  // namespace

SpeedProfile::Piece::Piece(const Effort& acceleration, const Effort& torque, double length) {
  Rows standing, steady, speeding;
  standing << acceleration.standing, torque.standing;
  steady << acceleration.steady, torque.steady;
  speeding << acceleration.speeding, torque.speeding;
  // The limits hold at the middle, where the squared speed is the mean of those at the ends.
  const Rows per_entry = (steady - speeding / length) / 2;
  const Rows per_exit = (steady + speeding / length) / 2;
  const Rows inverse = per_exit.abs().max(kNegligible).inverse();
  const Rows signed_inverse = (per_exit < 0).select(-inverse, inverse);
  low = -inverse - standing * signed_inverse;
  high = inverse - standing * signed_inverse;
  slope = -per_entry * signed_inverse;
}

double SpeedProfile::Piece::highest_entry(double ceiling) const {
  // Where a joint turns back, a faster entry would force a slower exit. There the speed must be one that it can keep.
  double entry = std::min(ceiling, (slope < 0).select(high / (1 - slope), ceiling).minCoeff());
  // The room between the bounds is concave in the entry, so Newton's steps from above end on its root.
  while (true) {
    Eigen::Index lower = 0, upper = 0;
    if ((low + slope * entry).maxCoeff(&lower) <= (high + slope * entry).minCoeff(&upper)) return entry;
    const double crossing = (high[upper] - low[lower]) / (slope[lower] - slope[upper]);
    if (!(crossing < entry)) return entry;
    entry = crossing;
  }
}

SpeedProfile::SpeedProfile(const StepLimits& limits, const Inertia& load, const TimedPath& curve,
                           const Options& options) {
  place_nodes(limits, curve, options);
  const std::size_t count = nodes_.size() - 1;
  const auto length = [&](std::size_t index) { return nodes_[index].half + nodes_[index + 1].half; };
  std::vector<PathState> middles;
  middles.reserve(count);
  for (std::size_t index = 0; index < count; ++index) {
    const Node &entry = nodes_[index], &exit = nodes_[index + 1];
    middles.push_back({(entry.position + exit.position) / 2, (entry.tangent + exit.tangent) / 2,
                       (exit.tangent - entry.tangent) / length(index)});
  }
  // The limits are met at the middles, so some is kept back for the ends of a piece.
  constexpr double kTorqueShare = 0.98;
  std::vector<Effort> torques = torque_efforts(limits.arm(), load, middles);
  for (Effort& torque : torques) {
    torque = {torque.standing / kTorqueShare, torque.steady / kTorqueShare, torque.speeding / kTorqueShare};
  }
  const Config per_acceleration = kTickSeconds * kTickSeconds / (options.acceleration_share * limits.change());
  const auto acceleration = [&](std::size_t index) {
    return Effort{Config::Zero(), middles[index].acceleration * per_acceleration,
                  middles[index].velocity * per_acceleration};
  };
  pieces_.reserve(count);
  for (std::size_t index = 0; index < count; ++index) {
    const Piece& piece = pieces_.emplace_back(acceleration(index), torques[index], length(index));
    nodes_[index].ceiling = piece.highest_entry(nodes_[index].ceiling);
  }
  const auto limit_end = [&](Node& end, std::size_t piece, double sign) {
    const double room = std::min(acceleration(piece).room(0, sign), torques[piece].room(0, sign));
    end.ceiling = std::min(end.ceiling, std::pow(options.end_seconds * room, 2));
  };
  limit_end(nodes_.front(), 0, 1);
  limit_end(nodes_.back(), count - 1, -1);
  solve();
}

void SpeedProfile::place_nodes(const StepLimits& limits, const TimedPath& curve, const Options& options) {
  const Config scale = length_scale(limits.arm());
  const std::vector<Config>& points = curve.points;
  const std::vector<double>& clocks = curve.leg_times;
  const auto add = [&](const Config& position, const Config& tangent, double half, double clock, double own_speed) {
    const Config fastest = (limits.largest(position, tangent) / kTickSeconds).max(1e3 * kNegligible);
    const double speed = options.speed_share * (fastest / tangent.abs().max(kNegligible)).minCoeff();
    nodes_.push_back(
        {position, tangent, half, clock, std::pow(options.unhurried ? std::min(speed, own_speed) : speed, 2)});
  };
  nodes_.reserve(points.size() + 1);
  for (std::size_t from = 0, to = 1; to < points.size(); ++to) {
    const Config chord = points[to] - points[from];
    const double length = std::max((chord * scale).matrix().norm(), kNegligible);
    // Points that coincide give no direction, but a move to where the arm is needs its nodes too.
    if (length == kNegligible && (!nodes_.empty() || to + 1 < points.size())) continue;
    if (nodes_.empty()) add(points.front(), chord / length, 0, clocks.front(), 0);
    add(points[from] + chord / 2, chord / length, length / 2, (clocks[from] + clocks[to]) / 2,
        length / (clocks[to] - clocks[from]));
    from = to;
  }
  add(points.back(), Config(nodes_.back().tangent), 0, clocks.back(), 0);
}

void SpeedProfile::solve() {
  std::vector<double> squares(nodes_.size(), nodes_.back().ceiling);
  // Backward, the highest speeds from which the end can still be reached. Forward, the highest of those that can be.
  for (std::size_t index = pieces_.size(); index-- > 0;) {
    const Piece& piece = pieces_[index];
    squares[index] =
        std::min(nodes_[index].ceiling, ((squares[index + 1] - piece.low) / piece.slope.max(kNegligible)).minCoeff());
  }
  speeds_.assign(1, std::sqrt(squares[0]));
  times_.assign(1, 0);
  for (std::size_t index = 0; index < pieces_.size(); ++index) {
    const Piece& piece = pieces_[index];
    const double highest = std::max((piece.high + piece.slope * squares[index]).minCoeff(), 0.0);
    squares[index + 1] = std::min(squares[index + 1], highest);
    speeds_.push_back(std::sqrt(squares[index + 1]));
    times_.push_back(times_.back() +
                     2 * (nodes_[index].half + nodes_[index + 1].half) / (speeds_[index] + speeds_[index + 1]));
  }
}

SpeedProfile::Nodes SpeedProfile::spanning(double from, double to) const {
  const auto first = std::ranges::upper_bound(nodes_, from, {}, &Node::clock) - nodes_.begin() - 1;
  const auto last = std::ranges::lower_bound(nodes_, to, {}, &Node::clock) - nodes_.begin();
  return {static_cast<int>(first), static_cast<int>(std::min(last + 1, std::ssize(nodes_)))};
}

void SpeedProfile::slow(std::span<const Nodes> stretches, double share) {
  for (const auto [from, to] : stretches) {
    for (int index = from; index < to; ++index) nodes_[index].ceiling = std::pow(share * speeds_[index], 2);
  }
  solve();
}

TimedPath SpeedProfile::sampled(int steps) const {
  TimedPath path{{nodes_.front().position}, {nodes_.front().clock}};
  std::size_t index = 0;
  for (int step = 1; step < steps; ++step) {
    const double time = duration() * step / steps;
    while (times_[index + 1] < time) ++index;
    const Node &entry = nodes_[index], &exit = nodes_[index + 1];
    const double elapsed = time - times_[index];
    const double gain = (speeds_[index + 1] - speeds_[index]) / (times_[index + 1] - times_[index]);
    const double gone = elapsed * (speeds_[index] + gain * elapsed / 2);
    // The piece is a parabola. This is its parameter at that distance.
    const double share =
        gone / (entry.half + std::sqrt(std::max(entry.half * entry.half + (exit.half - entry.half) * gone, 0.0)));
    path.points.emplace_back(entry.position + entry.tangent * (entry.half * share * (2 - share)) +
                             exit.tangent * (exit.half * share * share));
    path.leg_times.push_back(entry.clock + share * (exit.clock - entry.clock));
  }
  path.points.push_back(nodes_.back().position);
  path.leg_times.push_back(nodes_.back().clock);
  return path;
}

}  // namespace duomind
