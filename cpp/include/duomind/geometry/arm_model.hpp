#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "duomind/geometry/gap_table.hpp"
#include "duomind/geometry/shape.hpp"
#include "duomind/kinematics/dynamics.hpp"

namespace duomind {

inline constexpr int kMaxArmJoints = 10;
inline constexpr int kConfigSize = 12;
inline constexpr int kWidth = kConfigSize - 1;

/// An arm's joint positions, then zeros, and at `kWidth` the opening between its fingers.
/// Eigen's own alignment would change with the CPU flags.
using Config = Eigen::Array<double, kConfigSize, 1, Eigen::DontAlign>;
/// Eight of them.
struct alignas(kLaneAlignment) ConfigLanes : std::array<Float8, kConfigSize> {};

/// Bodies 0 to 10 are the base and the links.
inline constexpr int kHand = 11, kTool = 12, kLeftFinger = 13, kRightFinger = 14, kLoad = 15, kBodyCount = 16;

/// One bit a body.
using BodyMask = unsigned;
inline constexpr BodyMask kAllBodies = (1U << kBodyCount) - 1;
/// All but the base, which is mounted and so touches what it stands on.
inline constexpr BodyMask kMovingBodies = kAllBodies & ~1U;
inline constexpr BodyMask kLoadBody = 1U << kLoad, kFingerBodies = 1U << kLeftFinger | 1U << kRightFinger;
/// The hand, the tool, the fingers and the load.
inline constexpr BodyMask kGripperBodies = kAllBodies & ~((1U << kHand) - 1);

template <class Visit>
void for_each_body(BodyMask bodies, Visit&& visit) {
  for (; bodies != 0; bodies &= bodies - 1) visit(std::countr_zero(bodies));
}

/// For each body, a set of other bodies.
using BodyPairs = std::array<std::uint16_t, kBodyCount>;

/// One number a body.
struct alignas(kLaneAlignment) PerBody {
  std::array<Float8, 2> lanes{};

  float operator[](int body) const { return lanes[body / kLanes][body % kLanes]; }
  void set(int body, float value) { lanes[body / kLanes][body % kLanes] = value; }
};

/// How far a body may stray from its command: `at_rest` [m], plus `per_speed` [s] times its speed.
struct Tracking {
  float at_rest, per_speed;
  /// A robot that loses its connection goes on for up to `stop_reaction` [s]. Each joint then brakes by itself, and
  /// goes no further than it would at that speed in `stop_braking` [s] times the fastest joint's share of its speed
  /// limit.
  float stop_reaction = 0, stop_braking = 0;
  /// The fingers follow no trajectory: they take one command at a time, and get there when they do.
  bool stepwise_fingers = false;
  /// For up to this much of `stop_reaction` [s] the robot keeps its acceleration, and for the rest its velocity.
  float stop_extrapolation = 0;

  [[nodiscard]] bool declares_stop() const { return stop_reaction > 0 || stop_braking > 0; }
};

/// The bodies of an arm. Links are in their joints' frames, and the rest in the last joint's.
struct ArmShapes {
  std::vector<Body> links{};  ///< The base first.
  Body hand{}, tool{};
  Body left_finger{}, right_finger{};                            ///< When closed.
  Eigen::Vector3d opening_direction = Eigen::Vector3d::UnitY();  ///< That of the left finger.
  double max_width = 0, width_speed = 0.1;                       ///< Of the opening between the fingers [m, m/s].
  std::vector<std::pair<int, int>> self_pairs{};                 ///< A link, and a body further out that could meet it.
  /// Within those, by the links in the pieces' tags. A tight pair often passes within the margin, and keeps only the
  /// tracking allowance.
  LinkRules link_rules{};
};

/// What an arm stands on, and what its bodies are called.
struct Mounting {
  /// Arms with the same number, from 0 up, have one and the same base. Each keeps off it as its own.
  int shared_base = -1;
  /// The obstacles on which the first link rides, as the carriage of a rail does. It cannot move into them.
  std::vector<int> supports{};
  std::map<int, std::string> body_names{};  ///< Any other body is called by its place.
};

/// An object in an arm's grip.
struct Load {
  int object = -1;  ///< Its index among the obstacles, or -1 for none.
  Pose X_tool_object = Pose::Identity();
  Body body;  ///< In the last joint's frame, as is the inertia.
  Inertia inertia;
};

/// The poses of an arm's rigid frames in the world: base, links, then the two fingers.
template <class T>
using ArmFrames = std::array<Rigid<T>, kMaxArmJoints + 3>;

/// An arm as mounted in a cell: its chain from the world, and its bodies.
class ArmModel {
 public:
  /// `speed` is the share of the speed and acceleration limits that the arm may use.
  ArmModel(std::string name, const Chain& robot, const Pose& X_world_base, const ArmShapes& shapes,
           std::vector<Drive> drives, double speed, Tracking tracking, Mounting mounting = {});

