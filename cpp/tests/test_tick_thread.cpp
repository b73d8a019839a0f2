#include <doctest/doctest.h>

#include "allocations.hpp"
#include "duomind/common/errors.hpp"
#include "duomind/control/planning_scene.hpp"
#include "duomind/control/tick_thread.hpp"
#include "toy_cell.hpp"

namespace duomind::testing {
namespace {

constexpr int kArms = 2;

/// They play what they are handed exactly, on the monotonic clock.
class ToyArms : public RealTimeArms {
 public:
  ToyArms() {
    for (Trajectory& trajectory : played_) {
      trajectory = {0, {toy_home()}, 7, false};
      trajectory.points.reserve(CommittedTrajectory::kCapacity);
    }
  }

  Stamp now() const noexcept override { return TickMutex::Clock::now().time_since_epoch().count() + clock_step; }
  Reading read(int arm, Stamp stamp) noexcept override {
    const Trajectory::State state = played_[arm].at(stamp);
    return {{state.position, std::nullopt}, state.velocity, arm == 1 && reflex};
  }
  void follow(int arm, const Trajectory& trajectory) noexcept override {
    played_[arm] = trajectory;
    heap_calls_of_thread = heap_calls();
  }

  std::atomic<bool> reflex = false;
  std::atomic<Stamp> clock_step = 0;
  std::atomic<std::size_t> heap_calls_of_thread = 0;

 private:
  std::array<Trajectory, kArms> played_;
};

struct ThreadedCell {
  /// Takes records until one meets the condition, which it returns.
  template <class Condition>
  TickRecord follow_until(const Condition& condition, bool renewing = true) {
    for (const Tick deadline = taken + 500; taken < deadline;) {
      thread.wait();
      const std::vector<TickRecord> records = thread.take();
      for (const TickRecord& record : records) {
        REQUIRE(record.number == taken++);
        REQUIRE(record.stamp % kTickNanoseconds == 0);
      }
      if (renewing) thread.renew_lease(records.back().number);
      if (condition(records.back())) return records.back();
    }
    FAIL("the condition never came to hold");
    return {};
  }

  /// Plans on a copy, while the thread ticks on.
  std::shared_ptr<Ticket> turn(int arm, double angle) {
    MoveRequest request;
    request.arm = arm;
    request.transfer.configs = {toy_home()};
    request.transfer.configs[0][0] = angle;
    auto lock = controller.mutex().lock_between_ticks();
    const PlanningScene scene(controller);
    lock.unlock();
    const MovePlan plan = scene.plan(request);
    REQUIRE(plan.move);
    lock = controller.mutex().lock_between_ticks();
    return controller.submit({*plan.move}).front();
  }

  Controller controller{toy_scene(kArms), std::vector<Config>(kArms, toy_home())};
  std::shared_ptr<ToyArms> arms = std::make_shared<ToyArms>();
  TickThread thread{controller, arms, 0};
  Tick taken = 0;
};

bool moves(const TickRecord& record) { return record.arms[0].moving; }
bool rests(const TickRecord& record) { return !moves(record); }
bool all_faulted(const TickRecord& record) {
  return std::ranges::all_of(record.arms, [](const auto& arm) { return arm.status.state == Status::State::kFault; });
}

}  // namespace

TEST_SUITE("threads") {
  TEST_CASE("a thread ticks without allocating while others plan, stream and take every record") {
    ThreadedCell cell;
    Config target = toy_home();
    target[0] = -0.3;
    const std::jthread streamer([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        std::this_thread::sleep_for(std::chrono::microseconds(200));
        const std::scoped_lock lock(cell.controller.mutex());
        cell.controller.stream(1).set_joints(target);
      }
    });
    cell.turn(0, 0.3);
    const auto last = cell.turn(0, -0.2);
    const TickRecord end = cell.follow_until([&](const TickRecord& record) {
      return !last->open() && rests(record) && record.arms[1].status.state == Status::State::kIdle;
    });
    CHECK(last->state == Ticket::State::kDone);
    CHECK(end.arms[0].reading.measured.config[0] == doctest::Approx(-0.2));
    CHECK(end.arms[1].reading.measured.config[0] == doctest::Approx(-0.3));
    CHECK(cell.arms->heap_calls_of_thread == 0);
  }

  TEST_CASE("when the lease runs out an arm rests on its path, and then goes on") {
    ThreadedCell cell;
    const auto ticket = cell.turn(0, 2.5);
    cell.follow_until(moves);
    const TickRecord paused = cell.follow_until(rests, false);
    CHECK(ticket->open());
    CHECK(paused.arms[0].command[0] < 2.4);
    CHECK(paused.arms[0].status.state == Status::State::kIdle);
    const TickRecord end =
        cell.follow_until([&](const TickRecord& record) { return !ticket->open() && rests(record); });
    CHECK(end.arms[0].command[0] == doctest::Approx(2.5));
  }

  TEST_CASE("one robot's fault stops every arm, with nobody following") {
    ThreadedCell cell;
    const auto ticket = cell.turn(0, 2.5);
    cell.follow_until(moves);
    cell.arms->reflex = true;
    cell.follow_until(all_faulted, false);
    CHECK(ticket->state == Ticket::State::kCancelled);
  }

  TEST_CASE("a clock that is stepped back an hour is a fault, and ticks keep coming") {
    ThreadedCell cell;
    cell.follow_until(rests);
    cell.arms->clock_step = -3'600'000'000'000;
    cell.follow_until(all_faulted);
    cell.follow_until(rests);
  }

  TEST_CASE("a stopped thread lets go of the arms, and nobody waits for it") {
    ThreadedCell cell;
    cell.thread.stop();
    CHECK(cell.arms.use_count() == 1);
    CHECK_THROWS_AS(cell.thread.wait(), InputError);
    CHECK(cell.controller.mutex().lock_between_ticks().owns_lock());
  }
}

}  // namespace duomind::testing
