#include "duomind/kinematics/dynamics.hpp"

#include "kinematics/forward.hpp"

namespace duomind {
namespace {

constexpr float kGravity = 9.81F;

using Vector = Vec3<Float8>;

Vector times(const Eigen::Matrix3f& matrix, const Vector& v) {
  const auto row = [&](int index) { return dot(Vec3<float>{matrix(index, 0), matrix(index, 1), matrix(index, 2)}, v); };
  return {row(0), row(1), row(2)};
}

}  // namespace

Inertia Inertia::at(double mass, const Eigen::Vector3d& centre, const Eigen::Matrix3d& about_centre) {
  const Eigen::Matrix3d shift = centre.squaredNorm() * Eigen::Matrix3d::Identity() - centre * centre.transpose();
  return {static_cast<float>(mass), (mass * centre).cast<float>(), (about_centre + mass * shift).cast<float>()};
}

// Newton-Euler, along the base frame's axes: motion outward, then forces inward.
void torque_shares(const Chain& chain, std::span<const Drive> drives, const Inertia& load,
                   std::span<const JointLanes> joints, Float8* shares) noexcept {
  struct Link {
    Vector axis, offset, force, moment;
  };
  std::array<Link, kMaxJoints> links;
  std::array<Float8, kMaxJoints> q;
  for (int joint = 0; joint < chain.size(); ++joint) q[joint] = joints[joint].position;

  Vector spin{}, spin_rate{}, origin{};
  Vector acceleration{Float8{}, Float8{}, splat(kGravity)};
  forward(chain, q.data(), [&](int link, const Rigid<Float8>& frame) {
    const Vector offset = frame.origin - origin;
    origin = frame.origin;
    acceleration = acceleration + cross(spin_rate, offset) + cross(spin, cross(spin, offset));
    const Coupling& coupling = chain.coupling(link);
    const Vector axis = scaled(frame.z, static_cast<float>(coupling.multiplier));
    const Vector own = scaled(axis, joints[coupling.joint].velocity);
    const Vector gain = scaled(axis, joints[coupling.joint].acceleration) + cross(spin, own);
    if (chain.link_joint(link).prismatic) {
      acceleration = acceleration + gain + cross(spin, own);
    } else {
      spin = spin + own;
      spin_rate = spin_rate + gain;
    }
    const Inertia inertia = link + 1 == chain.link_count() ? drives[link].link + load : drives[link].link;
    const Vector lever = frame.rotate(Vec3<float>{inertia.moment.x(), inertia.moment.y(), inertia.moment.z()});
    const Vector local_spin = frame.unrotate(spin);
    const Vector turning =
        times(inertia.rotational, frame.unrotate(spin_rate)) + cross(local_spin, times(inertia.rotational, local_spin));
    links[link] = {axis, offset,
                   scaled(acceleration, inertia.mass) + cross(spin_rate, lever) + cross(spin, cross(spin, lever)),
                   frame.rotate(turning) + cross(lever, acceleration)};
  });

  Vector force{}, moment{};
  std::fill_n(shares, chain.size(), Float8{});
  for (int index = chain.link_count() - 1; index >= 0; --index) {
    const Link& link = links[index];
    force = force + link.force;
    moment = moment + link.moment;
    shares[chain.coupling(index).joint] += dot(link.axis, chain.link_joint(index).prismatic ? force : moment);
    moment = moment + cross(link.offset, force);
  }
  for (int link = 0; link < chain.link_count(); ++link) {
    if (chain.link_joint(link).mimic) continue;
    const int joint = chain.coupling(link).joint;
    shares[joint] = (shares[joint] + drives[link].rotor * joints[joint].acceleration) / drives[link].torque;
  }
}

}  // namespace duomind
