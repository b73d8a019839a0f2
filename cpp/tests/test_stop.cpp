// Each case draws stops from the declared model, finds by brute force how near they come to something, and sets the
// margin to either side of that.
#include <doctest/doctest.h>

#include <functional>

#include "duomind/geometry/separation.hpp"
#include "duomind/motion/trajectory.hpp"
#include "exact_geometry.hpp"

using namespace duomind;
using namespace duomind::exact;

namespace {

using Bodies = std::array<Spheres, kBodyCount>;

/// What single precision may lose, and how much nearer than now a stop may take a pair that is too near already [m].
constexpr double kRounding = 5e-6, kBackingRoom = 5e-4;
/// Of the random arms' joints [rad/s].
constexpr double kSpeedLimit = 2;
constexpr Tracking kStopping{
    .at_rest = 0.002F, .per_speed = 0, .stop_reaction = 0.04F, .stop_braking = 0.2F, .stop_extrapolation = 0.02F};

/// A random spline that ends in a brake, and the stops that a robot may make from it.
struct Motion {
  Motion(Random& random, const Arm& arm, const ArmModel& model, double speed) : arm(arm), sweep(model) {
    // Sliding joints move a tenth as fast, and every joint stays inside its limits.
    Config scale = Config::Zero();
    for (int joint = 0; joint < model.joint_count(); ++joint) {
      scale[joint] = random.below(4) == 0 ? 0 : arm.joints[joint].prismatic ? 0.1 : 1;
    }
    scale[kWidth] = 0.02;
    const auto any = [&](double size) {
      return Config(scale.unaryExpr([&](double s) { return s * random.uniform(-size, size); }));
    };
    std::vector<Config> points{arm.random_config(random) / 2};
    Config step = any(speed * kTickSeconds);
    for (int count = 3 + random.below(3); count > 0; --count)
      points.emplace_back(points.back() + (step += any(0.002 * speed)));
    const int braking = 1 + static_cast<int>(step.abs().maxCoeff() / 0.004);
    for (int left = braking - 1; left >= 0; --left) points.emplace_back(points.back() + step * left / braking);
    sweep.carry(body_of(arm.load));
    sweep.trace_spline(points[0], std::span(points).subspan(1));
    curve = {0, points, model.joint_count(), false};
    steps = random.below(2) == 0 ? sweep.all() : StepRange{1, 2 + random.below(3)};
  }

  /// Somewhere on some stop. Each share is most often at one of its ends, where the furthest places are.
  [[nodiscard]] Config draw(Random& random) const {
    const auto share = [&] { return std::clamp(random.uniform(-1.5, 2.5), 0.0, 1.0); };
    const int step = steps.from + random.below(std::min(steps.to - steps.from, random.below(2) == 0 ? 4 : 100));
    const auto cut = static_cast<Stamp>((step + share()) * kTickNanoseconds);
    const auto [position, velocity, acceleration] = curve.at(cut);
    const double reaction = kStopping.stop_reaction * share();
    const double extrapolation = std::min(kStopping.stop_extrapolation * share(), reaction);
    Config config = position + velocity * reaction + acceleration * extrapolation * (reaction - extrapolation / 2);
    const Config reached = velocity + acceleration * extrapolation;
    const double seconds = kStopping.stop_braking * reached.head<kMaxArmJoints>().abs().maxCoeff() / kSpeedLimit;
    for (int joint = 0; joint < kMaxArmJoints; ++joint) config[joint] += reached[joint] * seconds * share();
    config[kWidth] = curve.at(cut + static_cast<Stamp>(reaction * 1e9)).position[kWidth];
    return config;
  }

  /// The arm as it is now, and then on that many stops.
  [[nodiscard]] std::vector<Bodies> postures(Random& random, int count) const {
    std::vector<Bodies> placed{arm.place(sweep.sample(steps.from))};
    while (count-- > 0) placed.push_back(arm.place(draw(random)));
    return placed;
  }

  [[nodiscard]] Stretch stretch(bool from_now, bool stops) const {
    return {&sweep, steps, from_now ? steps.from : Stretch::kNever, stops};
  }

