// Random arms and solids, and their distances by brute force in double precision.
#pragma once

#include <doctest/doctest.h>

#include <cstdlib>
#include <numbers>

#include "duomind/common/random.hpp"
#include "duomind/geometry/scene.hpp"

namespace duomind::exact {

using Eigen::Vector3d;

/// A sphere, or a solid that lies inside it.
struct Ball {
  Vector3d centre;
  double radius;
  std::optional<Solid> solid{};
};
using Spheres = std::vector<Ball>;

inline constexpr double kFar = std::numeric_limits<double>::infinity();

/// DUOMIND_CASES sets how many random cases a test runs.
inline int case_count(int usual) {
  const char* count = std::getenv("DUOMIND_CASES");  // NOLINT(concurrency-mt-unsafe)
  return count != nullptr ? std::stoi(count) : usual;
}

inline Vector3d random_vector(Random& random, double size) {
  return size * Vector3d{random.uniform(-1, 1), random.uniform(-1, 1), random.uniform(-1, 1)};
}

inline Pose random_pose(Random& random, const Vector3d& position) {
  Pose pose(Eigen::AngleAxisd(random.uniform(0, std::numbers::pi), random_vector(random, 1).normalized()));
  pose.translation() = position;
  return pose;
}

/// Of any kind and tilt. A third of the boxes and cylinders are 5 mm thick.
inline Solid random_solid(Random& random, const Vector3d& position, double size) {
  const auto kind = static_cast<SolidKind>(random.below(3));
  Vector3d half = size * (random_vector(random, 0.45).array() + 0.55);
  if (random.below(3) == 0) half.z() = 0.0025;
  if (kind != SolidKind::kBox) half.y() = half.x();
  if (kind == SolidKind::kSphere) half.z() = half.x();
  return {kind, half, random_pose(random, position)};
}

/// The same, or half of the time a hull.
inline Solid random_piece(Random& random, const Vector3d& position, double size) {
  if (random.below(2) == 0) return random_solid(random, position, size);
  std::vector<Vector3d> vertices(3 + random.below(20));
  for (Vector3d& vertex : vertices) vertex = random_vector(random, size);
  return {vertices, random_pose(random, position)};
}

inline Body body_of(const Spheres& balls) {
  std::vector<Sphere> spheres;
  std::vector<Solid> solids;
  for (const auto& [centre, radius, solid] : balls) {
    spheres.push_back({centre, radius});
    if (solid) solids.push_back(*solid);
  }
  return solids.empty() ? Body(spheres) : Body(solids, {});
}

inline Solid solid_of(const Ball& ball) {
  return ball.solid
             ? *ball.solid
             : Solid(SolidKind::kSphere, Vector3d::Constant(ball.radius), Pose(Eigen::Translation3d(ball.centre)));
}

/// From a primitive. Negative inside.
inline double distance(const Solid& solid, const Vector3d& point) {
  const Vector3d local = solid.pose().inverse() * point;
  const Vector3d& half = solid.half_extents();
  if (solid.kind() == SolidKind::kSphere) return local.norm() - half.x();
  Vector3d nearest = local.cwiseMax(-half).cwiseMin(half);
  double depth = (half - local.cwiseAbs()).minCoeff();
  if (solid.kind() == SolidKind::kCylinder) {
    const double radial = local.head<2>().norm();
    nearest.head<2>() = local.head<2>() * std::min(1.0, half.x() / radial);
    depth = std::min(half.x() - radial, half.z() - std::abs(local.z()));
  }
  return depth > 0 ? -depth : (local - nearest).norm();
}

inline double gap(const Spheres& spheres, const Solid& solid) {
  double least = kFar;
  for (const Ball& ball : spheres) {
    const bool plain = !ball.solid && solid.kind() != SolidKind::kHull;
    least =
        std::min(least, plain ? distance(solid, ball.centre) - ball.radius : proximity(solid_of(ball), solid).distance);
  }
  return least;
}

inline double gap(const Spheres& ours, const Spheres& theirs) {
  double least = kFar;
  for (const Ball& a : ours) {
    for (const Ball& b : theirs) {
      const double around = (a.centre - b.centre).norm() - a.radius - b.radius;
      if (around < least)
        least = std::min(least, a.solid || b.solid ? proximity(solid_of(a), solid_of(b)).distance : around);
    }
  }
  return least;
}

/// An arm of 4 to 7 joints at random places, some sliding, with a hand, fingers, a tool and a load. Its bodies
/// are spheres, or `solid` pieces of every kind.
struct Arm {
  Arm(Random& random, const Vector3d& position, bool solid = false) : X_world_base(random_pose(random, position)) {
    const auto blob = [&](const Vector3d& from, const Vector3d& to, double radius) {
      Spheres spheres(1 + random.below(solid ? 2 : 11));
      for (Ball& sphere : spheres) {
        sphere = {from + (to - from) * random.uniform(0, 1) + random_vector(random, radius / 2),
                  radius * random.uniform(0.3, 1)};
        if (!solid) continue;
        sphere.solid = random_piece(random, sphere.centre, 2 * radius);
        sphere.centre = to_eigen(sphere.solid->frame().origin);
        sphere.radius = sphere.solid->radius();
      }
      return spheres;
    };
    const int count = 4 + random.below(4);
    for (int index = 0; index < count; ++index) {
      const bool slides = random.below(6) == 0;
      const double end = slides ? 0.2 : 2.8;
      const Vector3d offset = random_vector(random, 1).normalized() * random.uniform(0.08, 0.2);
      joints.push_back({"joint", random_pose(random, offset), slides, {-end, end, 2, 10, 5000, 8, 0, -end, end}});
      links.push_back(blob(Vector3d::Zero(), offset, 0.03));
    }
    const Vector3d wrist = random_vector(random, 0.05), tip = 2 * wrist;
    links.push_back(blob(Vector3d::Zero(), wrist, 0.03));
    hand = blob(wrist, tip, 0.02);
    tool = blob(wrist, wrist + random_vector(random, 0.04), 0.01);
    left_finger = blob(tip, 1.3 * tip, 0.005);
    right_finger = blob(tip, 1.3 * tip, 0.005);
    shapes.opening_direction = random_vector(random, 1).normalized();
    shapes.max_width = 0.08;
    shapes.width_speed = 0.1;
    shapes.self_pairs = {{0, count}, {0, kHand}, {1, count}, {1, kLeftFinger}, {0, kRightFinger}, {count - 2, kHand}};
    load = blob(tip, tip + random_vector(random, 0.15), 0.015);
    for (const Spheres& link : links) shapes.links.push_back(body_of(link));
    shapes.hand = body_of(hand);
    shapes.tool = body_of(tool);
    shapes.left_finger = body_of(left_finger);
    shapes.right_finger = body_of(right_finger);
  }

