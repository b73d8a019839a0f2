#include "duomind/geometry/stop_region.hpp"

namespace duomind {
namespace {

/// Motion below this [rad] is rounding noise.
constexpr double kJointNoise = 1e-10;
/// A joint that moves gets this much more [rad], so that rounding does not hide that one region holds another.
constexpr double kSpare = 1e-6;

}  // namespace

bool JointRegion::contains(const JointRegion& other) const {
  const Values room = half - other.half + static_cast<float>(kSpare);
  if ((room < 0).any() || (other.speed > speed).any()) return false;
  // Both are convex, so it is enough that the box at each end of the other's line fits somewhere along ours.
  const Values offset = (other.centre - centre).cast<float>();
  const Values inverse = (along.abs() < 1e-20F).select(1e-20F, along).inverse();
  const auto fits = [&](const Values& end) {
    const Values one = (end - room) * inverse, another = (end + room) * inverse;
    return std::max(one.min(another).maxCoeff(), -1.0F) <= std::min(one.max(another).minCoeff(), 1.0F);
  };
  return fits(offset - other.along) && fits(offset + other.along);
}

JointRegion stop_region(const ArmModel& arm, std::span<const Config> points) {
  // Times are in ticks here, and positions are from the step's start.
  const Tracking& tracking = arm.tracking();
  const double reaction = tracking.stop_reaction / kTickSeconds;
  const double extrapolation = std::min(tracking.stop_extrapolation / kTickSeconds, reaction);
  const auto step = [&](int index) {
    Config change = points[index + 1] - points[index];
    change[kWidth] = 0;
    return change;
  };
  const Config before = step(0), during = step(1), after = step(2);
  const Config first_change = during - before, last_change = after - during;

  // Over the step, the position, velocity and acceleration are Bezier curves with these control points. So is any sum
  // of them, which therefore stays in the hull of the same sums of the points.
  const Config lead = first_change / 6;
  const std::array<Config, 4> positions{Config::Zero(), during / 3 - lead, during * (2.0 / 3) - lead,
                                        during + last_change / 6 - lead};
  const std::array<Config, 4> velocities{during - first_change / 2, during - first_change / 6, during + last_change / 6,
                                         during + last_change / 2};
  std::array<Config, 12> reacting;
  Config slowest = Config::Zero(), fastest = Config::Zero();
  for (int index = 0; index < 4; ++index) {
    const Config gain = (first_change + (last_change - first_change) * (index / 3.0)) * extrapolation;
    reacting[index] = positions[index];
    reacting[index + 4] = positions[index] + velocities[index] * reaction;
    reacting[index + 8] = reacting[index + 4] + gain * (reaction - extrapolation / 2);
    slowest = slowest.min(velocities[index] + gain.min(0.0));
    fastest = fastest.max(velocities[index] + gain.max(0.0));
  }

  const Config line = *std::ranges::max_element(reacting, {}, [](const Config& at) { return at.square().sum(); });
  const double per_length = 1 / std::max(line.square().sum(), kJointNoise * kJointNoise);
  double back = 0, forth = 0;
  Config low = Config::Zero(), high = Config::Zero();
  for (const Config& at : reacting) {
    const double share = (at * line).sum() * per_length;
    back = std::min(back, share);
    forth = std::max(forth, share);
    low = low.min(at - line * share);
    high = high.max(at - line * share);
  }

  double speed_share = 0;
  for (int joint = 0; joint < arm.joint_count(); ++joint) {
    const double speed = std::max(fastest[joint], -slowest[joint]) / kTickSeconds;
    speed_share = std::max(speed_share, speed / arm.chain().joint(joint).limits.speed);
  }
  const double braking = speed_share * tracking.stop_braking / kTickSeconds;
  low += slowest * braking;
  high += fastest * braking;

  // The fingers stay on their trajectory, and go no further along it than they had been told by then.
  const auto told = std::min(points.size(), 4 + static_cast<std::size_t>(std::lround(reaction)));
  for (const Config& point : points.first(told)) {
    low[kWidth] = std::min(low[kWidth], point[kWidth] - points[1][kWidth]);
    high[kWidth] = std::max(high[kWidth], point[kWidth] - points[1][kWidth]);
  }

  const Config along = line * ((forth - back) / 2), half = (high - low) / 2;
  const auto moves = along.abs() + half > kJointNoise;
  Config steps = (points[1] - points[0]).abs().max((points[2] - points[1]).abs()).max((points[3] - points[2]).abs());
  if (tracking.stepwise_fingers) steps[kWidth] = 0;
  return {points[1] + lead + line * ((forth + back) / 2) + (low + high) / 2, moves.select(along, 0.0).cast<float>(),
          moves.select(half + kSpare, 0.0).cast<float>(), (steps / kTickSeconds).cast<float>()};
}

void PlacedRegion::place(const ArmModel& arm, const Body& load, const ArmFrames<Float8>& poses, int lane) {
  for (int frame = 0; frame <= arm.frame_of(kRightFinger); ++frame) frames[frame] = lane_of(poses[frame], lane);
  for (int link = 0; link < arm.link_count(); ++link) {
    const Rigid<float>& frame = frames[link + 1];
    const Coupling& coupling = arm.chain().coupling(link);
    const Vec3<float> axis = scaled(frame.z, static_cast<float>(coupling.multiplier));
    twists[link] = arm.chain().link_joint(link).prismatic ? Twist{{0, 0, 0}, axis, coupling.joint}
                                                          : Twist{axis, cross(frame.origin, axis), coupling.joint};
  }
  for (int index = 0; index < kBodyCount; ++index) {
    const Body& body = index == kLoad ? load : arm.body(index);
    const Vec3<float> centre = frames[arm.frame_of(index)].apply(body.centre);
    SphereBlock& block = around[index / kLanes];
    block.centre.x[index % kLanes] = centre.x;
    block.centre.y[index % kLanes] = centre.y;
    block.centre.z[index % kLanes] = centre.z;
    block.radius[index % kLanes] = body.radius;
  }
}

}  // namespace duomind
