// Each case finds by brute force how near a motion comes to something, and sets the margin just to either side of that.
#include <doctest/doctest.h>

#include <functional>

#include "duomind/geometry/separation.hpp"
#include "exact_geometry.hpp"

using namespace duomind;
using namespace duomind::exact;

namespace {

using Bodies = std::array<Spheres, kBodyCount>;

/// What single precision may lose [m].
constexpr double kFloatRounding = 5e-6;
/// What the depth of an overlap of round shapes may be off by, in brute force too [m].
constexpr double kDepthError = 1e-4;
/// For each joint, 1 rad/s and 10 rad/s², as steps and their changes.
constexpr double kGentlePace = 0.02, kGentleChange = 0.004;
constexpr Tracking kTracking{0.002F, 0};

/// A random line or spline, both as a sweep and as the true curve.
struct Motion {
  /// No joint's step exceeds `pace` [rad].
  Motion(Random& random, const Arm& arm, const ArmModel& model, double pace) : arm(arm), sweep(model) {
    sweep.carry(body_of(arm.load));
    points = {arm.random_config(random)};
    Config moving, lowest = Config::Zero(), highest = Config::Zero();
    for (double& share : moving) share = random.below(4) == 0 ? 0 : 1;
    for (int joint = 0; joint < model.joint_count(); ++joint) highest[joint] = arm.joints[joint].limits.upper;
    lowest = -highest;
    highest[kWidth] = model.max_width();
    const auto next = [&](const Config& step) { return Config((points.back() + step).max(lowest).min(highest)); };
    const auto any_step = [&] { return Config(arm.random_config(random) * moving * pace / 2.8); };
    const int count = 1 + random.below(14);
    Config step = any_step();
    if (spline = random.below(3) > 0; !spline) {
      points.push_back(next(step * count));
      sweep.trace_line(points[0], points[1], count);
      return;
    }
    const double wander = random.uniform(0, 1);
    for (int index = 0; index < count; ++index) {
      points.push_back(next(step));
      const Config change = (any_step() - step) * wander;
      step += pace > kGentlePace ? change : change.max(-kGentleChange).min(kGentleChange);
    }
    sweep.trace_spline(points[0], std::span(points).subspan(1));
  }

  /// `time` is in steps.
  [[nodiscard]] Config at(double time) const {
    if (!spline) return points[0] + (points[1] - points[0]) * (time / sweep.all().to);
    Config sum = Config::Zero();
    for (int index = static_cast<int>(time) - 1; index <= static_cast<int>(time) + 2; ++index) {
      const double x = std::abs(time - index);
      const double weight = x < 1 ? (4 - 6 * x * x + 3 * x * x * x) / 6 : std::pow(2 - x, 3) / 6;
      sum += weight * points[std::min<std::size_t>(index + 1, points.size() - 1)];
    }
    return sum;
  }

  [[nodiscard]] std::vector<Bodies> postures(StepRange steps, int per_step) const {
    std::vector<Bodies> placed;
    for (int tick = steps.from * per_step; tick <= steps.to * per_step; ++tick) {
      placed.push_back(arm.place(at(static_cast<double>(tick) / per_step)));
    }
    return placed;
  }

  [[nodiscard]] StepRange some_steps(Random& random) const {
    const int end = sweep.all().to;
    if (random.below(2) == 0) return {0, end};
    const int from = random.below(end);
    return {from, from + 1 + random.below(end - from)};
  }

  const Arm& arm;
  Sweep sweep;
  bool spline;
  std::vector<Config> points;
};

/// For one pair of things.
struct Gaps {
  double now, least;
};

using Proof = std::function<bool(float margin, bool from_now)>;

/// Counts how often the cases reached each outcome, so that a test cannot pass by reaching none.
struct Judge {
  /// `slack` is how much stricter than the rule the proof may be [m].
  void check(const std::vector<Gaps>& pairs, double allowance, double slack, const Proof& passes) {
    const auto passes_at = [&](double full, bool from_now) {
      return passes(static_cast<float>(full - allowance), from_now);
    };
    const double least = std::ranges::min(pairs, {}, &Gaps::least).least;
    if (least > allowance) {
      ++apart;
      REQUIRE_FALSE(passes_at(least + kFloatRounding, false));
      if (least - slack > allowance) REQUIRE(passes_at(least - slack, false));
    }
    // Where a pair comes nearer than it is now, the rule fails as soon as the full distance exceeds its least gap.
    double failing = kFar;
    for (const Gaps& pair : pairs) {
      if (pair.least < pair.now - (pair.now < 0 ? kDepthError : kFloatRounding))
        failing = std::min(failing, pair.least);
    }
    if (failing == kFar) return;
    ++nearing;
    for (const double beyond : {kFloatRounding, 0.01, 0.2}) {
      REQUIRE_FALSE(passes_at(std::max(failing, allowance) + beyond, true));
    }
  }

