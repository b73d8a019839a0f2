#pragma once

#include <optional>
#include <vector>

#include "duomind/motion/step_limits.hpp"

namespace duomind {

/// Straight lines through poses of the tool, cut into steps so short that joints move straight along each.
class ToolPath {
 public:
  struct Waypoint {
    Pose X_world_tool;
    double distance;  ///< From the start [m].
    int pose;         ///< The given pose that it is, or leads to.
    double swerve;    ///< At a sharp corner, the length of the change in the unit direction. Otherwise zero.
  };

  explicit ToolPath(std::span<const Pose> X_world_tool);

  [[nodiscard]] const std::vector<Waypoint>& waypoints() const { return waypoints_; }
  /// The first and last waypoints, and one about every 2 cm. Postures are chosen at these.
  [[nodiscard]] const std::vector<int>& milestones() const { return milestones_; }
  [[nodiscard]] const Waypoint& milestone(int index) const { return waypoints_[milestones_[index]]; }
  /// The first pose that only turns the tool. At a steady speed there is no time for that.
  [[nodiscard]] std::optional<int> turn_on_the_spot() const { return turn_on_the_spot_; }
  /// The waypoints' index at that distance, with its fraction.
  [[nodiscard]] double index_at(double distance) const;
  [[nodiscard]] int pose_at(double distance) const;

 private:
  std::vector<Waypoint> waypoints_;
  std::vector<int> milestones_;
  std::optional<int> turn_on_the_spot_;
};

/// The pose, turned about its own z.
Pose with_heading(const Pose& X_world_tool, double heading);

/// One way for an arm to follow a tool path.
struct Postures {
  std::vector<Config> configs;      ///< Empty if it cannot.
  double heading = 0;               ///< By which the path's poses are turned.
  Config agility = Config::Ones();  ///< How readily each joint is used.
  int failed_pose = -1;
};

/// How an arm with spare joints shares the tool's motion among them.
enum class Sharing : bool {
  kEvenly,
  kByAcceleration,  ///< Spares a joint that is slow to turn about, such as a rail.
};

/// A configuration for each milestone, found by going both ways from `config` at the milestone `anchor`. Spare joints
/// move away from limits and singularities, gently enough for that `speed`.
Postures follow_milestones(const StepLimits& limits, const ToolPath& path, int anchor, const Config& config,
                           double speed, Sharing sharing);

/// From a configuration for each milestone to one for each waypoint.
Postures follow_waypoints(const ArmModel& arm, const ToolPath& path, const Postures& at_milestones);

}  // namespace duomind