  [[nodiscard]] const std::string& name() const { return name_; }
  /// Its base frame is the world.
  [[nodiscard]] const Chain& chain() const { return chain_; }
  [[nodiscard]] int joint_count() const { return chain_.size(); }
  /// More than the joints, if some links follow mimic joints.
  [[nodiscard]] int link_count() const { return chain_.link_count(); }
  [[nodiscard]] bool shares_base_with(const ArmModel& other) const {
    return mounting_.shared_base >= 0 && mounting_.shared_base == other.mounting_.shared_base;
  }
  /// The bodies that must keep off that obstacle.
  [[nodiscard]] BodyMask guarded_from(int obstacle) const {
    return std::ranges::count(mounting_.supports, obstacle) == 0 ? kMovingBodies : kMovingBodies & ~(1U << 1);
  }
  [[nodiscard]] const std::vector<Drive>& drives() const { return drives_; }
  [[nodiscard]] const Tracking& tracking() const { return tracking_; }
  [[nodiscard]] double max_width() const { return max_width_; }
  /// How far the body slides as the fingers open.
  [[nodiscard]] double stroke(int body) const {
    return body == kLeftFinger || body == kRightFinger ? max_width_ / 2 : 0;
  }
  [[nodiscard]] double width_speed() const { return width_speed_; }

  [[nodiscard]] const Body& body(int index) const { return bodies_[index]; }
  [[nodiscard]] BodyMask bodies() const { return present_; }
  [[nodiscard]] const BodyPairs& self_pairs() const { return self_pairs_; }
  /// For one of the self pairs, if it has one.
  [[nodiscard]] const GapTable* gap_table(int link, int body) const {
    const std::optional<GapTable>& table = gap_tables_[body];
    return link == joint_count() - 2 && table ? &*table : nullptr;
  }
  [[nodiscard]] const LinkRules& link_rules() const { return link_rules_; }
  [[nodiscard]] std::string body_name(int body) const;
  /// The body's index in `ArmFrames`.
  [[nodiscard]] int frame_of(int body) const {
    if (body == kLeftFinger || body == kRightFinger) return link_count() + 1 + body - kLeftFinger;
    return std::min(body, link_count());
  }

  /// For each entry of a `Config`, the most that a unit change moves any point of each body.
  using Levers = std::array<PerBody, kConfigSize>;
  [[nodiscard]] Levers levers(const Body& load) const;
  /// A joint with followers has a lever for each link that it drives. This gives the entry that a lever belongs to.
  [[nodiscard]] int entry_of(int lever) const { return entries_[lever]; }
  /// No part of the body gets further than this from the first joint's origin.
  [[nodiscard]] float reach(int index, const Body& body) const;

  void place(const ConfigLanes& configs, ArmFrames<Float8>& frames) const;
  /// Forward kinematics of up to eight configurations at once; spare lanes repeat the last.
  void place(std::span<const Config> configs, ArmFrames<Float8>& frames) const;

  [[nodiscard]] Load grip(int object, const Shape& shape, double mass, const Pose& X_tool_object) const;

 private:
  void set_gap_tables();
  void set_levers(int index, const Body& body, Levers& levers) const;

  std::string name_;
  Chain chain_;
  std::vector<Drive> drives_;
  Rigid<float> X_world_base_;
  Tracking tracking_;
  Mounting mounting_;
  std::array<int, kConfigSize> entries_{};
  Vec3<float> opening_direction_;
  double max_width_, width_speed_;
  std::vector<Body> bodies_;
  BodyMask present_ = 0;
  BodyPairs self_pairs_{};
  LinkRules link_rules_;
  Levers levers_{};
  std::array<float, kMaxArmJoints + 1> frame_reach_{};
  std::array<std::optional<GapTable>, kBodyCount> gap_tables_;
};

}  // namespace duomind