  void require_coverage(int cases) const {
    CHECK(apart > cases / 8);
    CHECK(nearing > cases / 8);
  }

  int apart = 0, nearing = 0;
};

/// Every other case moves at up to 0.3 rad a step, where only safety is asked. The rest are gentle.
double pace_of(int index) { return index % 2 == 0 ? kGentlePace : 0.3; }
double slack_of(int index) { return index % 2 == 0 ? 0.01 : kFar; }

Vector3d near_the_hand(Random& random, const Motion& motion, double size) {
  const Bodies bodies = motion.arm.place(motion.at(random.uniform(0, motion.sweep.all().to)));
  return bodies[kHand].front().centre + random_vector(random, size);
}

/// One joint about z, and one sphere of 10 mm at 0.5 m from it.
ArmModel pointer(Tracking tracking) {
  const Chain chain({{"joint", Pose::Identity(), false, {-3, 3, 2, 10, 5000, 8, 0, -3, 3}}}, Pose::Identity(), {0});
  ArmShapes shapes{};
  shapes.links = {{}, {{{0.5, 0, 0}, 0.01}}};
  return {"pointer", chain, Pose::Identity(), shapes, std::vector<Drive>(1), 1, tracking};
}

Config turned(double angle) { return angle * Eigen::Matrix<double, kConfigSize, 1>::Unit(0).array(); }

/// 5 mm thick, across the pointer's way, with its near face this far from the pointer at zero.
Solid plate(double gap) {
  return {SolidKind::kBox, {0.2, 0.0025, 0.2}, Pose(Eigen::Translation3d(0.5, 0.0125 + gap, 0))};
}

}  // namespace

TEST_CASE("a sweep's samples lie on the true curve, and its bounds hold all of it") {
  Random random(10);
  for (int index = 0; index < case_count(100); ++index) {
    const Arm arm(random, random_vector(random, 3));
    const ArmModel model = arm.model({0, 0});
    const Motion motion(random, arm, model, pace_of(index));
    for (int sample = 0; sample <= motion.sweep.all().to; ++sample) {
      REQUIRE((motion.sweep.sample(sample) - motion.at(sample)).abs().maxCoeff() < 1e-12);
    }
    Eigen::AlignedBox3d swept;
    for (const Bodies& bodies : motion.postures(motion.sweep.all(), 10)) {
      for (const Spheres& body : bodies) {
        for (const auto& [centre, radius, solid] : body) {
          const Vector3d reach = Vector3d::Constant(radius - kFloatRounding);
          swept.extend(centre - reach).extend(centre + reach);
        }
      }
    }
    for (const Eigen::Vector3f& at : {swept.min().cast<float>().eval(), swept.max().cast<float>().eval()}) {
      const Vec3<float> corner{at.x(), at.y(), at.z()};
      REQUIRE(motion.sweep.bounds().within(0, {corner, corner}));
    }
  }
}

TEST_CASE("the allowance covers the true speed of every sphere") {
  Random random(11);
  for (int index = 0; index < case_count(100); ++index) {
    const Arm arm(random, Vector3d::Zero());
    const ArmModel model = arm.model({0.002F, 0.01F});
    const Motion motion(random, arm, model, 0.1);
    if (!motion.spline) continue;
    StepRange steps = motion.sweep.all();
    while (!steps.single() && random.below(4) > 0) steps = random.below(2) == 0 ? steps.early() : steps.late();
    constexpr int kPerStep = 10;
    const auto placed = motion.postures(steps, kPerStep);
    for (int body = 0; body < kBodyCount; ++body) {
      double fastest = 0;
      for (std::size_t tick = 1; tick < placed.size(); ++tick) {
        for (std::size_t sphere = 0; sphere < placed[tick][body].size(); ++sphere) {
          const double moved = (placed[tick][body][sphere].centre - placed[tick - 1][body][sphere].centre).norm();
          fastest = std::max(fastest, moved * kPerStep / kTickSeconds);
        }
      }
      REQUIRE(motion.sweep.slice(steps).allowance(body) > 0.002 + 0.01 * fastest - 1e-7);
    }
  }
}

