// The core from plain C++: two gantries are sent through each other, and the controller gets both there untouched.
#include <algorithm>
#include <duomind/control/controller.hpp>
#include <iostream>

using namespace duomind;

namespace {

constexpr double kRadius = 0.05;

/// A ball that slides along x, y and z. Any serial chain of up to ten joints will do.
ArmModel gantry(const std::string& name) {
  const JointLimits limits{.lower = -1, .upper = 1, .speed = 0.5, .acceleration = 2, .jerk = 1000};
  // A joint moves along its own z, so each frame is turned to the next axis.
  const Pose X_parent_joint(Eigen::Quaterniond(0.5, 0.5, 0.5, 0.5));
  std::vector<Joint> joints;
  for (const char* axis : {"x", "y", "z"}) {
    joints.push_back({.name = axis, .X_parent_joint = X_parent_joint, .prismatic = true, .limits = limits});
  }
  const Chain chain(joints, /*X_last_tool=*/Pose::Identity(), /*posture=*/{0, 0, 0});

  // The base and the first two links have no shape.
  const ArmShapes shapes{.links = {{}, {}, {}, {Sphere{.centre = Eigen::Vector3d::Zero(), .radius = kRadius}}}};
  const Drive drive{.link = {.mass = 1}, .rotor = 0, .torque = 200};
  return ArmModel(name, chain, /*X_world_base=*/Pose::Identity(), shapes, {drive, drive, drive}, /*speed=*/1,
                  Tracking{.at_rest = 0.002F, .per_speed = 0.002F});
}

Config at(double x, double y) {
  Config config = Config::Zero();
  config.head<2>() << x, y;
  return config;
}

}  // namespace

int main() {
  const auto scene = std::make_shared<Scene>(
      Scene{.arms = {gantry("first"), gantry("second")}, .arm_margin = 0.02F, .obstacle_margin = 0.003F});
  const std::array starts{at(-0.5, 0), at(0, -0.5)};
  const std::array goals{at(0.5, 0), at(0, 0.5)};
  std::array measured{Measured{starts[0], {}}, Measured{starts[1], {}}};
  Controller controller(scene, starts);
  controller.start(0, measured);

  double least_gap = 1;
  for (Stamp tick = 0; tick < 1000; ++tick) {
    for (const int arm : {0, 1}) controller.stream(arm).set_joints(goals[arm]);
    controller.tick(tick * kTickNanoseconds, measured);
    // A real loop hands each robot `controller.trajectory(arm)`, and measures where it is.
    for (const int arm : {0, 1}) measured[arm].config = controller.command(arm);
    least_gap = std::min(least_gap, (measured[0].config - measured[1].config).matrix().norm() - 2 * kRadius);
    if (measured[0].config.isApprox(goals[0], 1e-3) && measured[1].config.isApprox(goals[1], 1e-3)) {
      std::cout << "Both arrived in " << static_cast<double>(tick) * kTickSeconds << " s, and kept " << least_gap
                << " m apart.\n";
      return least_gap >= 0.02 ? 0 : 1;
    }
  }
  std::cout << "They did not arrive.\n";
  return 1;
}
