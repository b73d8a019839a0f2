#include <doctest/doctest.h>

#include <set>
#include <thread>

#include "allocations.hpp"
#include "duomind/common/errors.hpp"
#include "duomind/common/random.hpp"
#include "duomind/control/planning_scene.hpp"
#include "kinematics/forward.hpp"
#include "toy_cell.hpp"

namespace duomind::testing {
namespace {

Config random_config(Random& random) {
  Config config = toy_home();
  for (int joint = 0; joint < 7; ++joint) config[joint] += random.uniform(-0.5, joint == 1 || joint == 3 ? 1.5 : 0.5);
  return config;
}

std::shared_ptr<Ticket> book(Controller& controller, int arm, const Config& goal, MoveRequest::Grip grip) {
  MoveRequest request;
  request.arm = arm;
  request.transfer.configs = {goal};
  request.grip = grip;
  request.object = 0;
  MovePlan plan = PlanningScene(controller).plan(request);
  return plan.move ? controller.submit({*plan.move}).front() : nullptr;
}

/// Something that a caller might do to an arm between ticks.
void meddle(ToyLoop& loop, int arm, Random& random, Config& target) {
  Controller& controller = loop.controller;
  Ticket* ticket = controller.tickets().first_open(arm);
  const int choice = random.below(200);
  if (choice < 3) target = random_config(random);
  if (controller.arm(arm).fault) return controller.recover();
  if (arm < 2 && choice < 4) book(controller, arm, random_config(random), MoveRequest::Grip::kRelease);
  if (choice == 4 && ticket != nullptr) controller.cancel(*ticket);
  if (controller.tickets().first_open(arm) != nullptr || arm == 0) return;
  if (choice == 5) controller.stream(arm).set_chunk(std::array{random_config(random), target}, 0.3, true);
  if (choice == 6) controller.stream(arm).set_width(random.uniform(0, 0.08));
  if (choice > 100 && arm == 2)
    controller.stream(arm).set_pose(tool_pose(loop.scene->arms[arm].chain(), target.data()));
  if (choice > 100 && arm > 2) controller.stream(arm).set_joints(target);
}

}  // namespace

TEST_CASE("the allocation counter counts") {
  const std::size_t before = heap_calls();
  const auto scene = toy_scene(1);
  CHECK(heap_calls() > before);
}

TEST_CASE("objects come and go under moving arms, whose tickets and loads keep to the right ones") {
  ToyLoop loop(3);
  Controller& controller = loop.controller;
  Random random(2);
  const Eigen::Vector3d half = Eigen::Vector3d::Constant(0.02);
  const Solid far_ball(SolidKind::kSphere, half, Pose(Eigen::Translation3d(0.6, -0.1, 1.2)));
  int refused = 0, done = 0;
  std::shared_ptr<Ticket> ticket;
  for (int tick = 0; tick < 2500; ++tick) {
    if (!ticket || !ticket->open()) {
      done += ticket && ticket->state == Ticket::State::kDone ? 1 : 0;
      ticket = book(controller, 0, random_config(random), MoveRequest::Grip::kKeep);
    }
    const int count = static_cast<int>(controller.scene()->obstacles.size());
    const Pose X_world(
        Eigen::Translation3d(random.uniform(-0.8, 0.3), random.uniform(-0.4, 0.4), random.uniform(0, 1)));
    try {
      if (tick == 100) controller.carry(1, controller.grip_of(1, controller.add_object({"load", far_ball, 0.1})));
      if (tick % 10 == 1) controller.add_object({std::to_string(tick), Solid(SolidKind::kSphere, half, X_world), 0.1});
      if (tick % 10 == 2 && count > 4) controller.remove_object(random.below(count));
    } catch (const InputError&) {
      ++refused;
    }
    const std::size_t before = heap_calls();
    loop.tick();
    REQUIRE(heap_calls() == before);
    if (tick >= 100) REQUIRE(controller.scene()->obstacles[controller.arm(1).load.object].name == "load");
    const Surroundings& surroundings = controller.guard().surroundings();
    const Stretch ahead{surroundings.arms[0].claim.sweep, surroundings.arms[0].claim.steps};
    for (int obstacle = 0; obstacle < std::ssize(surroundings.obstacles); ++obstacle) {
      if (surroundings.held[obstacle] == 0)
        REQUIRE(!body_near_shape(ahead, kAllBodies, surroundings.obstacles[obstacle], 0));
    }
  }
  CHECK(refused > 20);
  CHECK(done > 5);
}

TEST_CASE("the tick never allocates, and keeps steps within limits and zones to one arm, whatever it is given") {
  ToyLoop loop(4);
  Random random(1);
  std::vector<Config> targets(4, toy_home());
  std::vector<std::array<Config, 2>> earlier(4, {toy_home(), toy_home()});
  std::set<Status::State> states;
  std::size_t calls = 0;
  int waits_in_turn = 0;
  for (int tick = 0; tick < 6000; ++tick) {
    for (int arm = 0; arm < 4; ++arm) meddle(loop, arm, random, targets[arm]);
    if (tick % 1500 == 400) loop.measured[1].config[0] = std::nan("");
    if (tick % 1500 == 800) loop.controller.stop();
    if (tick % 1500 == 1200) loop.stamp -= 100 * kTickNanoseconds;
    if (tick == 2000)
      loop.controller.carry(0, loop.scene->arms[0].grip(0, loop.scene->obstacles[0].shape, 0.1, Pose::Identity()));

    const std::size_t before = heap_calls();
    loop.tick();
    calls += heap_calls() - before;

    int in_zone = 0;
    for (int arm = 0; arm < 4; ++arm) {
      const ArmState& state = loop.controller.arm(arm);
      const Config& command = loop.controller.command(arm);
      REQUIRE(((command - 2 * earlier[arm][0] + earlier[arm][1]).abs() <= state.limits.change() + 1e-12).all());
      earlier[arm] = {command, earlier[arm][0]};
      const Surroundings& surroundings = loop.controller.guard().surroundings();
      in_zone += static_cast<int>(surroundings.zones_entered(surroundings.arms[arm].claim));
      states.insert(state.status.state);
      waits_in_turn += static_cast<int>(state.status.in_turn);
    }
    REQUIRE(in_zone <= 1);
  }
  CHECK(calls == 0);
  CHECK(states.size() >= 5);
  CHECK(waits_in_turn > 0);
}

TEST_CASE("the tick never allocates while it proves the robots' own stops") {
  ToyLoop loop(4, {.at_rest = 0.003F, .per_speed = 0.01F, .stop_reaction = 0.04F, .stop_braking = 0.25F});
  Random random(2);
  std::vector<Config> targets(4, toy_home());
  std::size_t calls = 0;
  int held_up = 0;
  for (int tick = 0; tick < 400; ++tick) {
    for (int arm = 0; arm < 4; ++arm) meddle(loop, arm, random, targets[arm]);
    const std::size_t before = heap_calls();
    loop.tick();
    calls += heap_calls() - before;
    held_up += static_cast<int>(loop.controller.arm(3).obstruction.has_value());
  }
  CHECK(calls == 0);
  CHECK(held_up > 0);
}

TEST_CASE("tickets whose paths cross all finish") {
  for (int seed = 0; seed < 10; ++seed) {
    ToyLoop loop(3);
    Random random(seed);
    std::vector<std::shared_ptr<Ticket>> tickets;
    for (int move = 0; move < 12; ++move) {
      if (auto ticket = book(loop.controller, random.below(3), random_config(random), MoveRequest::Grip::kKeep))
        tickets.push_back(ticket);
    }
    REQUIRE(tickets.size() >= 4);
    for (int tick = 0; tick < 1500 && std::ranges::any_of(tickets, &Ticket::open); ++tick) loop.tick();
    for (const auto& ticket : tickets) CHECK(ticket->state == Ticket::State::kDone);
  }
}

TEST_CASE("an arm that must wait takes a run-up, and so ends its move sooner") {
  int sooner = 0;
  for (int seed = 0; seed < 20; ++seed) {
    const auto ticks_for = [&](bool run_ups) {
      ToyLoop loop(3);
      Random random(seed);
      std::vector<std::shared_ptr<Ticket>> tickets;
      for (int move = 0; move < 12; ++move) {
        if (auto ticket = book(loop.controller, random.below(3), random_config(random), MoveRequest::Grip::kKeep))
          tickets.push_back(ticket);
      }
      for (const auto& ticket : tickets) {
        std::erase_if(ticket->waits, [&](const Ticket::Wait& wait) { return wait.run_up && !run_ups; });
      }
      int tick = 0;
      for (; tick < 1500 && std::ranges::any_of(tickets, &Ticket::open); ++tick) loop.tick();
      return tick;
    };
    sooner += ticks_for(false) - ticks_for(true);
  }
  CHECK(sooner > 0);
}

TEST_CASE("zone locks behave as a table of owners under any sequence of calls") {
  constexpr int kArms = 5, kZones = 6;
  for (int seed = 0; seed < 200; ++seed) {
    Random random(seed);
    ZoneLocks locks;
    std::array<std::optional<int>, kZones> owners;
    const auto zone_bit = [](int zone) { return bit(zone == kZones - 1 ? kMaxZones - 1 : zone); };
    for (int call = 0; call < 200; ++call) {
      const int arm = random.below(kArms);
      std::vector<int> named;
      ZoneMask mask = 0;
      for (int zone = 0; zone < kZones; ++zone) {
        if (random.below(3) == 0) mask |= zone_bit(named.emplace_back(zone));
      }
      if (random.below(2) == 0) {
        const bool free = std::ranges::all_of(named, [&](int zone) { return owners[zone].value_or(arm) == arm; });
        REQUIRE(locks.acquire(arm, mask) == free);
        for (const int zone : named) owners[zone] = free ? arm : owners[zone];
      } else {
        locks.keep_only(arm, mask);
        for (int zone = 0; zone < kZones; ++zone) {
          if (owners[zone] == arm && (mask & zone_bit(zone)) == 0) owners[zone].reset();
        }
      }
      for (int zone = 0; zone < kZones; ++zone) {
        REQUIRE(locks.holder(std::countr_zero(zone_bit(zone))) == owners[zone]);
        REQUIRE(((locks.held_by_others(arm) & zone_bit(zone)) != 0) == (owners[zone].value_or(arm) != arm));
      }
    }
  }
}

TEST_CASE("a trajectory's velocity and acceleration are the derivatives of its position") {
  Random random(2);
  const Trajectory trajectory{
      0, {random_config(random), random_config(random), random_config(random), random_config(random)}, 7, false};
  constexpr Stamp kNudge = 1000;
  for (Stamp stamp = kNudge; stamp < 5 * kTickNanoseconds; stamp += kTickNanoseconds / 7) {
    const auto [before, now, after] =
        std::array{trajectory.at(stamp - kNudge), trajectory.at(stamp), trajectory.at(stamp + kNudge)};
    CHECK(((after.position - before.position) / 2e-6 - now.velocity).abs().maxCoeff() < 1e-4);
    CHECK(((after.velocity - before.velocity) / 2e-6 - now.acceleration).abs().maxCoeff() < 1);
  }
  CHECK((trajectory.at(trajectory.end()).position == trajectory.points.back()).all());
}

TEST_CASE("stop and recover may be called while another thread ticks" * doctest::test_suite("threads")) {
  ToyLoop loop(2);
  std::atomic<bool> done = false;
  std::thread operator_thread([&] {
    while (!done) {
      loop.controller.stop();
      loop.controller.recover();
      std::this_thread::yield();
    }
    loop.controller.stop();
  });
  for (int tick = 0; tick < 2000; ++tick) loop.tick();
  done = true;
  operator_thread.join();
  for (int tick = 0; tick < 50; ++tick) loop.tick();
  CHECK(loop.controller.faulted());
  loop.controller.recover();
  loop.tick();
  CHECK(!loop.controller.faulted());
}

}  // namespace duomind::testing
