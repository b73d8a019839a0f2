#include "duomind/geometry/arm_model.hpp"

#include "duomind/common/errors.hpp"
#include "kinematics/forward.hpp"

namespace duomind {
namespace {

Chain mount(const Chain& robot, const Pose& X_world_base, double speed) {
  std::vector<Joint> joints = robot.link_joints();
  joints.front().X_parent_joint = X_world_base * joints.front().X_parent_joint;
  for (Joint& joint : joints) {
    JointLimits& limits = joint.limits;
    limits.speed *= speed;
    // Commands may swing from full acceleration to full braking within one tick, which this keeps inside the jerk
    // limit.
    limits.acceleration = std::min(limits.acceleration * speed, limits.jerk * kTickSeconds / 2);
  }
  return {std::move(joints), robot.last_to_tool(), robot.posture()};
}

double travel(const Joint& joint) {
  return joint.prismatic ? std::max(std::abs(joint.limits.lower), std::abs(joint.limits.upper)) : 0;
}

/// How far the body reaches along a direction of its frame.
double extent_along(const Body& body, const Eigen::Vector3d& direction) {
  double extent = -kUnbounded;
  for (const Solid& solid : body.pieces->solids) {
    for (const auto& [centre, radius] : vertices_of(solid)) {
      const Eigen::Vector3f own = centre.cast<float>();
      const Vec3<float> vertex = body.X_body_pieces.apply(Vec3<float>{own.x(), own.y(), own.z()});
      extent = std::max(extent, direction.dot(Eigen::Vector3d(vertex.x, vertex.y, vertex.z)) + radius);
    }
  }
  return extent;
}

/// Whether a plane across the joint's axis lies between the link before it and the body that it turns.
bool turns_clear_of(const Body& link, const Joint& joint, const Body& turned) {
  if (joint.prismatic || link.empty() || turned.empty()) return false;
  return std::ranges::any_of(std::array{1.0, -1.0}, [&](double side) {
    const Eigen::Vector3d axis = side * joint.X_parent_joint.linear().col(2);
    return extent_along(link, axis) - axis.dot(joint.X_parent_joint.translation()) <
           -extent_along(turned, -side * Eigen::Vector3d::UnitZ());
  });
}

}  // namespace

ArmModel::ArmModel(std::string name, const Chain& robot, const Pose& X_world_base, const ArmShapes& shapes,
                   std::vector<Drive> drives, double speed, Tracking tracking, Mounting mounting)
    : name_(std::move(name)),
      chain_(mount(robot, X_world_base, speed)),
      drives_(std::move(drives)),
      X_world_base_(to_rigid<float>(X_world_base)),
      tracking_(tracking),
      mounting_(std::move(mounting)),
      opening_direction_{static_cast<float>(shapes.opening_direction.x()),
                         static_cast<float>(shapes.opening_direction.y()),
                         static_cast<float>(shapes.opening_direction.z())},
      max_width_(shapes.max_width),
      width_speed_(shapes.width_speed),
      bodies_(kBodyCount),
      link_rules_(shapes.link_rules) {
  if (link_count() > kMaxArmJoints) {
    throw InputError(name_ + " has too many joints for a cell; the limit is " + std::to_string(kMaxArmJoints));
  }
  if (std::ssize(shapes.links) != link_count() + 1 || std::ssize(drives_) != link_count())
    throw InputError(name_ + " needs shapes for its base and each link, and a drive for each joint");
  for (int link = 0; link <= link_count(); ++link) bodies_[link] = shapes.links[link];
  bodies_[kHand] = shapes.hand;
  bodies_[kTool] = shapes.tool;
  bodies_[kLeftFinger] = shapes.left_finger;
  bodies_[kRightFinger] = shapes.right_finger;
  for (int index = 0; index < kBodyCount; ++index) {
    if (bodies_[index].empty()) continue;
    present_ |= 1U << index;
    set_levers(index, bodies_[index], levers_);
  }
  for (const auto& [near, far] : shapes.self_pairs) {
    if (near < 0 || near > link_count() || near >= far || far >= kBodyCount)
      throw InputError(name_ + " has an invalid pair of bodies");
    self_pairs_[near] |= 1U << far;
  }
  // Tools and loads have any shape, so they could meet any link that they can move against.
  for (int link = 0; link < link_count(); ++link) self_pairs_[link] |= 1U << kTool | kLoadBody;
  // A thin flange keeps a tool nearer to the wrist than any margin, and yet never lets it touch.
  if (const int wrist = link_count() - 1; turns_clear_of(bodies_[wrist], chain_.link_joint(wrist), bodies_[kTool])) {
    self_pairs_[wrist] &= ~(1U << kTool);
  }
  if (!chain_.has_mimics()) set_gap_tables();
  for (int lever = 0; lever < kConfigSize; ++lever)
    entries_[lever] = lever < link_count() ? chain_.coupling(lever).joint : lever;
  for (int index = 0; index < link_count(); ++index) {
    const Joint& joint = chain_.link_joint(index);
    const double offset = index == 0 ? 0 : joint.X_parent_joint.translation().norm();
    frame_reach_[index + 1] = frame_reach_[index] + static_cast<float>(offset + travel(joint));
  }
}

void ArmModel::set_gap_tables() {
  const int link = link_count() - 2;
  if (link < 0 || chain_.link_joint(link).prismatic || chain_.link_joint(link + 1).prismatic) return;
  for_each_body(self_pairs_[link] & present_, [&](int body) {
    if (frame_of(body) != link_count()) return;
    gap_tables_[body].emplace(bodies_[link], chain_.link_joint(link), chain_.link_joint(link + 1), bodies_[body],
                              link_rules_);
  });
}

float ArmModel::reach(int index, const Body& body) const {
  return frame_reach_[std::min(index, link_count())] + static_cast<float>(stroke(index)) +
         std::sqrt(dot(body.centre, body.centre)) + body.radius;
}

std::string ArmModel::body_name(int body) const {
  if (const auto named = mounting_.body_names.find(body); named != mounting_.body_names.end()) return named->second;
  constexpr std::array kNames{"hand", "tool", "left finger", "right finger", "load"};
  return body < kHand ? "link " + std::to_string(body) : kNames[body - kHand];
}

void ArmModel::set_levers(int index, const Body& body, Levers& levers) const {
  // A body whose pieces come and go with the width moves with it, as far as the proofs are concerned.
  levers[kWidth].set(index, stroke(index) > 0 || body.changes_with_width() ? 0.5F : 0);
  double from_axis = body.axial_reach + stroke(index);
  double from_origin = body.reach + stroke(index);
  for (int joint = std::min(index, link_count()) - 1; joint >= 0; --joint) {
    const Joint& at = chain_.link_joint(joint);
    levers[joint].set(index,
                      static_cast<float>(std::abs(chain_.coupling(joint).multiplier) * (at.prismatic ? 1 : from_axis)));
    from_origin += travel(at);
    from_axis = at.X_parent_joint.translation().head<2>().norm() + from_origin;
    from_origin += at.X_parent_joint.translation().norm();
  }
}

ArmModel::Levers ArmModel::levers(const Body& load) const {
  Levers levers = levers_;
  if (!load.empty()) set_levers(kLoad, load, levers);
  return levers;
}

void ArmModel::place(std::span<const Config> configs, ArmFrames<Float8>& frames) const {
  const auto gather = [&](int entry) {
    const auto at = [&](std::size_t lane) {
      return static_cast<float>(configs[std::min(lane, configs.size() - 1)][entry]);
    };
    return Float8{at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7)};
  };
  ConfigLanes lanes;
  for (int joint = 0; joint < joint_count(); ++joint) {
    lanes[joint] = gather(joint);
    if (!chain_.continuous(joint)) continue;
    // Single precision cannot hold an angle that has wound up many turns.
    for (std::size_t lane = 0; lane < kLanes; ++lane) {
      const double angle = configs[std::min(lane, configs.size() - 1)][joint];
      lanes[joint][lane] = static_cast<float>(chain_.nearest_turn(joint, angle, 0));
    }
  }
  lanes[kWidth] = gather(kWidth);
  place(lanes, frames);
}