TEST_CASE("proofs against a solid agree with brute force") {
  Random random(12);
  Judge judge;
  const int cases = case_count(400);
  for (int index = 0; index < cases; ++index) {
    CAPTURE(index);
    const Arm arm(random, random_vector(random, 2), index % 3 == 0);
    const ArmModel model = arm.model(kTracking);
    const Motion motion(random, arm, model, pace_of(index));
    const Solid solid = random_piece(random, near_the_hand(random, motion, 0.3), index % 4 < 2 ? 0.02 : 0.2);
    const StepRange steps = motion.some_steps(random);
    const auto placed = motion.postures(steps, 24);
    const BodyMask bodies = random.below(2) == 0 ? motion.sweep.bodies() : 1U << (kHand + random.below(5));
    std::vector<Gaps> pairs;
    for_each_body(bodies, [&](int body) {
      Gaps& gaps = pairs.emplace_back(Gaps{gap(placed[0][body], solid), kFar});
      for (const Bodies& posture : placed) gaps.least = std::min(gaps.least, gap(posture[body], solid));
    });
    judge.check(pairs, kTracking.at_rest, slack_of(index), [&](float margin, bool from_now) {
      return !body_near_solid({&motion.sweep, steps, from_now ? steps.from : Stretch::kNever}, bodies, solid, margin);
    });
  }
  judge.require_coverage(cases);
}

TEST_CASE("proofs against another arm agree with brute force, whatever the timing of the two") {
  Random random(13);
  Judge judge;
  const int cases = case_count(100);
  for (int index = 0; index < cases; ++index) {
    CAPTURE(index);
    // A wide allowance counts as fully as a wide margin.
    const Tracking tracking{index % 5 == 0 ? 0.06F : 0.002F, 0};
    const Arm arm(random, random_vector(random, 2), index % 3 == 0);
    const ArmModel model = arm.model(tracking);
    const Motion ours(random, arm, model, pace_of(index));
    const Arm other(random, near_the_hand(random, ours, 0.6), index % 3 == 0);
    const ArmModel other_model = other.model(tracking);
    const Motion theirs(random, other, other_model, pace_of(index));
    const StepRange steps = ours.some_steps(random), other_steps = theirs.some_steps(random);
    const auto placed = ours.postures(steps, 5), other_placed = theirs.postures(other_steps, 5);
    BodyPairs exempt{};
    std::vector<Gaps> pairs;
    for_each_body(ours.sweep.bodies(), [&](int body) {
      for_each_body(theirs.sweep.bodies(), [&](int other_body) {
        if (body == 0 || (!pairs.empty() && random.below(8) > 0)) {
          exempt[body] |= 1U << other_body;
          return;
        }
        Gaps& gaps = pairs.emplace_back(Gaps{gap(placed[0][body], other_placed[0][other_body]), kFar});
        for (const Bodies& a : placed) {
          for (const Bodies& b : other_placed) gaps.least = std::min(gaps.least, gap(a[body], b[other_body]));
        }
        // The other arm's approach to a body at rest is judged when that arm moves.
        if ((placed.back()[body][0].centre - placed[0][body][0].centre).norm() < 1e-9) gaps.now = -kFar;
      });
    });
    judge.check(pairs, 2 * tracking.at_rest, 2 * slack_of(index), [&](float margin, bool from_now) {
      const Stretch mover{&ours.sweep, steps, from_now ? steps.from : Stretch::kNever};
      return !body_near_arm(mover, {&theirs.sweep, other_steps, other_steps.from}, margin, exempt);
    });
  }
  judge.require_coverage(cases);
}

