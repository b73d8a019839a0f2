#include <doctest/doctest.h>

#include <atomic>

#include "common/parallel.hpp"
#include "duomind/common/errors.hpp"
#include "duomind/common/random.hpp"
#include "duomind/kinematics/dls.hpp"
#include "duomind/kinematics/ik.hpp"
#include "kinematics/least_squares.hpp"

using namespace duomind;

namespace {

using Configuration = PerJoint<double>;

/// Seven joints at random places, the third sliding, with an envelope that ends short of the position limits.
Chain random_chain(Random& random) {
  const auto vector = [&] {
    return Eigen::Vector3d{random.uniform(-1, 1), random.uniform(-1, 1), random.uniform(-1, 1)};
  };
  const auto offset = [&] {
    Pose pose(Eigen::AngleAxisd(random.uniform(1, 2), vector().normalized()));
    pose.translation() = 0.2 * vector();
    return pose;
  };
  std::vector<Joint> joints;
  for (int index = 0; index < 7; ++index) {
    const double end = index == 2 ? 0.3 : 2.5;
    joints.push_back({"joint", offset(), index == 2, {-end, end, 2, 10, 5000, 4, 0.3, -end, end}});
  }
  return {joints, offset(), std::vector<double>(7)};
}

Configuration random_configuration(const Chain& chain, Random& random) {
  Configuration q{};
  for (int joint = 0; joint < chain.size(); ++joint) {
    q[joint] = random.uniform(chain.envelope(joint).lower(), chain.envelope(joint).upper());
  }
  return q;
}

Pose multiplied_out(const Chain& chain, const Configuration& q) {
  Pose pose = Pose::Identity();
  for (int joint = 0; joint < chain.size(); ++joint) {
    pose = pose * chain.joint(joint).X_parent_joint;
    if (chain.joint(joint).prismatic) {
      pose.translate(q[joint] * Eigen::Vector3d::UnitZ());
    } else {
      pose.rotate(Eigen::AngleAxisd(q[joint], Eigen::Vector3d::UnitZ()));
    }
  }
  return pose * chain.last_to_tool();
}

void check_solution(const Chain& chain, const Configuration& q, const Pose& target) {
  const Pose gap = multiplied_out(chain, q).inverse() * target;
  CHECK(gap.translation().norm() <= kIkPositionTolerance);
  CHECK(Eigen::AngleAxisd(gap.linear()).angle() <= kIkRotationTolerance);
  for (int joint = 0; joint < chain.size(); ++joint) {
    CHECK(q[joint] == std::clamp(q[joint], chain.envelope(joint).lower(), chain.envelope(joint).upper()));
  }
}

}  // namespace

TEST_CASE("sines in lanes match the C library") {
  Random random(0);
  double worst_float = 0, worst_double = 0;
  for (int trial = 0; trial < 200'000; ++trial) {
    const double angle = random.uniform(-1, 1) * (trial % 2 == 0 ? 7 : 5000);
    const double rounded = static_cast<float>(angle);
    Float8 sine, cosine;
    sine_cosine(filled<Float8>(rounded), sine, cosine);
    worst_float =
        std::max({worst_float, std::abs(sine[7] - std::sin(rounded)), std::abs(cosine[0] - std::cos(rounded))});
    for (const double wide : {angle, angle * 400}) {
      Double4 wide_sine, wide_cosine;
      sine_cosine(filled<Double4>(wide), wide_sine, wide_cosine);
      worst_double =
          std::max({worst_double, std::abs(wide_sine[3] - std::sin(wide)), std::abs(wide_cosine[0] - std::cos(wide))});
    }
  }
  CHECK(worst_float < 1.5e-7);
  CHECK(worst_double < 3e-16);
}

TEST_CASE("forward kinematics in doubles and in lanes is the product of the joints' transforms") {
  Random random(1);
  const Chain chain = random_chain(random);
  PerJoint<Float8> lanes{};
  std::vector<Pose> expected;
  for (int lane = 0; lane < kLanes; ++lane) {
    const Configuration q = random_configuration(chain, random);
    for (int joint = 0; joint < chain.size(); ++joint) lanes[joint][lane] = static_cast<float>(q[joint]);
    expected.push_back(multiplied_out(chain, q));
    CHECK(tool_pose(chain, q.data()).isApprox(expected.back(), 1e-14));
  }
  const Rigid<Float8> tool = forward(chain, lanes.data(), [](int, const Rigid<Float8>&) {});
  for (int lane = 0; lane < kLanes; ++lane) {
    const Vec3<Float8> point = tool.apply(Vec3<float>{0.1F, 0.2F, 0.3F});
    const Eigen::Vector3d in_lane(point.x[lane], point.y[lane], point.z[lane]);
    CHECK((in_lane - expected[lane] * Eigen::Vector3d(0.1, 0.2, 0.3)).norm() < 2e-6);
  }
}