  [[nodiscard]] ArmModel model(Tracking tracking) const {
    const Chain chain(joints, Pose::Identity(), std::vector<double>(joints.size()));
    return {"arm", chain, X_world_base, shapes, std::vector<Drive>(joints.size()), 1, tracking};
  }

  [[nodiscard]] Config random_config(Random& random) const {
    Config config = Config::Zero();
    for (int joint = 0; joint < std::ssize(joints); ++joint) {
      config[joint] = random.uniform(joints[joint].limits.lower, joints[joint].limits.upper);
    }
    config[kWidth] = random.uniform(0, shapes.max_width);
    return config;
  }

  /// Its own pairs, and each link with the tool and the load. The wrist may be spared only a tool that never meets it.
  [[nodiscard]] std::vector<std::pair<int, int>> guarded_pairs(const ArmModel& model) const {
    auto pairs = shapes.self_pairs;
    const int wrist = model.joint_count() - 1;
    for (int link = 0; link <= wrist; ++link) pairs.insert(pairs.end(), {{link, kTool}, {link, kLoad}});
    if ((model.self_pairs()[wrist] >> kTool & 1U) != 0) return pairs;
    Config config = Config::Zero();
    for (int step = 0; step < 63; ++step) {
      config[wrist] = 0.1 * step;
      const auto bodies = place(config);
      REQUIRE(gap(bodies[wrist], bodies[kTool]) > 0);
    }
    std::erase(pairs, std::pair{wrist, kTool});
    return pairs;
  }

  /// Each body's spheres in the world.
  [[nodiscard]] std::array<Spheres, kBodyCount> place(const Config& config) const {
    std::array<Spheres, kBodyCount> bodies;
    Pose pose = X_world_base;
    const auto put = [&](int body, const Spheres& spheres, double opening = 0) {
      bodies[body] = spheres;
      const Pose X_world_body = pose * Eigen::Translation3d(opening * shapes.opening_direction);
      for (Ball& ball : bodies[body]) {
        ball.centre = X_world_body * ball.centre;
        if (ball.solid) ball.solid = ball.solid->moved_to(X_world_body * ball.solid->pose());
      }
    };
    put(0, links[0]);
    for (int joint = 0; joint < std::ssize(joints); ++joint) {
      pose = pose * joints[joint].X_parent_joint;
      if (joints[joint].prismatic) {
        pose.translate(config[joint] * Vector3d::UnitZ());
      } else {
        pose.rotate(Eigen::AngleAxisd(config[joint], Vector3d::UnitZ()));
      }
      put(joint + 1, links[joint + 1]);
    }
    put(kHand, hand);
    put(kTool, tool);
    put(kLeftFinger, left_finger, config[kWidth] / 2);
    put(kRightFinger, right_finger, -config[kWidth] / 2);
    put(kLoad, load);
    return bodies;
  }

  Pose X_world_base;
  std::vector<Joint> joints;
  ArmShapes shapes;
  std::vector<Spheres> links;
  Spheres hand, tool, left_finger, right_finger, load;
};

}  // namespace duomind::exact
