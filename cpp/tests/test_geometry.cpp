#include <doctest/doctest.h>

#include "exact_geometry.hpp"

using namespace duomind;
using namespace duomind::exact;

namespace {

Vec3<Float8> in_lanes(const Vector3d& point) {
  const Eigen::Vector3f at = point.cast<float>();
  return {splat(at.x()), splat(at.y()), splat(at.z())};
}

}  // namespace

TEST_CASE("a solid's distance is exact, and never falls below its tangent plane") {
  Random random(1);
  for (int index = 0; index < case_count(5000); ++index) {
    const Solid solid = random_solid(random, Vector3d::Zero(), 0.2).moved_to(Pose::Identity());
    // Centres, axes and faces are where a normal is hard to find.
    Vector3d point = random_vector(random, 0.25);
    for (int axis = 0; axis < 3; ++axis) {
      const std::array choices{0.0, solid.half_extents()[axis], point[axis], point[axis]};
      point[axis] = choices[random.below(4)];
    }
    const auto [value, normal] = solid.distance(in_lanes(point));
    REQUIRE(std::abs(value[0] - distance(solid, point)) < 1e-6);
    const Vector3d step = random_vector(random, 0.1);
    const double tangent = value[0] + step.dot(Vector3d(normal.x[0], normal.y[0], normal.z[0]));
    REQUIRE(distance(solid, point + step) > tangent - 1e-6);
    const float reach = std::max(value[0], 0.0F);
    REQUIRE(solid.lanes_within(in_lanes(point), splat(reach + 1e-5F)) != 0);
    if (reach > 1e-4) REQUIRE(solid.lanes_within(in_lanes(point), splat(reach - 1e-5F)) == 0);
  }
}

TEST_CASE("solids lie inside their bounds and their cover, insides included") {
  Random random(2);
  for (int index = 0; index < case_count(60); ++index) {
    std::vector<Solid> solids;
    for (int count = 1 + random.below(index % 4 == 0 ? 20 : 2); count > 0; --count)
      solids.push_back(random_piece(random, random_vector(random, 0.3), 0.2));
    // A flat hull, and one that is a single point.
    if (index % 10 == 0)
      solids.emplace_back(std::vector<Vector3d>(1 + index % 20 / 10, Vector3d::UnitX()), Pose::Identity());
    Spheres spheres;
    for (const auto& [centre, radius] : cover(solids)) spheres.push_back({centre, radius});
    REQUIRE(spheres.size() <= 32);
    for (int sample = 0; sample < 200; ++sample) {
      const Solid& solid = solids[random.below(static_cast<int>(solids.size()))];
      const auto corner = [&] { return solid.support(random_vector(random, 1).normalized()); };
      Vector3d point = corner();
      for (int mixed = sample % 4; mixed > 0; --mixed) point += (corner() - point) * random.uniform(0, 1);
      REQUIRE(gap(spheres, {{point, 0}}) < 1e-7);
      REQUIRE(solid.bounds().within(1e-6F, {to_floats(point), to_floats(point)}));
    }
  }
}

TEST_CASE("the cover of a 45 mm cube sticks out by under 1 cm") {
  const Solid cube(SolidKind::kBox, Vector3d::Constant(0.0225), Pose::Identity());
  for (const Sphere& sphere : cover({&cube, 1})) CHECK(distance(cube, sphere.centre) + sphere.radius < 0.01);
}

TEST_CASE("a body's inner balls lie inside it, and fill most of a cube's cover") {
  Random random(3);
  for (int index = 0; index < case_count(60); ++index) {
    const Solid solid = random_solid(random, random_vector(random, 0.3), 0.2);
    const Body body({solid}, {});
    for (int ball = 0; ball < body.block_count * kLanes; ++ball) {
      const Vector3d centre = to_eigen(lane_of(body.blocks[ball / kLanes].centre, ball % kLanes));
      REQUIRE(body.pieces->inner_radii[ball / kLanes][ball % kLanes] <= -distance(solid, centre));
    }
  }
  const Solid cube(SolidKind::kBox, Vector3d::Constant(0.0225), Pose::Identity());
  const Body always({cube}, {}), at_some_widths({cube}, {{.widths = {0, 0.01F}}});
  CHECK(greatest(always.blocks[0].radius - always.pieces->inner_radii[0]) < 0.011);
  CHECK(greatest(at_some_widths.pieces->inner_radii[0]) < 0);
}

TEST_CASE("no sphere moves further than its levers say, or leaves its body's reach") {
  Random random(3);
  for (int index = 0; index < case_count(200); ++index) {
    const Arm arm(random, random_vector(random, 1));
    const ArmModel model = arm.model({0, 0});
    const Body load = body_of(arm.load);
    const ArmModel::Levers levers = model.levers(load);
    const Vector3d shoulder = model.chain().joint(0).X_parent_joint.translation();
    const Config from = arm.random_config(random), other = arm.random_config(random);
    const auto before = arm.place(from);
    for (int entry = 0; entry < kConfigSize; ++entry) {
      Config to = from;
      to[entry] += (other[entry] - from[entry]) / 100;
      const auto after = arm.place(to);
      double excess = 0, overreach = 0;
      for (int body = 1; body < kBodyCount; ++body) {
        for (std::size_t sphere = 0; sphere < before[body].size(); ++sphere) {
          const auto& [centre, radius, solid] = after[body][sphere];
          const double moved = (centre - before[body][sphere].centre).norm();
          excess = std::max(excess, moved - levers[entry][body] * std::abs(to[entry] - from[entry]));
          const double reach = model.reach(body, body == kLoad ? load : model.body(body));
          overreach = std::max(overreach, (centre - shoulder).norm() + radius - reach);
        }
      }
      REQUIRE(excess < 1e-8);
      REQUIRE(overreach < 1e-6);
    }
  }
}

TEST_CASE("a gap table lies under the gap at every angle of the last joint, and near the least") {
  Random random(5);
  int positive = 0;
  for (int index = 0; index < case_count(150); ++index) {
    const Arm arm(random, Vector3d::Zero(), index % 3 == 0);
    const ArmModel model = arm.model({0, 0});
    const int link = model.joint_count() - 2;
    const GapTable* floor = model.gap_table(link, kHand);
    REQUIRE((floor == nullptr) == (arm.joints[link].prismatic || arm.joints[link + 1].prismatic));
    if (floor == nullptr) continue;
    Config config = arm.random_config(random);
    const auto angle = static_cast<float>(config[link]);
    double least = kFar;
    for (int step = 0; step < 300; ++step) {
      config[link + 1] = 2 * std::numbers::pi * step / 300;
      const auto bodies = arm.place(config);
      least = std::min(least, gap(bodies[link], bodies[kHand]));
    }
    const float found = floor->between(angle, angle);
    REQUIRE(found == floor->at(splat(angle))[0]);
    REQUIRE(found < least + 1e-6);
    REQUIRE(floor->between(angle - 0.3F, angle + 0.3F) <= found);
    REQUIRE(floor->between(angle, 3) == -kInfinity);
    if (least > 0.04) REQUIRE(found > 0.01);
    positive += static_cast<int>(found > 0);
  }
  CHECK(positive > 0);
}
