// What the core refuses, and how it says so.
#include <doctest/doctest.h>

#include "allocations.hpp"
#include "duomind/common/errors.hpp"
#include "duomind/control/planning_scene.hpp"
#include "toy_cell.hpp"

namespace duomind::testing {
namespace {

void control(const std::shared_ptr<Scene>& scene) {
  const Controller controller(scene, std::vector<Config>(scene->arms.size(), toy_home()));
}

Config home_but(int entry, double value) {
  Config config = toy_home();
  config[entry] = value;
  return config;
}

MoveRequest request_for(const Config& goal) {
  MoveRequest request;
  request.transfer.configs = {goal};
  return request;
}

}  // namespace

TEST_CASE("a controller takes up to 64 arms and 64 zones, and no scene that it could not guard") {
  const auto scene = toy_scene(1);
  scene->arms.resize(kMaxArms, ArmModel(scene->arms[0]));
  scene->zones.resize(kMaxZones, Zone(scene->zones[0]));
  CHECK_NOTHROW(control(scene));

  SUBCASE("an arm too many") { scene->arms.push_back(scene->arms[0]); }
  SUBCASE("a zone too many") { scene->zones.push_back(scene->zones[0]); }
  SUBCASE("no arm") { scene->arms.clear(); }
  SUBCASE("a margin that is no number") { scene->arm_margin = std::nanf(""); }
  SUBCASE("a negative size") { scene->obstacles[0].shape = Solid(SolidKind::kBox, {1, -1, 1}, Pose::Identity()); }
  CHECK_THROWS_AS(control(scene), InputError);
}

TEST_CASE("the constructor and start need one usable state for each arm") {
  const auto scene = toy_scene(2);
  const std::vector<Config> homes(3, toy_home());
  const std::vector<Measured> measured(3, {toy_home(), {}});
  CHECK_THROWS_AS(Controller(nullptr, homes), InputError);
  CHECK_THROWS_AS(Controller(scene, std::array{toy_home(), home_but(0, std::nan(""))}), InputError);
  Controller controller(scene, std::span(homes).first(2));
  for (const std::size_t count : {0, 1, 3}) {
    CHECK_THROWS_AS(Controller(scene, std::span(homes).first(count)), InputError);
    CHECK_THROWS_AS(controller.start(0, std::span(measured).first(count)), InputError);
  }
  CHECK(controller.tick(0, std::span(measured).first(2)) == TickResult::kNotStarted);
  controller.start(0, std::span(measured).first(2));
  CHECK(controller.tick(0, std::span(measured).first(2)) == TickResult::kOk);
}

TEST_CASE("a tick with too few or too many measurements brakes every arm, and allocates nothing") {
  static_assert(noexcept(std::declval<Controller>().tick(0, std::span<const Measured>())));
  for (const std::size_t count : {0, 1, 3}) {
    ToyLoop loop(2);
    loop.controller.stream(0).set_joints(home_but(0, 1));
    for (int tick = 0; tick < 10; ++tick) loop.tick();
    REQUIRE(loop.controller.moving(0));
    const Config rest = loop.controller.destination(0);

    const std::vector<Measured> wrong(count, {toy_home(), {}});
    const std::size_t before = heap_calls();
    const TickResult result = loop.controller.tick(loop.stamp, wrong);
    CHECK(heap_calls() == before);
    CHECK(result == TickResult::kWrongSize);
    for (const int arm : {0, 1}) CHECK(loop.controller.arm(arm).fault.value().kind == Fault::Kind::kInvalidState);

    loop.stamp += kTickNanoseconds;
    loop.controller.recover();
    for (int tick = 0; tick < 50; ++tick) loop.tick();
    CHECK(loop.controller.command(0).isApprox(rest));
    CHECK(!loop.controller.faulted());
  }
}

TEST_CASE("unknown indices are refused") {
  ToyLoop loop(2);
  Controller& controller = loop.controller;
  const PlanningScene planning_scene(controller);
  for (const int index : {-2, 2, kMaxArms}) {
    CHECK_THROWS_AS(controller.stream(index), InputError);
    CHECK_THROWS_AS(controller.stream_of_free_arm(index), InputError);
    CHECK_THROWS_AS((void)controller.command(index), InputError);
    CHECK_THROWS_AS((void)controller.trajectory(index), InputError);
    CHECK_THROWS_AS((void)controller.destination(index), InputError);
    CHECK_THROWS_AS((void)controller.grip_of(index, 0), InputError);
    CHECK_THROWS_AS((void)controller.grip_of(0, index), InputError);
    CHECK_THROWS_AS(controller.carry(index, {}), InputError);
    CHECK_THROWS_AS(controller.move_obstacle(index, Pose::Identity()), InputError);
    CHECK_THROWS_AS(controller.allow_contact(0, {{index, kLoadBody}}), InputError);
    CHECK_THROWS_AS((void)planning_scene.crowding(index, 0), InputError);

    Move move = planning_scene.plan(request_for(home_but(0, 0.2))).move.value();
    move.arm = index;
    CHECK_THROWS_AS(controller.submit({move}), InputError);
    MoveRequest request = request_for(toy_home());
    request.object = index;
    CHECK_THROWS_AS((void)planning_scene.plan(request), InputError);
  }
}

TEST_CASE("targets that are not finite or out of range are refused, and change nothing") {
  ToyLoop loop(1);
  Stream& stream = loop.controller.stream(0);
  for (const double bad : {std::nan(""), 3.0}) {
    CHECK_THROWS_AS(stream.set_joints(home_but(0, bad)), InputError);
    CHECK_THROWS_AS(stream.set_width(bad), InputError);
    CHECK_THROWS_AS(stream.set_chunk(std::array{toy_home(), home_but(0, bad)}, 0.1, false), InputError);
    CHECK_THROWS_AS(stream.set_chunk(std::array{home_but(kWidth, bad)}, 0.1, true), InputError);
    CHECK_THROWS_AS((void)PlanningScene(loop.controller).plan(request_for(home_but(0, bad))), InputError);
  }
  CHECK_THROWS_AS(stream.set_pose(Pose(Eigen::Translation3d(std::nan(""), 0, 0))), InputError);
  CHECK_THROWS_AS(loop.controller.submit({Move{}}), InputError);
  CHECK(!stream.has_target());
  CHECK(!stream.width());
}

TEST_CASE("a move that cannot be made is a failure, with its reason") {
  const ToyLoop loop(2);
  const PlanningScene planning_scene(loop.controller);
  CHECK(planning_scene.plan(request_for(home_but(0, 0.2))).failure == PlanFailure::kNone);

  MoveRequest request;
  request.transfer.X_world_tool = {Pose(Eigen::Translation3d(5, 0, 0))};
  CHECK(planning_scene.plan(request).failure == PlanFailure::kGoalOutOfReach);
  request.transfer.straight = true;
  CHECK(planning_scene.plan(request).failure == PlanFailure::kLineOutOfReach);
  MoveRequest partner = request;
  partner.arm = 1;
  CHECK(planning_scene.plan_together({request, partner}).front().failure == PlanFailure::kLoadNotShared);

  request.transfer.straight = false;
  request.transfer.X_world_tool = {Eigen::Translation3d(0, 0, 0.02) *
                                   Eigen::AngleAxisd(std::numbers::pi, Eigen::Vector3d::UnitX())};
  const MovePlan in_the_block = planning_scene.plan(request);
  CHECK(in_the_block.failure == PlanFailure::kGoalNotFree);
  CHECK(!in_the_block.move);
}

}  // namespace duomind::testing
