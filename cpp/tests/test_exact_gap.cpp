// `proximity` is compared with coal in tests/core/test_proximity.py. Here it judges trees of triangles, and motions.
#include <doctest/doctest.h>

#include "duomind/geometry/separation.hpp"
#include "exact_geometry.hpp"

using namespace duomind;
using namespace duomind::exact;

namespace {

/// As one solid, and as the convex parts that brute force measures.
struct Thing {
  Body body;
  std::vector<Solid> parts;
};

/// Loose triangles have no inside, and leave gaps that a hull would hide.
Thing random_thing(Random& random, bool mesh) {
  if (!mesh) {
    const Solid solid = random_piece(random, random_vector(random, 0.02), 0.08);
    return {Body({solid}, {}), {solid}};
  }
  std::vector<Vector3d> vertices;
  std::vector<Face> faces;
  std::vector<Solid> parts;
  for (int index = 0, count = 1 + random.below(random.below(4) == 0 ? 150 : 20); index < count; ++index) {
    const Vector3d centre = random_vector(random, 0.06);
    for (int corner = 0; corner < 3; ++corner) vertices.emplace_back(centre + random_vector(random, 0.015));
    faces.push_back({3 * index, 3 * index + 1, 3 * index + 2});
    parts.emplace_back(std::span(vertices).last(3), Pose::Identity());
  }
  return {Body({Solid(vertices, vertices, faces, Pose::Identity())}, {}), parts};
}

double brute_force(const Thing& a, const Pose& X_world_a, const Thing& b, const Pose& X_world_b) {
  double least = kFar;
  for (const Solid& part : a.parts) {
    const Solid ours = part.moved_to(X_world_b.inverse() * X_world_a * part.pose());
    for (const Solid& theirs : b.parts) {
      if (length(ours.frame().origin - theirs.frame().origin) - ours.radius() - theirs.radius() < least)
        least = std::min(least, proximity(ours, theirs).distance);
    }
  }
  return least;
}

/// A slide and a turn about the body's z axis.
struct Way {
  Way(Random& random, const Vector3d& position, double size)
      : start(random_pose(random, position)),
        slide(random_vector(random, 0.01 * size)),
        turn(random.uniform(0, 0.1 * size)) {}

  [[nodiscard]] Pose at(double share) const {
    return Eigen::Translation3d(share * slide) * start * Eigen::AngleAxisd(share * turn, Vector3d::UnitZ());
  }
  [[nodiscard]] MovingBody of(const Body& body) const {
    return {&body, to_rigid<float>(at(0)), to_rigid<float>(at(1)), 0,
            static_cast<float>(body.axial_reach * turn * turn / 2)};
  }

  Pose start;
  Vector3d slide;
  double turn;
};

/// Closed cubes about the origin. A negative size turns one inside out, which makes a cavity.
Solid cubes(std::initializer_list<double> halves) {
  std::vector<Vector3d> vertices;
  std::vector<Face> faces;
  for (const double half : halves) {
    const int first = static_cast<int>(vertices.size());
    for (int corner = 0; corner < 8; ++corner)
      vertices.push_back(to_eigen(lane_of(box_corners({1, 1, 1}), corner)) * half);
    for (const auto& [a, b, c, d] :
         {std::array{0, 2, 3, 1}, {4, 5, 7, 6}, {0, 1, 5, 4}, {2, 6, 7, 3}, {0, 4, 6, 2}, {1, 3, 7, 5}})
      faces.insert(faces.end(), {{first + a, first + b, first + c}, {first + a, first + c, first + d}});
  }
  return {vertices, vertices, faces, Pose::Identity()};
}

Solid box(const Vector3d& half, const Vector3d& at) { return {SolidKind::kBox, half, Pose(Eigen::Translation3d(at))}; }

}  // namespace

TEST_CASE("a gap over a motion is never more, and at most a millimetre less, than the least along it") {
  Random random(1);
  int apart = 0;
  const int cases = case_count(160);
  for (int index = 0; index < cases; ++index) {
    CAPTURE(index);
    const Thing a = random_thing(random, index % 2 == 0), b = random_thing(random, index % 4 < 2);
    // Every fifth way is so long that only safety is asked.
    const double size = index % 5 == 0 ? 10 : 0.5;
    const Way ours(random, random_vector(random, 0.13), size),
        theirs(random, Vector3d::Zero(), index % 3 == 0 ? size : 0);
    const MovingBody moving = ours.of(a.body), other = theirs.of(b.body);
    double least = kFar;
    for (int step = 0; step <= 8; ++step) {
      for (int other_step = 0; other_step <= (theirs.turn > 0 ? 4 : 0); ++other_step)
        least = std::min(least, brute_force(a, ours.at(step / 8.0), b, theirs.at(other_step / 4.0)));
    }
    REQUIRE_FALSE(keeps_gap(moving, other, static_cast<float>(least + 2e-6)));
    if (least < 0.002) continue;
    ++apart;
    if (size < 1) CHECK(keeps_gap(moving, other, static_cast<float>(least - 0.001)));
    const float now = gap_at_start(moving, other, 1);
    CHECK(std::abs(now - brute_force(a, ours.start, b, theirs.start)) < 1e-6);
    const auto still = [](const MovingBody& at) { return MovingBody{at.body, at.start, at.start, 0, 0}; };
    CHECK(keeps_gap(still(moving), still(other), now));
  }
  CHECK(apart > cases / 4);
}

