#include "duomind/geometry/solid.hpp"

namespace duomind {
namespace {

Vec3<float> to_floats(const Eigen::Vector3d& v) {
  return {static_cast<float>(v.x()), static_cast<float>(v.y()), static_cast<float>(v.z())};
}

}  // namespace

Solid::Solid(SolidKind kind, const Eigen::Vector3d& half_extents, const Pose& pose)
    : kind_(kind),
      half_extents_(half_extents),
      pose_(pose),
      frame_(to_rigid<float>(pose)),
      core_(kind == SolidKind::kSphere ? Vec3<float>{} : to_floats(half_extents)),
      rounding_(kind == SolidKind::kSphere ? static_cast<float>(half_extents.x()) : 0.0F) {
  const Eigen::Vector3d reach = pose.linear().cwiseAbs() * half_extents;
  bounds_ = {to_floats(pose.translation() - reach), to_floats(pose.translation() + reach)};
}

}  // namespace duomind
