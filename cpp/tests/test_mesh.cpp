// Distances at rest are compared with coal's in tests/cell/robots/test_urdf_guard.py. Here they judge the bounds over a
// motion.
#include <doctest/doctest.h>

#include "exact_geometry.hpp"

using namespace duomind;
using namespace duomind::exact;

namespace {

Mesh random_mesh(Random& random) {
  std::vector<Triangle> triangles(1 + random.below(100));
  for (Triangle& triangle : triangles) {
    const Vector3d centre = random_vector(random, 0.05);
    for (Vector3d& corner : triangle) corner = centre + random_vector(random, 0.03);
  }
  return Mesh(triangles);
}

}  // namespace

TEST_CASE("the gap between meshes over a motion is at most, and nearly, the least gap along it") {
  Random random(1);
  int apart = 0;
  for (int trial = 0; trial < case_count(200); ++trial) {
    const Mesh fixed = random_mesh(random), other = random_mesh(random);
    const Body ball(Spheres{{random_vector(random, 0.05), 0.02}});
    const Pose start = random_pose(random, random_vector(random, 0.17));
    const Vector3d slide = random_vector(random, 0.004);
    const double turn = random.uniform(0, 0.08);
    const auto pose = [&](double share) {
      return to_rigid<float>(Eigen::Translation3d(share * slide) * start *
                             Eigen::AngleAxisd(share * turn, Vector3d::UnitZ()));
    };
    const auto bow = static_cast<float>(std::max(other.axial_reach(), ball.axial_reach) * turn * turn / 2);
    for (const bool spheres : {false, true}) {
      const auto gap = [&](const MovingBody& motion) {
        return spheres ? fixed.least_gap(motion, 1, 0) : fixed.least_gap(other, motion, 1, 0);
      };
      float least = kInfinity;
      for (int step = 0; step <= 20; ++step)
        least = std::min(least, gap({&ball, pose(step / 20.0), pose(step / 20.0), 0, 0}));
      const float bound = gap({&ball, pose(0), pose(1), 0, bow});
      CHECK(bound <= least + 5e-6F);
      if (least < 0.005F) continue;
      CHECK(bound >= least - 0.002F);
      ++apart;
    }
  }
  CHECK(apart > case_count(200));
}

TEST_CASE("a mesh that passes through another in one step is not apart from it") {
  const Mesh plate({{Vector3d(-1, -1, 0), Vector3d(1, -1, 0), Vector3d(0, 1, 0)}});
  const auto at = [](double z) { return to_rigid<float>(Pose(Eigen::Translation3d(0, 0, z))); };
  CHECK(plate.least_gap(plate, {nullptr, at(0.3), at(0.1), 0, 0}, 1, 0) == doctest::Approx(0.1));
  CHECK(plate.least_gap(plate, {nullptr, at(0.3), at(-0.3), 0, 0}, 1, 0) == -kInfinity);
}
