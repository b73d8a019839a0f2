// Each part of the arm that is near an obstacle keeps to its own side of a tangent plane. Within those half-spaces,
// the hand goes where it is nearest to its target.
#include "control/slide.hpp"

#include <utility>

#include "control/half_spaces.hpp"
#include "duomind/kinematics/dls.hpp"
#include "kinematics/forward.hpp"

namespace duomind {
namespace {

/// The most that any joint's way is followed ahead [rad].
constexpr double kHorizon = 0.5;
/// Places count within this distance of an obstacle, unless others of their body are this much nearer to it [m].
constexpr float kRange = 0.1F, kShielded = 0.015F;
/// Directions are tilted this far [rad]. Five of them find all four corners of any rectangle.
constexpr double kTilt = 0.3;
constexpr int kTilts = 5;
/// Contacts that are nearer than this [m] to each other are one.
constexpr double kSamePlace = 1e-3;
/// Beyond what the guard asks for [m], since its proofs are not exact for a motion that turns.
constexpr double kStandOff = 0.0015;
/// A place that no joint moves this far from the surface cannot be steered [m/rad].
constexpr double kLeastLever = 0.01;
/// Beside a metre of the tool point's error, the square of what a radian counts for: of the hand, and of a joint.
constexpr double kTurnWeight = 0.5, kJointWeight = 1e-3;
/// Where the joints cannot make the hand's error good, as at full stretch, they count for this much more a metre [m].
/// Otherwise the arm would overshoot and shake.
constexpr double kCurvature = 1;
/// The most of the hand's error that is taken on at once [m].
constexpr double kLongestError = 0.3;
/// The share of its distance to the stand-off that a contact may cover in one tick.
constexpr double kApproach = 0.25;
/// A brake is straight in joint space and so leaves a surface, by about this many reaches per square radian. It is
/// kept this short [rad].
constexpr double kBow = 0.5, kLongestBrake = 0.08;
/// This near to the best that it can do [rad], the arm rests. Damped steps close in slowly, so it allows those more.
constexpr double kSettled = 1e-4, kSettledPerDamping = 0.01;
/// A chunk that lies further than this [m] behind a surface was not made for this scene.
constexpr double kDeepestChunk = 0.05;

using Twist = Eigen::Matrix<double, 6, 1>;
using Jacobian = Eigen::Matrix<double, 6, Eigen::Dynamic, Eigen::RowMajor, 6, kMaxArmJoints>;

/// The bodies that must keep clear of the obstacle.
BodyMask guarded_bodies(const ArmState& arm, const Surroundings& surroundings, int obstacle) {
  if (surroundings.held[obstacle] != 0) return 0;
  return arm.way.bodies() & arm.way.arm().guarded_from(obstacle) & ~touching(arm.touches, obstacle);
}

std::optional<Blocker> obstacle_on_way(const ArmState& arm, const Surroundings& surroundings) {
  const Stretch way{&arm.way, arm.way.all(), 0};
  for (int obstacle = 0; obstacle < std::ssize(surroundings.obstacles); ++obstacle) {
    if (!arm.way.bounds().within(surroundings.scene->obstacle_margin, surroundings.obstacles[obstacle].bounds()))
      continue;
    if (const auto found = surroundings.obstacle_blocker(way, obstacle, guarded_bodies(arm, surroundings, obstacle)))
      return found;
  }
  return surroundings.cloud_blocker(way);
}

/// The linear problem at the start of the arm's way.
class Slide {
 public:
  Slide(const ArmState& arm, const Config& position, const Config& wanted, const Surroundings& surroundings)
      : arm_(&arm),
        model_(&arm.limits.arm()),
        position_(position),
        J_(6, model_->joint_count()),
        X_world_tool_(jacobian(model_->chain(), position.data(), J_.data())),
        wanted_(joints(wanted)),
        error_(hand_error(position + wanted)),
        damping_(kJointWeight + kCurvature * (error_ - J_ * wanted_).head<3>().norm()),
        spaces_(metric()),
        clearance_(surroundings.scene->obstacle_margin + model_->tracking().at_rest + kStandOff) {
    for (int obstacle = 0; obstacle < std::ssize(surroundings.obstacles); ++obstacle) {
      const Shape& shape = surroundings.obstacles[obstacle];
      if (!arm.way.slice({0, 1}).bounds.within(kRange, shape.bounds())) continue;
      for (const Solid& piece : shape.pieces()) add_solid(piece, guarded_bodies(arm, surroundings, obstacle));
    }
    for (const auto& cloud : surroundings.clouds) add_cloud(*cloud);
  }

  /// The displacement that brings the hand nearest to its target.
  [[nodiscard]] Config best_displacement() {
    Twist weighted = error_;
    weighted.tail<3>() *= kTurnWeight;
    HalfSpaces::Vector pull = J_.transpose() * weighted;
    // A pose target's own displacement would turn the elbow for as long as an error remains.
    if (arm_->stream.pose_target() == nullptr) pull += kJointWeight * wanted_;
    const HalfSpaces::Vector unhindered = spaces_.solve_metric(pull);
    return nearest(unhindered, [&](const Contact& contact) { return clearance_ - contact.gap; });
  }

