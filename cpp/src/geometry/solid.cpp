#include "duomind/geometry/solid.hpp"

#include "duomind/common/errors.hpp"

namespace duomind {
namespace {

Eigen::AlignedBox3d box_around(std::span<const Eigen::Vector3d> vertices) {
  if (vertices.empty()) throw InputError("a hull needs at least one vertex");
  Eigen::AlignedBox3d box;
  for (const Eigen::Vector3d& vertex : vertices) {
    if (!vertex.allFinite()) throw InputError("a hull has a vertex that is not finite");
    box.extend(vertex);
  }
  return box;
}

}  // namespace

Solid::Solid(SolidKind kind, const Eigen::Vector3d& half_extents, const Pose& pose)
    : kind_(kind),
      half_extents_(half_extents),
      core_(kind == SolidKind::kSphere ? Vec3<float>{} : to_floats(half_extents)),
      rounding_(kind == SolidKind::kSphere ? static_cast<float>(half_extents.x()) : 0.0F),
      radius_(length(kind == SolidKind::kCylinder ? Vec3<float>{core_.x, 0, core_.z} : core_) + rounding_),
      corners_(box_corners(core_)) {
  if (kind == SolidKind::kHull) throw InputError("a hull is made from its vertices");
  place(pose);
}

Solid::Solid(std::span<const Eigen::Vector3d> vertices, const Pose& pose)
    : Solid(SolidKind::kBox, box_around(vertices).sizes() / 2, pose) {
  kind_ = SolidKind::kHull;
  centre_ = box_around(vertices).center();
  radius_ = 0;
  std::vector<Eigen::Vector3d> centred(vertices.begin(), vertices.end());
  for (Eigen::Vector3d& vertex : centred) radius_ = std::max(radius_, static_cast<float>((vertex -= centre_).norm()));
  vertices_ = std::make_shared<const std::vector<Vec3<Float8>>>(in_blocks(centred));
  place(pose);
}

Solid::Solid(std::span<const Eigen::Vector3d> corners, std::vector<Eigen::Vector3d> vertices,
             std::span<const Face> faces, const Pose& pose)
    : Solid(corners, pose) {
  for (Eigen::Vector3d& vertex : vertices) vertex -= centre_;
  mesh_ = std::make_shared<const Mesh>(vertices, faces);
}

void Solid::check(const std::string& name) const {
  if (!half_extents_.allFinite() || half_extents_.minCoeff() < 0 || !pose_.matrix().allFinite())
    throw InputError(name + " needs a finite pose, and finite sizes of zero or more");
}

void Solid::place(const Pose& pose) {
  pose_ = pose;
  const Eigen::Vector3d middle = pose * centre_, reach = pose.linear().cwiseAbs() * half_extents_;
  frame_ = to_rigid<float>(pose);
  frame_.origin = to_floats(middle);
  bounds_ = {to_floats(middle - reach), to_floats(middle + reach)};
}

Solid Solid::moved_to(const Pose& pose) const {
  Solid moved = *this;
  moved.place(pose);
  return moved;
}

Convex Solid::convex() const {
  if (vertices_) return {*vertices_, {}, radius_};
  return {{&corners_, 1},
          {},
          radius_,
          rounding_,
          kind_ == SolidKind::kCylinder ? Convex::Kind::kCylinder : Convex::Kind::kBox};
}

PlacedConvex Solid::placed() const {
  Rigid<double> pose = to_rigid<double>(pose_);
  pose.origin = pose.apply(Vec3<double>{centre_.x(), centre_.y(), centre_.z()});
  return {convex(), pose};
}

Eigen::Vector3d Solid::support(const Eigen::Vector3d& direction) const {
  const Vec3<double> point = placed().support({direction.x(), direction.y(), direction.z()});
  return Eigen::Vector3d(point.x, point.y, point.z) + rounding_ * direction;
}

}  // namespace duomind
