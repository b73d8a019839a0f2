// VAMP's RRT-Connect and simplifier for its Panda, with the settings of its own MotionBenchMaker script.
#include <memory>
#include <vamp/collision/factory.hh>
#include <vamp/planning/rrtc.hh>
#include <vamp/planning/simplify.hh>
#include <vamp/random/halton.hh>
#include <vamp/robots/panda.hh>

namespace {

using Panda = vamp::robots::Panda;
using Triple = std::array<float, 3>;
constexpr std::size_t kLanes = vamp::FloatVectorWidth;

/// A box, or a capsule whose radius is `half[0]`.
struct Obstacle {
  float is_capsule;
  Triple xyz, rpy, half;
};

struct Problem {
  vamp::collision::Environment<vamp::FloatVector<kLanes>> environment;
  Panda::ConfigurationArray start, goal;
};

}  // namespace

extern "C" {

Problem* make_problem(const Obstacle* obstacles, int count, const Panda::ConfigurationArray* ends) {
  namespace factory = vamp::collision::factory;
  vamp::collision::Environment<float> shapes;
  for (const Obstacle* at = obstacles; at != obstacles + count; ++at) {
    // Upright shapes have faster tests, which VAMP's Python bindings choose in the same way.
    if (at->is_capsule != 0) {
      const auto capsule = factory::cylinder::center::array(at->xyz, at->rpy, at->half[0], 2 * at->half[2]);
      (capsule.xv == 0 && capsule.yv == 0 ? shapes.z_aligned_capsules : shapes.capsules).push_back(capsule);
    } else {
      const auto box = factory::cuboid::array(at->xyz, at->rpy, at->half);
      (box.axis_3_z == 1 ? shapes.z_aligned_cuboids : shapes.cuboids).push_back(box);
    }
  }
  shapes.sort();
  return new Problem{decltype(Problem::environment)(shapes), ends[0], ends[1]};
}

void free_problem(Problem* problem) { delete problem; }

/// The length of the simplified path [rad], or -1 if there is none.
double plan(const Problem* problem) {
  namespace planning = vamp::planning;
  planning::RRTCSettings settings;
  settings.range = 1;
  settings.max_iterations = 1000000;
  // These suffice for every problem. Clearing the buffers for its default number would take longer than most plans.
  settings.max_samples = 5000;
  const auto sampler = std::make_shared<vamp::rng::Halton<Panda>>();
  const auto found = planning::RRTC<Panda, kLanes, Panda::resolution>::solve(Panda::Configuration(problem->start),
                                                                             Panda::Configuration(problem->goal),
                                                                             problem->environment, settings, sampler);
  if (found.path.empty()) return -1;
  return planning::simplify<Panda, kLanes, Panda::resolution>(found.path, problem->environment, {}, sampler)
      .path.cost();
}

bool has_free_ends(const Problem* problem) {
  const auto is_free = [&](const Panda::ConfigurationArray& end) {
    const Panda::Configuration config(end);
    return vamp::planning::validate_motion<Panda, kLanes, 1>(config, config, problem->environment);
  };
  return is_free(problem->start) && is_free(problem->goal);
}
}