TEST_CASE("proofs of an arm against itself agree with brute force") {
  Random random(14);
  Judge judge;
  const int cases = case_count(200);
  for (int index = 0; index < cases; ++index) {
    CAPTURE(index);
    const Arm arm(random, random_vector(random, 2), index % 3 == 0);
    const ArmModel model = arm.model(kTracking);
    const Motion motion(random, arm, model, pace_of(index));
    const StepRange steps = motion.some_steps(random);
    const auto placed = motion.postures(steps, 12);
    std::vector<Gaps> pairs;
    for (const auto& [link, body] : arm.guarded_pairs(model)) {
      Gaps& gaps = pairs.emplace_back(Gaps{gap(placed[0][link], placed[0][body]), kFar});
      for (const Bodies& posture : placed) gaps.least = std::min(gaps.least, gap(posture[link], posture[body]));
    }
    judge.check(pairs, kTracking.at_rest, slack_of(index), [&](float margin, bool from_now) {
      return !body_near_itself({&motion.sweep, steps, from_now ? steps.from : Stretch::kNever}, margin);
    });
  }
  judge.require_coverage(cases);
}

TEST_CASE("a body inside its margin can back away from rest, however gently, and come no closer") {
  Random random(15);
  int backed_away = 0;
  const int cases = case_count(600);
  for (int index = 0; index < cases; ++index) {
    CAPTURE(index);
    const Arm arm(random, random_vector(random, 2));
    const ArmModel model = arm.model(kTracking);
    const Config start = arm.random_config(random);
    const Spheres hand = arm.place(start)[kHand];
    const Solid solid = random_solid(random, hand[0].centre + random_vector(random, 0.15), 0.1);
    const Config heading = (arm.random_config(random) - start) / 3;
    // Only headings on which every sphere clearly retreats.
    const Spheres later = arm.place(start + heading * 1e-3)[kHand];
    bool retreats = gap(hand, solid) > 0;
    for (std::size_t sphere = 0; sphere < hand.size(); ++sphere) {
      retreats &= distance(solid, later[sphere].centre) > distance(solid, hand[sphere].centre) + 1e-4;
    }
    if (!retreats) continue;
    const auto passes = [&](double step) {
      Sweep sweep(model);
      sweep.trace_from_rest(std::array<Config, 4>{start, start + heading * step, start + heading * (3 * step),
                                                  start + heading * (4 * step)});
      return !body_near_solid({&sweep, sweep.all(), 0}, 1U << kHand, solid, 1);
    };
    for (const double step : {2e-3, 1e-4}) {
      CAPTURE(step);
      REQUIRE(passes(step));
      REQUIRE_FALSE(passes(-step));
    }
    ++backed_away;
  }
  CHECK(backed_away > cases / 20);
}

TEST_CASE("a 5 mm plate stops a step that starts and ends clear of it") {
  const ArmModel model = pointer(kTracking);
  Sweep sweep(model);
  sweep.trace_line(turned(0), turned(0.2), 1);
  CHECK(body_near_solid({&sweep, sweep.all(), 0}, kAllBodies, plate(0.04), 0.003F) == 1);
  for (const double angle : {0.0, 0.2}) {
    sweep.rest_at(turned(angle));
    CHECK_FALSE(body_near_solid({&sweep, sweep.all()}, kAllBodies, plate(0.04), 0.003F));
  }
}

TEST_CASE("a step of 20 mm past an edge is judged to a fraction of a millimetre") {
  const ArmModel model = pointer(kTracking);
  const Solid pin(SolidKind::kBox, {0.1, 0.001, 0.1}, Pose(Eigen::Translation3d(0.5, 0, 0.116)));
  Sweep sweep(model);
  for (const double start : {-0.04, -0.03, -0.02, -0.01}) {
    sweep.trace_line(turned(start), turned(start + 0.04), 1);
    CHECK_FALSE(body_near_solid({&sweep, sweep.all()}, kAllBodies, pin, 0.003F));
    CHECK(body_near_solid({&sweep, sweep.all()}, kAllBodies, pin, 0.0041F));
  }
}

TEST_CASE("a body may not back away so fast that its tracking error could cross the gap") {
  const ArmModel model = pointer({0.002F, 0.01F});
  const auto passes = [&](double step) {
    Sweep sweep(model);
    sweep.trace_from_rest(std::array{turned(0), turned(-step)});
    return !body_near_solid({&sweep, sweep.all(), 0}, kAllBodies, plate(0.001), 0.003F);
  };
  CHECK(passes(0.004));
  CHECK_FALSE(passes(0.04));
}