void ArmModel::place(const ConfigLanes& configs, ArmFrames<Float8>& frames) const {
  const auto spread = [](const Vec3<float>& v) { return scaled(v, splat(1)); };
  frames[0] = {spread(X_world_base_.x), spread(X_world_base_.y), spread(X_world_base_.z), spread(X_world_base_.origin)};
  forward(chain_, configs.data(), [&](int joint, const Rigid<Float8>& frame) { frames[joint + 1] = frame; });

  const Rigid<Float8>& last = frames[link_count()];
  const Vec3<Float8> opening = scaled(last.rotate(opening_direction_), configs[kWidth] * 0.5F);
  frames[frame_of(kLeftFinger)] = {last.x, last.y, last.z, last.origin + opening};
  frames[frame_of(kRightFinger)] = {last.x, last.y, last.z, last.origin - opening};
}

Load ArmModel::grip(int object, const Shape& shape, double mass, const Pose& X_tool_object) const {
  const Pose X_last_object = chain_.last_to_tool() * X_tool_object;
  // That of a box, which no cylinder or sphere of the same extents exceeds.
  const Eigen::Array3d squares = shape.main().half_extents().array().square();
  const Eigen::Matrix3d own = (mass / 3 * (squares.sum() - squares)).matrix().asDiagonal();
  return {object, X_tool_object, shape.body_at(X_last_object),
          Inertia::at(mass, X_last_object * shape.main().centre(),
                      X_last_object.linear() * own * X_last_object.linear().transpose())};
}

}  // namespace duomind
