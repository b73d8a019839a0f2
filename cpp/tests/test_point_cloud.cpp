#include <doctest/doctest.h>

#include <atomic>
#include <set>
#include <thread>

#include "allocations.hpp"
#include "duomind/common/random.hpp"
#include "kinematics/forward.hpp"
#include "toy_cell.hpp"

namespace duomind::testing {
namespace {

constexpr CloudSettings kEveryPoint{.min_points = 1};

Config random_posture(Random& random, double spread = 0.7) {
  Config config = toy_home();
  for (int joint = 0; joint < 7; ++joint) config[joint] += random.uniform(-spread, spread);
  return config;
}

/// On a rough square that faces any way.
std::vector<float> patch(Random& random, const Eigen::Vector3d& centre, double half, int count) {
  const auto any = [&] { return random.uniform(-1, 1); };
  const Eigen::Quaterniond turn = Eigen::Quaterniond(Eigen::Vector4d::NullaryExpr(any)).normalized();
  std::vector<float> points;
  for (int index = 0; index < count; ++index) {
    const Eigen::Vector3d point =
        centre + turn * Eigen::Vector3d::NullaryExpr(any).cwiseProduct(Eigen::Vector3d(half, half, 0.004));
    for (const double value : point) points.push_back(static_cast<float>(value));
  }
  return points;
}

std::shared_ptr<PointCloud> cloud_of(const Controller& controller, std::span<const float> points) {
  const Stamp now = controller.stamp();
  return filter_points(points, controller.known_geometry(now, now), kEveryPoint).cloud;
}

/// From the arm's moving bodies to the nearest voxel, by trying every sphere with every voxel.
double brute_gap(const ArmModel& arm, const Config& config, const PointCloud& cloud) {
  ArmFrames<Float8> frames;
  arm.place(std::span(&config, 1), frames);
  double gap = kInfinity;
  for_each_body(arm.bodies() & kMovingBodies, [&](int index) {
    const Body& body = arm.body(index);
    for (int sphere = 0; sphere < body.block_count * kLanes; ++sphere) {
      const SphereBlock& block = body.blocks[sphere / kLanes];
      const Vec3<float> at = lane_of(frames[arm.frame_of(index)], 0).apply(lane_of(block.centre, sphere % kLanes));
      for (const Voxel& voxel : cloud.voxels()) {
        const Eigen::Array3d middle = (Eigen::Array3i(voxel.index.data()).cast<double>() + 0.5) * cloud.side();
        const Eigen::Array3d excess = (Eigen::Array3d(at.x, at.y, at.z) - middle).abs() - cloud.side() / 2;
        gap = std::min(gap, excess.max(0.0).matrix().norm() - block.radius[sphere % kLanes]);
      }
    }
  });
  return gap;
}

}  // namespace

TEST_CASE("a cloud's leaves hold exactly the voxels of its points") {
  Random random(1);
  const ToyLoop loop(1);
  std::vector<float> points = patch(random, {0.3, 0, 0.5}, 0.1, 3000);
  for (int index = 0; index < 3 * 3000; ++index) points.push_back(static_cast<float>(random.uniform(0.3, 0.36)));
  std::multiset<Voxel::Index> covered;
  std::set<Voxel::Index> wanted;
  const auto below = [](float value) { return static_cast<int>(std::floor(value * (1 / 0.01F))); };
  for (std::size_t x = 0; x < points.size(); x += 3)
    wanted.insert({below(points[x]), below(points[x + 1]), below(points[x + 2])});
  int leaves = 0;
  cloud_of(loop.controller, points)->find_leaf([&](const AlignedBox& box, bool is_leaf) {
    if (!is_leaf) return true;
    ++leaves;
    for (int x = below(box.low.x + 0.005F); x < below(box.high.x + 0.005F); ++x) {
      for (int y = below(box.low.y + 0.005F); y < below(box.high.y + 0.005F); ++y) {
        for (int z = below(box.low.z + 0.005F); z < below(box.high.z + 0.005F); ++z) covered.insert({x, y, z});
      }
    }
    return false;
  });
  CHECK(std::ranges::equal(covered, wanted));
  CHECK(leaves < std::ssize(wanted) - 200);
}

TEST_CASE("a motion that is proved clear of a cloud is so between its samples, and few others are") {
  Random random(2);
  const ToyLoop loop(1);
  const ArmModel& arm = loop.scene->arms[0];
  Surroundings surroundings(*loop.scene);
  const double needed = loop.scene->obstacle_margin + kEveryPoint.padding + kToyTracking.at_rest;
  int passed = 0, refused = 0;
  for (int trial = 0; trial < 120; ++trial) {
    const Config from = random_posture(random), to = from + (random_posture(random, 0.15) - toy_home());
    const Config middle = (from + to) / 2;
    const Eigen::Vector3d aside = Eigen::Vector3d::NullaryExpr([&] { return random.uniform(-0.12, 0.12); });
    const Eigen::Vector3d centre = tool_pose(arm.chain(), middle.data()).translation() + aside;
    surroundings.clouds = {cloud_of(loop.controller, patch(random, centre, 0.04, 60))};
    Sweep sweep(arm);
    sweep.trace_line(from, to, 8);
    double gap = kInfinity;
    for (int sample = 0; sample <= 40; ++sample) {
      gap = std::min(gap, brute_gap(arm, from + (to - from) * sample / 40, *surroundings.clouds[0]));
    }
    const bool blocked = surroundings.cloud_blocker({&sweep, sweep.all()}).has_value();
    ++(blocked ? refused : passed);
    CHECK((blocked ? gap < needed + 0.004 : gap > needed - 1e-5));
  }
  CHECK(passed > 20);
  CHECK(refused > 20);
}

TEST_CASE("a robot's own stop keeps clear of a cloud") {
  const ToyLoop loop(1, {.at_rest = 0.002F, .per_speed = 0.002F, .stop_reaction = 0.1F, .stop_braking = 0.3F});
  const ArmModel& arm = loop.scene->arms[0];
  std::vector<Config> points(6, toy_home());
  for (int tick = 0; tick < 6; ++tick) points[tick][0] = 0.04 * (tick + 1);
  Sweep sweep(arm);
  sweep.trace_spline(toy_home(), points);
  Config ahead = toy_home();
  ahead[0] = 0.85;
  const Eigen::Vector3f point = tool_pose(arm.chain(), ahead.data()).translation().cast<float>();
  Surroundings surroundings(*loop.scene);
  surroundings.clouds = {cloud_of(loop.controller, std::span(point.data(), 3))};
  const Stretch step{&sweep, {2, 3}};
  CHECK_FALSE(surroundings.cloud_blocker(step));
  CHECK(surroundings.cloud_blocker(step.with_stops()));
}

TEST_CASE("a cloud that takes more proofs than are allowed is in the way") {
  Random random(3);
  const ToyLoop loop(1);
  Surroundings surroundings(*loop.scene);
  std::vector<float> points;
  for (int index = 0; index < 3000; ++index) {
    for (const double middle : {-0.4, 0.0, 0.5})
      points.push_back(static_cast<float>(middle + random.uniform(-0.4, 0.4)));
  }
  constexpr CloudSettings kWide{.padding = 0.06F, .min_points = 1};
  const auto cleared = filter_points(points, loop.controller.known_geometry(0, 0), kWide).cloud;
  const std::vector<Voxel> voxels(cleared->voxels().begin(), cleared->voxels().end());
  surroundings.clouds = {std::make_shared<PointCloud>(voxels, kWide.voxel, 0.02F)};
  const Stretch resting = loop.controller.arm(0).committed->at_rest();
  CHECK_FALSE(surroundings.cloud_blocker(resting));
  surroundings.max_cloud_proofs = 10;
  CHECK(surroundings.cloud_blocker(resting));
}

TEST_CASE("a streamed arm slides along clouds and keeps off them, and the tick neither allocates nor frees" *
          doctest::test_suite("threads")) {
  ToyLoop loop(1);
  Random random(4);
  const ArmModel& arm = loop.scene->arms[0];
  const Eigen::Vector3d hand = tool_pose(arm.chain(), toy_home().data()).translation();
  const std::vector<float> points = patch(random, hand + Eigen::Vector3d(0.15, 0, -0.15), 0.12, 1500);
  const auto first = cloud_of(loop.controller, points);
  CHECK(loop.controller.exchange_clouds({first}).empty());

  std::atomic<int> swaps = 0;
  std::jthread sensor([&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); ++swaps) {
      const std::vector<Voxel> voxels(first->voxels().begin(), first->voxels().end());
      PointClouds clouds{std::make_shared<PointCloud>(voxels, first->side(), first->padding())};
      const std::scoped_lock lock(loop.controller.mutex());
      clouds = loop.controller.exchange_clouds(std::move(clouds));
    }
  });
  std::size_t calls = 0;
  int sliding = 0;
  double gap = kInfinity;
  Pose target = tool_pose(arm.chain(), toy_home().data());
  for (int tick = 0; tick < 400 || swaps < 3; ++tick) {
    if (tick % 50 == 0) target.translation() = hand + Eigen::Vector3d(0.25, random.uniform(-0.1, 0.1), -0.25);
    const std::scoped_lock lock(loop.controller.mutex());
    loop.controller.stream(0).set_pose(target);
    const std::size_t before = heap_calls();
    loop.tick();
    calls += heap_calls() - before;
    const ArmState& state = loop.controller.arm(0);
    sliding += static_cast<int>(state.surface && state.surface->kind == Blocker::Kind::kCloud);
    if (tick % 4 == 0) gap = std::min(gap, brute_gap(arm, loop.controller.command(0), *first));
  }
  CHECK(calls == 0);
  CHECK(sliding > 100);
  CHECK(gap > loop.scene->obstacle_margin + first->padding());
  CHECK(gap < 0.04);
}

}  // namespace duomind::testing