  const Arm& arm;
  Sweep sweep;
  Trajectory curve{};
  StepRange steps{};
};

/// For one pair of things.
struct Gaps {
  double now, least;
};

using Proof = std::function<bool(float margin, bool from_now, bool stops)>;

/// Counts the outcomes, so that a test cannot pass by refusing everything, or by the trajectory's own proof.
struct Judge {
  void check(const std::vector<Gaps>& pairs, double allowance, double slack, const Proof& passes) {
    const auto passes_at = [&](double full, bool from_now, bool stops = true) {
      return passes(static_cast<float>(full - allowance), from_now, stops);
    };
    const double least = std::ranges::min(pairs, {}, &Gaps::least).least;
    if (least - slack > allowance) {
      ++apart;
      REQUIRE_FALSE(passes_at(least + kRounding, false));
      decided_by_stops += static_cast<int>(passes_at(least + kRounding, false, false));
      sharp += static_cast<int>(passes_at(least - slack, false));
    }
    double failing = kFar;
    for (const Gaps& pair : pairs) {
      if (pair.least < pair.now - kBackingRoom - kRounding) failing = std::min(failing, pair.least);
    }
    if (failing == kFar) return;
    for (const double beyond : {kRounding, 0.05}) REQUIRE_FALSE(passes_at(std::max(failing, allowance) + beyond, true));
  }

  void require_coverage(int cases) const {
    CHECK(apart > cases / 8);
    CHECK(decided_by_stops > apart / 4);
    CHECK(sharp > apart * 8 / 10);
  }

  int apart = 0, decided_by_stops = 0, sharp = 0;
};

double speed_of(int index) { return index % 2 == 0 ? 0.6 : kSpeedLimit; }
/// How much stricter than the drawn stops a sharp proof may be [m]. A stop of the fast ones is up to 0.5 m long.
double slack_of(int index) { return index % 2 == 0 ? 0.005 : 0.03; }

Vector3d near_a_stop(Random& random, const Motion& motion, double size) {
  return motion.arm.place(motion.draw(random))[kHand].front().centre + random_vector(random, size);
}

/// One joint about z, and one sphere of 10 mm at 0.5 m from it.
ArmModel pointer() {
  const Chain chain({{"joint", Pose::Identity(), false, {-3, 3, kSpeedLimit, 10, 5000}}}, Pose::Identity(), {0});
  ArmShapes shapes{};
  shapes.links = {{}, {{{0.5, 0, 0}, 0.01}}};
  return {"pointer", chain, Pose::Identity(), shapes, std::vector<Drive>(1), 1, kStopping};
}

}  // namespace

TEST_CASE("proofs of a stop against a solid agree with brute force") {
  Random random(20);
  Judge judge;
  const int cases = case_count(120);
  for (int index = 0; index < cases; ++index) {
    CAPTURE(index);
    const Arm arm(random, random_vector(random, 2), index % 3 == 0);
    const ArmModel model = arm.model(kStopping);
    const Motion motion(random, arm, model, speed_of(index));
    const Solid solid = random_piece(random, near_a_stop(random, motion, 0.3), index % 4 < 2 ? 0.02 : 0.2);
    const auto placed = motion.postures(random, 300);
    const BodyMask bodies = random.below(2) == 0 ? motion.sweep.bodies() : 1U << (kHand + random.below(5));
    std::vector<Gaps> pairs;
    for_each_body(bodies, [&](int body) {
      Gaps& gaps = pairs.emplace_back(Gaps{gap(placed[0][body], solid), kFar});
      for (const Bodies& posture : placed) gaps.least = std::min(gaps.least, gap(posture[body], solid));
    });
    judge.check(pairs, kStopping.at_rest, slack_of(index), [&](float margin, bool from_now, bool stops) {
      return !body_near_solid(motion.stretch(from_now, stops), bodies, solid, margin);
    });
  }
  judge.require_coverage(cases);
}

