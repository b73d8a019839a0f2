// Random arms and solids, and their distances by brute force in double precision.
#pragma once

#include <cstdlib>
#include <numbers>

#include "duomind/common/random.hpp"
#include "duomind/geometry/scene.hpp"

namespace duomind::exact {

using Eigen::Vector3d;
using Spheres = std::vector<Sphere>;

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

/// Negative inside.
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
  for (const Sphere& sphere : spheres) least = std::min(least, distance(solid, sphere.centre) - sphere.radius);
  return least;
}

inline double gap(const Spheres& ours, const Spheres& theirs) {
  double least = kFar;
  for (const Sphere& a : ours) {
    for (const Sphere& b : theirs) least = std::min(least, (a.centre - b.centre).norm() - a.radius - b.radius);
  }
  return least;
}

/// An arm of 4 to 7 joints at random places, some sliding, with a hand, fingers, a tool and a load.
struct Arm {
  Arm(Random& random, const Vector3d& position) : X_world_base(random_pose(random, position)) {
    const auto blob = [&](const Vector3d& from, const Vector3d& to, double radius) {
      Spheres spheres(1 + random.below(11));
      for (Sphere& sphere : spheres) {
        sphere = {from + (to - from) * random.uniform(0, 1) + random_vector(random, radius / 2),
                  radius * random.uniform(0.3, 1)};
      }
      return spheres;
    };
    const int count = 4 + random.below(4);
    for (int index = 0; index < count; ++index) {
      const bool slides = random.below(6) == 0;
      const double end = slides ? 0.2 : 2.8;
      const Vector3d offset = random_vector(random, 1).normalized() * random.uniform(0.08, 0.2);
      joints.push_back({"joint", random_pose(random, offset), slides, {-end, end, 2, 10, 5000, 8, 0, -end, end}});
      shapes.links.push_back(blob(Vector3d::Zero(), offset, 0.03));
    }
    const Vector3d wrist = random_vector(random, 0.05), tip = 2 * wrist;
    shapes.links.push_back(blob(Vector3d::Zero(), wrist, 0.03));
    shapes.hand = blob(wrist, tip, 0.02);
    shapes.tool = blob(wrist, wrist + random_vector(random, 0.04), 0.01);
    shapes.left_finger = blob(tip, 1.3 * tip, 0.005);
    shapes.right_finger = blob(tip, 1.3 * tip, 0.005);
    shapes.opening_direction = random_vector(random, 1).normalized();
    shapes.max_width = 0.08;
    shapes.width_speed = 0.1;
    shapes.self_pairs = {{0, count}, {0, kHand}, {1, count}, {1, kLeftFinger}, {0, kRightFinger}, {count - 2, kHand}};
    load = blob(tip, tip + random_vector(random, 0.15), 0.015);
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

  /// Each body's spheres in the world.
  [[nodiscard]] std::array<Spheres, kBodyCount> place(const Config& config) const {
    std::array<Spheres, kBodyCount> bodies;
    Pose pose = X_world_base;
    const auto put = [&](int body, const Spheres& spheres, double opening = 0) {
      bodies[body] = spheres;
      for (Sphere& sphere : bodies[body]) sphere.centre = pose * (sphere.centre + opening * shapes.opening_direction);
    };
    put(0, shapes.links[0]);
    for (int joint = 0; joint < std::ssize(joints); ++joint) {
      pose = pose * joints[joint].X_parent_joint;
      if (joints[joint].prismatic) {
        pose.translate(config[joint] * Vector3d::UnitZ());
      } else {
        pose.rotate(Eigen::AngleAxisd(config[joint], Vector3d::UnitZ()));
      }
      put(joint + 1, shapes.links[joint + 1]);
    }
    put(kHand, shapes.hand);
    put(kTool, shapes.tool);
    put(kLeftFinger, shapes.left_finger, config[kWidth] / 2);
    put(kRightFinger, shapes.right_finger, -config[kWidth] / 2);
    put(kLoad, load);
    return bodies;
  }

  Pose X_world_base;
  std::vector<Joint> joints;
  ArmShapes shapes;
  Spheres load;
};

}  // namespace duomind::exact