  [[nodiscard]] double tolerance() const { return kSettled + kSettledPerDamping * damping_; }

  /// The step nearest to `step` that leaves the room which the guard asks for at its speed.
  [[nodiscard]] Config with_room(Config step) {
    const double ticks_to_brake = (step.abs() / arm_->limits.change()).maxCoeff() / arm_->brake_share;
    const double brake = step.matrix().norm() * ticks_to_brake / 2;
    if (brake > kLongestBrake) step *= std::sqrt(kLongestBrake / brake);
    const double bow = kBow * model_->chain().reach() * std::pow(std::min(brake, kLongestBrake), 2);
    return nearest(joints(step), [&](const Contact& contact) {
      double speed = 0;
      for (int link = 0; link < model_->link_count(); ++link) {
        speed += arm_->way.levers()[link][contact.body] * std::abs(step[model_->entry_of(link)]) / kTickSeconds;
      }
      return kApproach * (clearance_ + model_->tracking().per_speed * speed + bow - contact.gap);
    });
  }

 private:
  struct Contact {
    HalfSpaces::Vector gradient;  ///< Of the gap.
    double gap;
    int body;
  };
  static constexpr int kMaxContacts = HalfSpaces::kCapacity - kMaxArmJoints;

  [[nodiscard]] HalfSpaces::Vector joints(const Config& config) const { return config.matrix().head(J_.cols()); }

  [[nodiscard]] Twist hand_error(const Config& goal) const {
    const Pose* target = arm_->stream.pose_target();
    const Pose X_world_goal = target != nullptr ? *target : tool_pose(model_->chain(), goal.data());
    const Eigen::AngleAxisd turn(X_world_goal.linear() * X_world_tool_.linear().transpose());
    Twist error;
    error << X_world_goal.translation() - X_world_tool_.translation(), turn.angle() * turn.axis();
    return error / std::max({1.0, error.head<3>().norm() / kLongestError, std::abs(turn.angle()) / (2 * kHorizon)});
  }

  [[nodiscard]] HalfSpaces::Matrix metric() const {
    HalfSpaces::Matrix metric = J_.topRows<3>().transpose().lazyProduct(J_.topRows<3>()) +
                                kTurnWeight * J_.bottomRows<3>().transpose().lazyProduct(J_.bottomRows<3>());
    metric.diagonal().array() += damping_;
    return metric;
  }

  void add_solid(const Solid& solid, BodyMask bodies) {
    for_each_body(bodies, [&](int body) {
      const MovingBody placed = arm_->way.still(body, 0);
      if (least_gap(placed.enclosing(), solid, Float8{})[0] > kRange) return;
      const MovingPieces pieces(placed);
      Proximity closest = duomind::nearest(pieces, solid, kRange, {.hulls_only = true});
      if (closest.distance < clearance_ + kShielded && std::ranges::any_of(pieces.solids, &Solid::mesh)) {
        closest = duomind::nearest(pieces, solid, kRange, {});
      }
      if (closest.distance >= kRange) return;
      add_contact(body, to_eigen(closest.on_a), to_eigen(closest.normal), closest.distance);
      add_corners(body, pieces, solid, closest);
    });
  }

  /// One contact would let two faces rock against each other. So the corners of both count too, which are their
  /// farthest points along directions tilted from the normal.
  void add_corners(int body, const MovingPieces& pieces, const Solid& solid, const Proximity& closest) {
    const auto within = static_cast<float>(closest.distance + kShielded);
    const Eigen::Vector3d normal = to_eigen(closest.normal), across = normal.unitOrthogonal();
    const auto dot_at = [](const Eigen::Vector3d& at) {
      return Solid(SolidKind::kSphere, Eigen::Vector3d::Zero(), Pose(Eigen::Translation3d(at)));
    };
    std::array<Eigen::Vector3d, 2 * kTilts + 1> seen{to_eigen(closest.on_a)};
    auto* unseen = seen.begin() + 1;
    const auto add = [&](const Proximity& found) {
      const Eigen::Vector3d at = to_eigen(found.on_a);
      // Only the hull of a concave body can be nearer than the closest place.
      if (found.distance >= within || found.distance < closest.distance - kSamePlace) return;
      if (std::any_of(seen.begin(), unseen,
                      [&](const Eigen::Vector3d& other) { return (other - at).norm() < kSamePlace; }))
        return;
      *unseen++ = at;
      add_contact(body, at, to_eigen(found.normal), found.distance);
    };
    for (int index = 0; index < kTilts; ++index) {
      const Eigen::Vector3d tilted =
          (normal + kTilt * (Eigen::AngleAxisd(2 * std::numbers::pi * index / kTilts, normal) * across)).normalized();
      add(proximity(dot_at(to_eigen(pieces.support({-tilted.x(), -tilted.y(), -tilted.z()}))), solid, within));
      add(duomind::nearest(pieces, dot_at(solid.support(tilted)), within, {.hulls_only = true}));
    }
  }

