// A cell of plain seven-joint arms, for tests that need no Python.
#pragma once

#include <memory>
#include <numbers>

#include "duomind/control/controller.hpp"

namespace duomind::testing {

inline constexpr Tracking kToyTracking{0.002F, 0.002F};

inline Config toy_home() {
  Config home = Config::Zero();
  home.head<7>() << 0, -0.6, 0, -2.2, 0, 1.6, 0;
  home[kWidth] = 0.08;
  return home;
}

inline Chain toy_chain() {
  constexpr double kQuarter = std::numbers::pi / 2;
  const std::array<std::array<double, 3>, 7> offsets{{{0, 0.3, 0},
                                                      {0, 0, -kQuarter},
                                                      {-0.3, 0, kQuarter},
                                                      {0, 0, kQuarter},
                                                      {0.35, 0, -kQuarter},
                                                      {0, 0, kQuarter},
                                                      {-0.1, 0, kQuarter}}};
  std::vector<Joint> joints;
  for (const auto& [y, z, roll] : offsets) {
    joints.push_back({"joint",
                      Eigen::Translation3d(0, y, z) * Eigen::AngleAxisd(roll, Eigen::Vector3d::UnitX()),
                      false,
                      {.lower = -2.8,
                       .upper = 2.8,
                       .speed = 2.5,
                       .acceleration = 10,
                       .jerk = 5000,
                       .envelope_deceleration = 4,
                       .envelope_offset = 0.2,
                       .envelope_lower = -2.81,
                       .envelope_upper = 2.81}});
  }
  const Config home = toy_home();
  return {joints, Pose(Eigen::Translation3d(0, 0, 0.15)), {home.data(), home.data() + 7}};
}

/// Arms on a circle round a zone and a block, facing inward.
inline std::shared_ptr<Scene> toy_scene(int arm_count, Tracking tracking = kToyTracking) {
  const Chain chain = toy_chain();
  ArmShapes shapes{{},
                   {{{0, 0, 0.06}, 0.04}},
                   {},
                   {{{0, 0.01, 0.13}, 0.01}},
                   {{{0, -0.01, 0.13}, 0.01}},
                   Eigen::Vector3d::UnitY(),
                   0.08,
                   0.1,
                   {{0, kHand}, {1, kHand}, {0, 5}}};
  for (int link = 0; link <= chain.size(); ++link) {
    const Eigen::Vector3d next =
        link < chain.size() ? chain.joint(link).X_parent_joint.translation().eval() : Eigen::Vector3d::Zero();
    shapes.links.push_back({{next * 0.2, 0.05}, {next * 0.5, 0.05}, {next * 0.8, 0.05}});
  }
  const std::vector<Drive> drives(
      7, {Inertia::at(2, Eigen::Vector3d::Zero(), 0.02 * Eigen::Matrix3d::Identity()), 0.1F, 70});
  auto scene = std::make_shared<Scene>(Scene{{}, {}, {}, 0.02F, 0.003F});
  for (int arm = 0; arm < arm_count; ++arm) {
    const Pose X_world_base = Eigen::AngleAxisd(2 * std::numbers::pi * arm / arm_count, Eigen::Vector3d::UnitZ()) *
                              Eigen::Translation3d(-0.55, 0, 0);
    scene->arms.emplace_back("arm" + std::to_string(arm), chain, X_world_base, shapes, drives, 1, tracking);
  }
  const auto box = [](double half, double z) {
    return Solid(SolidKind::kBox, {half, half, half}, Pose(Eigen::Translation3d(0, 0, z)));
  };
  scene->obstacles.push_back({"block", box(0.02, 0.1), 0.1});
  scene->zones.push_back({"middle", box(0.08, 0.25)});
  return scene;
}

/// A controller whose arms do exactly as told.
struct ToyLoop {
  explicit ToyLoop(int arm_count, Tracking tracking = kToyTracking)
      : scene(toy_scene(arm_count, tracking)),
        controller(scene, std::vector<Config>(arm_count, toy_home())),
        measured(arm_count, {toy_home(), {}}) {
    controller.start(stamp, measured);
  }

  void tick() {
    controller.tick(stamp, measured);
    stamp += kTickNanoseconds;
    for (int arm = 0; arm < std::ssize(measured); ++arm) measured[arm].config = controller.command(arm);
  }

  std::shared_ptr<Scene> scene;
  Controller controller;
  std::vector<Measured> measured;
  Stamp stamp = 0;
};

}  // namespace duomind::testing