TEST_CASE("what lies wholly inside a mesh is not apart from it, and what lies in its cavity is") {
  const Solid solid = cubes({0.1}), hollow = cubes({0.1, -0.05});
  for (const Solid& inner : {cubes({0.01}), box(Vector3d::Constant(0.01), Vector3d::Zero())}) {
    CHECK_FALSE(keeps_gap(inner, solid, 0.001F));
    CHECK_FALSE(keeps_gap(solid, inner, 0.001F));
    CHECK(gap_at_start(inner, solid, 1) == doctest::Approx(-0.11));
    CHECK(keeps_gap(inner, hollow, 0.039F));
    CHECK_FALSE(keeps_gap(inner.moved_to(Pose(Eigen::Translation3d(0.075, 0, 0))), hollow, 0.001F));
  }
  CHECK_FALSE(keeps_gap(cubes({0.01}), box(Vector3d::Constant(0.1), Vector3d::Zero()), 0.001F));
}

TEST_CASE("a search that runs out of its budget proves nothing, and relaxes nothing") {
  const Solid inner = cubes({0.01}), hollow = cubes({0.1, -0.05});
  CHECK_FALSE(keeps_gap(inner, hollow, 0.039F, {.budget = 3}));
  CHECK(gap_at_start(inner, hollow, 0.05F, {.budget = 1}) >= 0.04F);
}

TEST_CASE("a rod that crosses an edge inside its margin may lift off while its far end dips") {
  const Body rod({box({0.3, 0.01, 0.01}, Vector3d::Zero())}, {});
  const Solid rail =
      box({0.01, 0.3, 0.01}, {0, 0, -0.025})
          .moved_to(Eigen::Translation3d(0, 0, -0.025) * Eigen::AngleAxisd(std::numbers::pi / 4, Vector3d::UnitY()));
  const float now = gap_at_start(MovingBody{&rod, kIdentity, kIdentity, 0, 0}, rail, 1);
  const auto passes = [&](double lift) {
    const Pose end = Eigen::Translation3d(0, 0, lift) * Eigen::AngleAxisd(0.002, Vector3d::UnitY());
    return keeps_gap(MovingBody{&rod, kIdentity, to_rigid<float>(end), 0, 0.3F * 0.002F * 0.002F / 2}, rail, now);
  };
  CHECK(passes(1e-4));
  CHECK_FALSE(passes(-1e-5));
}

TEST_CASE("a piece counts only at its own widths, and so on any stroke through them") {
  const Chain chain({{"joint", Pose::Identity(), false, {-3, 3, 2, 10, 5000}}}, Pose::Identity(), {0});
  ArmShapes shapes{.links = {{}, {}}, .max_width = 0.08};
  const Vector3d half = Vector3d::Constant(0.01);
  shapes.hand = Body({box(half, {0.5, 0, 0}), box(half, {0.6, 0, 0})}, {{}, {.widths = {0.03F, 0.04F}}});
  const ArmModel model("arm", chain, Pose::Identity(), shapes, std::vector<Drive>(1), 1, {0.002F, 0});
  const auto passes = [&](double from, double to, int now) {
    Config start = Config::Zero(), end = start;
    start[kWidth] = from;
    end[kWidth] = to;
    Sweep sweep(model);
    sweep.trace_line(start, end, 1);
    return !body_near_solid({&sweep, sweep.all(), now}, kAllBodies, box(half, {0.6, 0, 0.022}), 0.003F);
  };
  CHECK(passes(0, 0.029, 0));
  CHECK(passes(0.08, 0.041, 0));
  CHECK_FALSE(passes(0, 0.08, 0));
  CHECK_FALSE(passes(0.035, 0.035, Stretch::kNever));
}

TEST_CASE("a held container counts as filled, and a held mesh as its pieces") {
  const std::vector walls{box({0.01, 0.1, 0.1}, {-0.09, 0, 0}), box({0.01, 0.1, 0.1}, {0.09, 0, 0})};
  const Pose pose(Eigen::Translation3d(1, 0, 0));
  const auto admits_a_peg = [&](const Solid& main) {
    const Body load = Shape(main, walls, {}).body_at(pose);
    return keeps_gap(MovingBody{&load, kIdentity, kIdentity, 0, 0}, box(Vector3d::Constant(0.01), {1, 0, 0}), 0.069F);
  };
  CHECK_FALSE(admits_a_peg(box(Vector3d::Constant(0.1), Vector3d::Zero())));
  CHECK(admits_a_peg(cubes({0.1})));
}
