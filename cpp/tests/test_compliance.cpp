#include <doctest/doctest.h>

#include <deque>

#include "allocations.hpp"
#include "duomind/common/random.hpp"
#include "duomind/motion/compliance.hpp"
#include "toy_cell.hpp"

namespace duomind::testing {
namespace {

constexpr double kStep = 0.001;

struct Press {
  double peak = 0, least_at_end = 1e9, most_at_end = 0, acceleration = 0, jerk = 0, offset = 0;
};

/// A gantry whose axes follow their command as damped springs, as under the FR3's joint impedance, drives 2 cm into a
/// rigid floor. Its estimate of the force is noisy, filtered and late.
Press press(double stiffness, double speed, double filter_seconds, int delay_steps, Compliance compliance) {
  constexpr double kMass = 6, kFloorStiffness = 2e5, kDepth = 0.02, kClearance = 0.002;
  constexpr int kSteps = 4000, kSubsteps = 10;
  const double damping = 1.4 * std::sqrt(stiffness * kMass);
  Admittance<6> law;
  Random random(1);
  std::deque<double> estimates(delay_steps, 0);
  double height = kClearance, velocity = 0, filtered = 0, command = height;
  std::array<double, 3> offsets{};
  const bool renews = compliance.claimed_at == 0;
  Press result;
  for (int step = 0; step < kSteps; ++step) {
    if (renews) compliance.claimed_at = step / 20;
    const double planned = std::max(kClearance - speed * step * kStep, -kDepth);
    Admittance<6>::Joints rates = Admittance<6>::Joints::Zero();
    rates[2] = planned > -kDepth ? -speed : 0;
    const double offset = law.step(kStep, compliance, Admittance<6>::Jacobian::Identity(),
                                   {0, 0, estimates.front() + random.uniform(-0.5, 0.5)}, rates)[2];
    const double rate = (planned + offset - command) / kStep;
    command = planned + offset;
    double force = 0;
    for (int substep = 0; substep < kSubsteps; ++substep) {
      force = height < 0 ? std::max(-kFloorStiffness * height - 300 * velocity, 0.0) : 0;
      velocity += (stiffness * (command - height) + damping * (rate - velocity) + force) / kMass * kStep / kSubsteps;
      height += velocity * kStep / kSubsteps;
    }
    filtered += (force - filtered) * kStep / filter_seconds;
    estimates.pop_front();
    estimates.push_back(filtered);

    result.peak = std::max(result.peak, force);
    if (step >= kSteps - 500) {
      result.least_at_end = std::min(result.least_at_end, force);
      result.most_at_end = std::max(result.most_at_end, force);
    }
    const auto [last, second, third] = offsets;
    result.acceleration = std::max(result.acceleration, std::abs(offset - 2 * last + second) / (kStep * kStep));
    result.jerk = std::max(result.jerk, std::abs(offset - 3 * last + 3 * second - third) / (kStep * kStep * kStep));
    offsets = {offset, last, second};
    result.offset = offset;
  }
  return result;
}

}  // namespace

TEST_CASE("the admittance settles at its bound on a rigid floor, with a filtered and late estimate of the force") {
  for (const double stiffness : {3e3, 1e4, 2.5e4}) {
    for (const double speed : {0.01, 0.02, 0.1}) {
      for (const double bound : {5.0, 15.0}) {
        const Press result = press(stiffness, speed, 0.01, 5, {.max_force = bound, .reach = 0.009});
        INFO(stiffness, " N/m, ", speed, " m/s, ", bound, " N: peak ", result.peak, ", jerk ", result.jerk);
        CHECK(result.least_at_end > bound - 1);
        CHECK(result.most_at_end < bound + 1);
        CHECK((speed > 0.02 || result.peak < 30));  // the FR3's reflex
        CHECK(result.acceleration <= 2.5);
        CHECK(result.jerk < 1500);
      }
    }
  }
}

TEST_CASE("a stiff arm does not yield, and one whose claim stands still yields no further than its reach") {
  CHECK(press(1e4, 0.03, 0.01, 5, {}).offset == 0);
  const Press stalled = press(1e4, 0.3, 0.01, 5, {.max_force = 15, .reach = 0.009, .claimed_at = 1});
  CHECK(stalled.offset > 0.0085);
  CHECK(stalled.offset < 0.0091);
}

TEST_CASE("an arm that is pushed along itself, nearly stretched, yields at a bounded speed and within its reach") {
  // Two links of 0.4 m in a plane. As on the robots, the Jacobian is taken with the offset in the joints.
  const auto jacobian_at = [](const Eigen::Vector2d& q) {
    const Eigen::Vector2d forearm = 0.4 * Eigen::Vector2d(-std::sin(q.sum()), std::cos(q.sum()));
    Admittance<2>::Jacobian jacobian = Admittance<2>::Jacobian::Zero();
    jacobian.col(0).head<2>() = forearm + 0.4 * Eigen::Vector2d(-std::sin(q[0]), std::cos(q[0]));
    jacobian.col(1).head<2>() = forearm;
    return jacobian;
  };
  Admittance<2> law;
  Compliance compliance{.max_force = 8, .reach = 0.009};
  Eigen::Vector2d offset = Eigen::Vector2d::Zero(), claimed = offset;
  double fastest = 0, unclaimed = 0;
  for (int step = 0; step < 4000; ++step) {
    if (step < 3000 && step % 20 == 0) {
      compliance.claimed_at = step;
      claimed = offset;
    }
    const Eigen::Vector2d next = law.step(kStep, compliance, jacobian_at(Eigen::Vector2d(-0.3, 0.6) + offset),
                                          {30, 0, 0}, Eigen::Vector2d::Zero());
    fastest = std::max(fastest, (next - offset).norm() / kStep);
    unclaimed = std::max(unclaimed, (next - claimed).norm());
    offset = next;
  }
  CHECK(offset.norm() > 0.2);
  CHECK(fastest < 0.8);
  CHECK(0.3 * unclaimed < 0.0095);
}

TEST_CASE("following a pushed arm allocates nothing, and ends in a fault once it is too far off") {
  ToyLoop loop(2);
  loop.controller.set_force_limit(20);
  loop.controller.allow_contact(0, {}, 10);
  loop.tick();
  const std::size_t before = heap_calls();
  int ticks = 0;
  for (; ticks < 200 && !loop.controller.faulted(); ++ticks) {
    loop.measured[0].config[0] += 0.005;
    loop.measured[0].force = {0, 12, 0};
    const Config pushed = loop.measured[0].config;
    loop.tick();
    loop.measured[0].config = pushed;
  }
  CHECK(heap_calls() == before);
  CHECK(ticks > 20);
  CHECK(loop.controller.faulted());
}

}  // namespace duomind::testing