  /// Each sphere keeps off the voxel that is nearest to it, by half a voxel more, as the next may stand further out.
  void add_cloud(const PointCloud& cloud) {
    const float stand_off = cloud.padding() + cloud.side() / 2;
    for_each_body(arm_->way.bodies() & kMovingBodies, [&](int body) {
      const Body& shape = arm_->way.body(body);
      const Rigid<float> X_world_body = arm_->way.pose(body, 0);
      if (cloud.nearest_leaf(X_world_body.apply(shape.centre), shape.radius + stand_off + kRange) == nullptr) return;
      Vec3<float> last{kInfinity, 0, 0};
      for (int index = 0; index < shape.block_count * kLanes; ++index) {
        const SphereBlock& spheres = shape.blocks[index / kLanes];
        const Vec3<float> centre = X_world_body.apply(lane_of(spheres.centre, index % kLanes));
        if (const Vec3<float> apart = centre - std::exchange(last, centre); dot(apart, apart) == 0) continue;
        const float radius = spheres.radius[index % kLanes] + stand_off;
        const AlignedBox* leaf = cloud.nearest_leaf(centre, radius + kRange);
        if (leaf == nullptr) continue;
        const Eigen::Vector3d away = to_eigen(centre - leaf->nearest_to(centre));
        add_contact(body, to_eigen(centre), away.normalized(), away.norm() - radius);
      }
    });
  }

  void add_contact(int body, const Eigen::Vector3d& point, const Eigen::Vector3d& normal, double gap) {
    Eigen::Matrix<double, 6, 1> wrench;
    wrench.head<3>() = normal;
    wrench.tail<3>() = (point - X_world_tool_.translation()).cross(normal);
    Contact contact{J_.transpose() * wrench, gap, body};
    if (body < J_.cols()) contact.gradient.tail(J_.cols() - body).setZero();
    if (contact.gradient.norm() < kLeastLever) return;
    if (contact_count_ < kMaxContacts) {
      contacts_[contact_count_++] = contact;
    } else if (Contact& furthest = *std::ranges::max_element(contacts_, {}, &Contact::gap); gap < furthest.gap) {
      furthest = contact;
    }
  }

  /// `gain` gives the least by which a contact's gap must grow.
  template <class Gain>
  Config nearest(const HalfSpaces::Vector& wanted, const Gain& gain) {
    spaces_.clear();
    for (const Contact& contact : std::span(contacts_).first(contact_count_))
      spaces_.add(contact.gradient, gain(contact));
    for (int joint = 0; joint < J_.cols(); ++joint) {
      const double below = position_[joint] - arm_->limits.lower()[joint];
      const double above = arm_->limits.upper()[joint] - position_[joint];
      if (std::min(below, above) > kHorizon) continue;
      spaces_.add(HalfSpaces::Vector::Unit(J_.cols(), joint) * (below < above ? 1 : -1), -std::min(below, above));
    }
    Config result = Config::Zero();
    result.head(J_.cols()) = spaces_.nearest(wanted).array();
    return result;
  }

  const ArmState* arm_;
  const ArmModel* model_;
  Config position_;
  Jacobian J_;
  Pose X_world_tool_;
  HalfSpaces::Vector wanted_;
  Twist error_;
  double damping_;
  HalfSpaces spaces_;
  double clearance_;
  std::array<Contact, kMaxContacts> contacts_;
  int contact_count_ = 0;
};

}  // namespace

Config step_or_slide(ArmState& arm, const Config& position, const Surroundings& surroundings) {
  const bool held_up = arm.obstruction && arm.obstruction->is_surface();
  if (!arm.stream.has_target() || !(held_up || arm.surface)) {
    arm.surface.reset();
    return arm.stream.wanted_step(position, arm.brake_share);
  }
  const Config to_goal = arm.stream.goal() - position;
  const Config ahead = to_goal / std::max(1.0, to_goal.abs().maxCoeff() / kHorizon);
  const Config yielded = position + arm.committed->offset();
  const int steps = 1 + static_cast<int>(ahead.abs().maxCoeff() / kHorizon * (ArmState::kWaySteps - 1));
  arm.way.trace_line(yielded, yielded + ahead, steps);
  arm.surface = obstacle_on_way(arm, surroundings);
  // A chunk's own step leads past its goal, and would be refused for as long as its clock stands.
  if (!arm.surface) return arm.stream.step_instead(position, to_goal, arm.brake_share);

  Slide slide(arm, yielded, ahead, surroundings);
  const Config displacement = slide.best_displacement();
  if (displacement.abs().maxCoeff() < slide.tolerance()) return Config::Zero();
  return slide.with_room(arm.stream.step_instead(position, displacement, arm.brake_share));
}

bool slides_with_chunk(const ArmState& arm, const Config& position) {
  if (!arm.surface) return false;
  const Pose X_world_tool = tool_pose(arm.limits.arm().chain(), position.data());
  return (arm.stream.target_point() - X_world_tool.translation()).norm() < kDeepestChunk;
}

}  // namespace duomind
