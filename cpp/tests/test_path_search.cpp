#include <doctest/doctest.h>

#include "exact_geometry.hpp"
#include "motion/discrete_checker.hpp"
#include "motion/path_search.hpp"

using namespace duomind;
using namespace duomind::exact;

namespace {

constexpr float kAllowance = 0.002F, kArmMargin = 0.02F, kObstacleMargin = 0.003F;

/// A random arm with its load, among solids, a zone that it may not enter, and another arm at rest.
struct Clutter {
  explicit Clutter(Random& random, bool solid_bodies = false)
      : arm(random, Vector3d::Zero(), solid_bodies),
        other(random, 0.5 * random_vector(random, 1).normalized(), solid_bodies),
        other_config(other.random_config(random)),
        scene{{arm.model({kAllowance, 0}), other.model({kAllowance, 0})}, {}, {}, kArmMargin, kObstacleMargin},
        resting(scene.arms[1]) {
    const auto solid = [&] { return random_solid(random, 0.45 * random_vector(random, 1).normalized(), 0.12); };
    for (int index = 0; index < 6; ++index) scene.obstacles.push_back({"solid", solid()});
    scene.zones.push_back({"zone", solid()});
    resting.carry(body_of(other.load));
    resting.rest_at(other_config);
    surroundings.emplace(scene);
    surroundings->arms[1].claim = {&resting, resting.all()};
    Load load;
    load.body = body_of(arm.load);
    space.emplace(*surroundings, 0, load, bit(0));
  }

  /// The least that any gap exceeds what the rule asks.
  [[nodiscard]] double room(const Config& config) const {
    const auto ours = arm.place(config), theirs = other.place(other_config);
    double least = kFar;
    const auto keep = [&](double found, double margin) { least = std::min(least, found - margin - kAllowance); };
    for (int body = 0; body < kBodyCount; ++body) {
      for_each_body(scene.arms[0].self_pairs()[body],
                    [&](int far) { keep(gap(ours[body], ours[far]), kObstacleMargin); });
      if (body == 0) continue;
      for (const Obstacle& obstacle : scene.obstacles) keep(gap(ours[body], obstacle.shape.main()), kObstacleMargin);
      for (const Spheres& spheres : theirs) keep(gap(ours[body], spheres), kArmMargin + kAllowance);
      if (body >= kHand) keep(gap(ours[body], scene.zones[0].solid), 0);
    }
    return least;
  }

  Arm arm, other;
  Config other_config;
  Scene scene;
  Sweep resting;
  std::optional<Surroundings> surroundings;
  std::optional<FreeSpace> space;
};

}  // namespace

TEST_CASE("the discrete checker judges a posture as brute force does") {
  Random random(20);
  std::array<int, 2> outcomes{};
  for (int index = 0; index < case_count(40); ++index) {
    Clutter clutter(random);
    DiscreteChecker checker = clutter.space->discrete_checker();
    for (int posture = 0; posture < 20; ++posture) {
      const Config config = clutter.arm.random_config(random);
      const double room = clutter.room(config);
      if (std::abs(room) < 1e-5) continue;
      REQUIRE(checker.passes_at(config) == (room > 0));
      ++outcomes[static_cast<int>(room > 0)];
    }
  }
  CHECK(std::ranges::min(outcomes) > case_count(40));
}

TEST_CASE("bodies are judged by their pieces in the exact region, and never more leniently outside it") {
  Random random(22);
  int passed = 0, refused_by_spheres_alone = 0;
  for (int index = 0; index < case_count(40); ++index) {
    CAPTURE(index);
    Clutter clutter(random, true);
    DiscreteChecker checker = clutter.space->discrete_checker();
    const Config away = Config::Constant(10);
    for (int posture = 0; posture < 30; ++posture) {
      const Config config = clutter.arm.random_config(random);
      const double room = clutter.room(config);
      if (std::abs(room) < 1e-4) continue;
      checker.set_exact_region(away, config, 0.1);
      REQUIRE(checker.passes_at(config) == (room > 0));
      checker.set_exact_region(away, away, 0.1);
      const bool passes = checker.passes_at(config);
      REQUIRE((room > 0 || !passes));
      passed += static_cast<int>(passes);
      refused_by_spheres_alone += static_cast<int>(room > 0 && !passes);
    }
  }
  CHECK(passed > case_count(40));
  CHECK(refused_by_spheres_alone > 0);
}

TEST_CASE("a contact's gradient is that of its depth") {
  constexpr double kStep = 1e-3;
  Random random(23);
  int contacts = 0, agreed = 0;
  for (int index = 0; index < case_count(40); ++index) {
    Clutter clutter(random);
    DiscreteChecker checker = clutter.space->discrete_checker();
    for (int posture = 0; posture < 20; ++posture) {
      const Config config = clutter.arm.random_config(random);
      Config moved = config;
      for (int joint = 0; joint < clutter.space->arm().joint_count(); ++joint)
        moved[joint] += random.uniform(-kStep, kStep);
      LineContact here, there;
      if (checker.passes_between(config, config, &here) || checker.passes_between(moved, moved, &there)) continue;
      ++contacts;
      const double predicted = here.depth - (here.gradient * (moved - config)).sum();
      agreed += static_cast<int>(std::abs(predicted - there.depth) < 2e-5);
    }
  }
  // In a few, another sphere has become the deepest.
  CHECK(contacts > case_count(40));
  CHECK(agreed > 0.9 * contacts);
}

TEST_CASE("a path keeps its distance from solids, zones, arms and itself, between its corners too") {
  Random random(21);
  int detours = 0;
  for (int index = 0; index < case_count(40); ++index) {
    CAPTURE(index);
    Clutter clutter(random);
    std::vector<Config> ends;
    for (int draw = 0; draw < 100 && ends.size() < 2; ++draw) {
      const Config config = clutter.arm.random_config(random);
      if (!clutter.space->blocker_at(config)) ends.push_back(config);
    }
    if (ends.size() < 2) continue;
    const std::vector<Config> path = search_path(*clutter.space, ends[0], ends[1], index);
    if (path.size() <= 2) continue;
    ++detours;
    REQUIRE(((path.front() == ends[0]) && (path.back() == ends[1])).all());
    double least = kFar;
    for (std::size_t corner = 1; corner < path.size(); ++corner) {
      for (int step = 0; step < 100; ++step) {
        least = std::min(least, clutter.room(path[corner - 1] + (path[corner] - path[corner - 1]) * (step / 100.0)));
      }
    }
    REQUIRE(least > -5e-6);
  }
  CHECK(detours > case_count(40) / 8);
}