TEST_CASE("the Jacobian matches finite differences") {
  Random random(2);
  const Chain chain = random_chain(random);
  const Configuration q = random_configuration(chain, random);
  Eigen::Matrix<double, 6, 7, Eigen::RowMajor> J;
  const Pose pose = jacobian(chain, q.data(), J.data());
  for (int joint = 0; joint < 7; ++joint) {
    Configuration nudged = q;
    nudged[joint] += 1e-7;
    const Pose moved = multiplied_out(chain, nudged);
    const Eigen::AngleAxisd turn(moved.linear() * pose.linear().transpose());
    CHECK((J.col(joint).head<3>() - (moved.translation() - pose.translation()) / 1e-7).norm() < 1e-6);
    CHECK((J.col(joint).tail<3>() - turn.axis() * turn.angle() / 1e-7).norm() < 1e-6);
  }
}

TEST_CASE("the bounded step is the minimum inside its bounds") {
  constexpr double kDamping = 0.05, kBound = 0.2, kDrift = 0.03;
  Random random(3);
  const Chain chain = random_chain(random);
  for (int trial = 0; trial < 300; ++trial) {
    const Pose target = multiplied_out(chain, random_configuration(chain, random));
    Task<double> task(chain, random_configuration(chain, random).data(), to_rigid<double>(target));
    task.clamp_error(0.5);
    BoundedStep<double> step(task);
    for (int joint = 0; joint < 7; ++joint) step.bound(joint, -kBound, kBound, kDrift);
    step.solve(kDamping, 21);
    Twist<double> left = task.error;
    for (int joint = 0; joint < 7; ++joint) left = left - task.columns[joint] * step[joint];
    // At the minimum of a convex cost, a move downhill that stays inside the bounds goes nowhere.
    for (int joint = 0; joint < 7; ++joint) {
      const double downhill = inner(task.columns[joint], left) - kDamping * (step[joint] - kDrift);
      CHECK(std::abs(std::clamp(step[joint] + downhill, -kBound, kBound) - step[joint]) < 1e-12);
    }
  }
}

TEST_CASE("a step is the displacement shortened, in the same direction") {
  Random random(4);
  const Chain chain = random_chain(random);
  for (int trial = 0; trial < 100; ++trial) {
    const Pose target = multiplied_out(chain, random_configuration(chain, random));
    Eigen::Vector<double, 7> q(random_configuration(chain, random).data()), dq, next = q;
    dls_displacement(chain, q.data(), target, dq.data());
    ik_step(chain, next.data(), target, next.data());
    CHECK((next - q).normalized().isApprox(dq.normalized(), 1e-9));
    CHECK((next - q).lpNorm<Eigen::Infinity>() < 2 * kTickSeconds);
  }
}

TEST_CASE("solutions stay inside the envelopes' range") {
  Random random(5);
  const Chain chain = random_chain(random);
  for (int trial = 0; trial < 200; ++trial) {
    Configuration near = random_configuration(chain, random), far = random_configuration(chain, random);
    const Pose target = multiplied_out(chain, near);
    for (double& position : near) position += 0.02;
    REQUIRE(refine_ik(chain, target, near.data()));
    check_solution(chain, near, target);
    REQUIRE(solve_ik(chain, target, far.data(), far.data()));
    check_solution(chain, far, target);
  }
}

TEST_CASE("the last stretch before a position limit is used only when asked for") {
  const Chain chain({{"hinge", Pose::Identity(), false, {-1, 1, 2, 10, 5000, 4, 0.3, -1, 1}}}, Pose::Identity(), {0.0});
  const Pose target = multiplied_out(chain, {0.995});
  const double seed = 0;
  double q = 0;
  CHECK_FALSE(solve_ik(chain, target, &seed, &q));
  CHECK(q == doctest::Approx(chain.envelope(0).upper()));
  CHECK(solve_ik(chain, target, &seed, &q, Within::kLimits));
  CHECK(std::abs(q - 0.995) < kIkRotationTolerance);
}

TEST_CASE("a chain without joints is refused") { CHECK_THROWS_AS(Chain({}, Pose::Identity(), {}), InputError); }

TEST_CASE("parallel_for visits each index once") {
  for (const std::size_t count : {0, 1, 39, 40, 1003}) {
    std::vector<std::atomic<int>> visits(count);
    parallel_for(count, 10, [&](std::size_t first, std::size_t end) {
      for (std::size_t index = first; index < end; ++index) ++visits[index];
    });
    CHECK(std::all_of(visits.begin(), visits.end(), [](const auto& times) { return times == 1; }));
  }
}
