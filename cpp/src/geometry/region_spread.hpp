// How far spheres of an arm may be from where they are at the centre of a region of joint space.
//
// Along any one direction that is a sum over the joints to first order, and a remainder that shrinks with the square of
// the region's size. So a joint that moves a sphere across that direction adds next to nothing.
#pragma once

#include "duomind/geometry/sweep.hpp"

namespace duomind {

/// For eight spheres, which joints `first_joint` up to their `frames` move.
struct Spread {
  const PlacedRegion* region;
  int first_joint, last_frame;
  Float8 frames;
  Float8 reach;  ///< In any direction.
  Float8 remainder, allowance;

  /// That of one lane, in all of them.
  [[nodiscard]] Spread one(int lane) const {
    return {region,
            first_joint,
            static_cast<int>(frames[lane]),
            splat(frames[lane]),
            splat(reach[lane]),
            splat(remainder[lane]),
            splat(allowance[lane])};
  }

  /// The most that spheres at `centres` move along these unit `directions`, or against them.
  [[nodiscard]] Float8 along(const Vec3<Float8>& centres, const Vec3<Float8>& directions) const {
    const Vec3<Float8> moments = cross(centres, directions);
    Float8 together{}, alone{};
    for (int joint = first_joint; joint < last_frame; ++joint) {
      const PlacedRegion::Twist& twist = region->twists[joint];
      const Float8 slope =
          frames > static_cast<float>(joint) ? dot(moments, twist.angular) + dot(directions, twist.linear) : Float8{};
      together += slope * region->joints.along[twist.entry];
      alone += abs(slope) * region->joints.half[twist.entry];
    }
    return min(reach, abs(together) + alone + remainder);
  }
};

/// The `frames` of the bodies 0 to 7, or 8 to 15.
inline Float8 frames_of(const ArmModel& arm, int half) {
  return min(Float8{0, 1, 2, 3, 4, 5, 6, 7} + static_cast<float>(half * kLanes),
             splat(static_cast<float>(arm.link_count())));
}

/// The speed that the joints give each body anywhere in the region, if none works against another. The levers hold in
/// any posture, and give about twice this.
inline PerBody body_speeds(const Sweep& sweep, const PlacedRegion& region) {
  const JointRegion& joints = region.joints;
  PerBody speeds;
  for (int half = 0; half < 2; ++half) {
    const Float8 reach = sweep.slack({joints.extent(), joints.extent(), joints.speed}, 0, half).drift;
    const auto& [centres, radii] = region.around[half];
    speeds.lanes[half] = sweep.levers()[kWidth].lanes[half] * joints.speed[kWidth];
    for (int joint = 0; joint < sweep.arm().link_count(); ++joint) {
      const PlacedRegion::Twist& twist = region.twists[joint];
      const Vec3<Float8> velocity = cross(in_all_lanes(twist.angular), centres) + in_all_lanes(twist.linear);
      const Float8 lever = min(sqrt(dot(velocity, velocity)) + radii + reach, sweep.levers()[joint].lanes[half]);
      speeds.lanes[half] += lever * joints.speed[twist.entry];
    }
  }
  return speeds;
}

/// The same in one posture.
inline PerBody body_speeds(const Sweep& sweep, const Config& config, const JointRegion::Values& joint_speeds) {
  PlacedRegion region;
  region.joints = {config, JointRegion::Values::Zero(), JointRegion::Values::Zero(), joint_speeds};
  ArmFrames<Float8> frames;
  sweep.arm().place(std::span(&config, 1), frames);
  region.place(sweep.arm(), sweep.body(kLoad), frames, 0);
  return body_speeds(sweep, region);
}

/// For the bodies 0 to 7 and 8 to 15, as seen from the link `first_joint`.
struct BodySpreads {
  BodySpreads(const Sweep& sweep, const PlacedRegion& region, int first_joint = 0) {
    const ArmModel& arm = sweep.arm();
    JointMotion motion{region.joints.extent(), region.joints.extent(), region.joints.speed};
    motion.change[kWidth] = 0;
    for (int half = 0; half < 2; ++half) {
      const Sweep::Slack slack = sweep.slack(motion, first_joint, half);
      const Float8 frames = frames_of(arm, half);
      halves[half] = {&region,
                      first_joint,
                      static_cast<int>(frames[kLanes - 1]),
                      frames,
                      slack.drift,
                      slack.bow + sweep.levers()[kWidth].lanes[half] * motion.drift[kWidth],
                      arm.tracking().at_rest + arm.tracking().per_speed * min(slack.speed, region.speeds.lanes[half])};
    }
  }

  [[nodiscard]] Spread of(int body) const { return halves[body / kLanes].one(body % kLanes); }
  [[nodiscard]] float reach(int body) const { return halves[body / kLanes].reach[body % kLanes]; }
  [[nodiscard]] BodyMask moving() const {
    return lane_bits(halves[0].reach > 0) | lane_bits(halves[1].reach > 0) << kLanes;
  }

  std::array<Spread, 2> halves;
};

/// Around all that the arm may occupy, allowance included.
inline Bounds bounds_of(const Sweep& sweep, const PlacedRegion& region) {
  const BodySpreads spreads(sweep, region);
  const auto extreme = [&](Float8 Vec3<Float8>::* axis, float sign) {
    Vec3<Float8> direction{};
    direction.*axis = splat(1);
    Float8 most = splat(-kInfinity);
    for (int half = 0; half < 2; ++half) {
      const auto& [centres, radii] = region.around[half];
      const Spread& spread = spreads.halves[half];
      most = max(most, sign * centres.*axis + radii + spread.along(centres, direction) + spread.allowance);
    }
    return sign * greatest(most);
  };
  const auto corner = [&](float sign) {
    return Vec3<float>{extreme(&Vec3<Float8>::x, sign), extreme(&Vec3<Float8>::y, sign),
                       extreme(&Vec3<Float8>::z, sign)};
  };
  return {corner(-1), corner(1)};
}

}  // namespace duomind