TEST_CASE("proofs of a stop against another arm's agree with brute force") {
  Random random(21);
  Judge judge;
  const int cases = case_count(30);
  for (int index = 0; index < cases; ++index) {
    CAPTURE(index);
    const Arm arm(random, random_vector(random, 2), index % 3 == 0);
    const ArmModel model = arm.model(kStopping);
    const Motion ours(random, arm, model, speed_of(index));
    const Arm other(random, near_a_stop(random, ours, 0.6), index % 3 == 0);
    const ArmModel other_model = other.model(kStopping);
    const Motion theirs(random, other, other_model, speed_of(index));
    const auto placed = ours.postures(random, 50), other_placed = theirs.postures(random, 50);
    BodyPairs exempt;
    exempt.fill(kAllBodies);
    std::vector<Gaps> pairs;
    for (int pair = 0; pair < 3; ++pair) {
      const int body = kHand + random.below(5), other_body = pair == 0 ? 1 + random.below(4) : kHand + random.below(5);
      exempt[body] &= ~(1U << other_body);
      Gaps& gaps = pairs.emplace_back(Gaps{gap(placed[0][body], other_placed[0][other_body]), kFar});
      for (const Bodies& a : placed) {
        for (const Bodies& b : other_placed) gaps.least = std::min(gaps.least, gap(a[body], b[other_body]));
      }
      // The other arm's approach to a body at rest is judged when that arm moves.
      if ((placed.back()[body][0].centre - placed[0][body][0].centre).norm() < 1e-9) gaps.now = -kFar;
    }
    judge.check(pairs, 2 * kStopping.at_rest, 2 * slack_of(index), [&](float margin, bool from_now, bool stops) {
      return !body_near_arm(ours.stretch(from_now, stops), theirs.stretch(true, stops), margin, exempt);
    });
  }
  judge.require_coverage(cases);
}

TEST_CASE("proofs of a stop against the arm itself agree with brute force") {
  Random random(22);
  Judge judge;
  const int cases = case_count(50);
  for (int index = 0; index < cases; ++index) {
    CAPTURE(index);
    const Arm arm(random, random_vector(random, 2), index % 3 == 0);
    const ArmModel model = arm.model(kStopping);
    const Motion motion(random, arm, model, speed_of(index));
    const auto placed = motion.postures(random, 150);
    std::vector<Gaps> pairs;
    for (const auto& [link, body] : arm.guarded_pairs(model)) {
      Gaps& gaps = pairs.emplace_back(Gaps{gap(placed[0][link], placed[0][body]), kFar});
      for (const Bodies& posture : placed) gaps.least = std::min(gaps.least, gap(posture[link], posture[body]));
    }
    judge.check(pairs, kStopping.at_rest, slack_of(index), [&](float margin, bool from_now, bool stops) {
      return !body_near_itself(motion.stretch(from_now, stops), margin);
    });
  }
  judge.require_coverage(cases);
}

TEST_CASE("the bounds of a stretch hold all of its stops") {
  Random random(23);
  for (int index = 0; index < case_count(40); ++index) {
    const Arm arm(random, random_vector(random, 3));
    const ArmModel model = arm.model(kStopping);
    const Motion motion(random, arm, model, speed_of(index));
    Eigen::AlignedBox3d swept;
    for (const Bodies& bodies : motion.postures(random, 100)) {
      for (const Spheres& body : bodies) {
        for (const auto& [centre, radius, solid] : body) {
          const Vector3d reach = Vector3d::Constant(radius + kStopping.at_rest - kRounding);
          swept.extend(centre - reach).extend(centre + reach);
        }
      }
    }
    for (const Eigen::Vector3f& at : {swept.min().cast<float>().eval(), swept.max().cast<float>().eval()}) {
      const Vec3<float> corner{at.x(), at.y(), at.z()};
      REQUIRE(motion.stretch(false, true).bounds().within(0, {corner, corner}));
    }
  }
}

TEST_CASE("a stop costs room ahead, and none beside or behind") {
  const ArmModel model = pointer();
  // At full speed, the step from 0 to 0.04 rad has stops that end at up to 0.52 rad.
  std::vector<Config> points(8, Config::Zero());
  for (int index = 0; index < std::ssize(points); ++index) points[index][0] = index * kSpeedLimit * kTickSeconds;
  Sweep sweep(model);
  sweep.trace_spline(-points[1], points);
  const Stretch step = Stretch{&sweep, {0, 1}}.with_stops();
  const auto is_clear = [&](const Solid& solid) { return !body_near_solid(step, kAllBodies, solid, 0.003F); };
  const auto ball_at = [](double angle) {
    const Pose pose(Eigen::AngleAxisd(angle, Vector3d::UnitZ()) * Eigen::Translation3d(0.5, 0, 0));
    return Solid(SolidKind::kSphere, Vector3d::Constant(0.01), pose);
  };
  CHECK(is_clear({SolidKind::kBox, {1, 1, 0.1}, Pose(Eigen::Translation3d(0, 0, -0.116))}));
  CHECK(is_clear(ball_at(-0.052)));
  CHECK(is_clear(ball_at(0.572)));
  CHECK_FALSE(is_clear(ball_at(0.568)));
  CHECK_FALSE(is_clear(ball_at(0.3)));
}
