#include "coordination/tour_postures.hpp"

#include <numbers>

#include "duomind/common/random.hpp"
#include "duomind/kinematics/dls.hpp"
#include "duomind/kinematics/ik.hpp"
#include "duomind/motion/free_space.hpp"
#include "motion/reach.hpp"

namespace duomind {
namespace {

/// Arms pass through the space around their postures, so these keep more than the margin apart [m].
constexpr float kRoom = 0.015F;

/// What a move takes beyond the joints' own bound [s].
constexpr double kStartAndStop = 0.08;
constexpr double kSwivel = 0.25;  // rad
constexpr int kSwivels = 1;

/// The first that is free. Like seeds give like postures, between which moves are short.
std::optional<Config> free_posture(FreeSpace& space, const Pose& X_world_tool, const Config& from) {
  constexpr int kSeeds = 8;
  constexpr double kSpread = std::numbers::pi / 2;
  const Chain& chain = space.arm().chain();
  Random random(0);
  for (int attempt = 0; attempt < kSeeds; ++attempt) {
    Config seed = from;
    for (int joint = 0; joint < chain.size(); ++joint) {
      seed[joint] = chain.posture()[joint] + (attempt > 0 ? random.uniform(-kSpread, kSpread) : 0);
    }
    seed = space.limits().clamp(seed);
    Config config = seed;
    if (!solve_ik(chain, X_world_tool, seed.data(), config.data())) break;
    if ((space.limits().clamp(config) != config).any()) continue;
    if (!space.blocker_at(config)) return space.limits().nearest_turn(config, from);
  }
  return std::nullopt;
}

/// The posture, and those that are up to so many steps of the spare joints from it, either way.
std::vector<Config> swivelled(FreeSpace& space, const Pose& X_world_tool, const Config& middle, int steps) {
  std::vector<Config> found{middle};
  for (const double way : {1.0, -1.0}) {
    Config config = middle;
    Config motion = Config::Zero();
    motion[0] = way;
    for (int step = 0; step < steps; ++step) {
      motion = spare_part(space.arm(), config, motion);
      if (motion.abs().maxCoeff() < 0.01) break;
      motion *= kSwivel / motion.abs().maxCoeff();
      config += motion;
      if (!refine_ik(space.arm().chain(), X_world_tool, config.data())) break;
      if ((space.limits().clamp(config) != config).any() || space.blocker_at(config)) break;
      found.push_back(config);
    }
  }
  return found;
}

}  // namespace

TourPostures::TourPostures(const Surroundings& surroundings, std::span<const TourStart> starts,
                           std::span<const Visit> visits)
    : roomy_(*surroundings.scene),
      postures_(starts.size()),
      resting_(starts.size()),
      choices_(visits.size()),
      neighbours_(starts.size()),
      seconds_(starts.size()),
      meetings_(starts.size() * starts.size()) {
  roomy_.pad = kRoom;
  std::vector<Bounds> extents(starts.size());
  for (int tour = 0; tour < std::ssize(starts); ++tour) {
    const TourStart& start = starts[tour];
    FreeSpace space(surroundings, start.arm, {}, 0);
    std::vector<Posture>& postures = postures_[tour];
    postures.push_back({-1, 0, 0, start.config});
    for (int visit = 0; visit < std::ssize(visits); ++visit) {
      if ((visits[visit].arms & bit(start.arm)) == 0) continue;
      for (int pose = 0; pose < std::ssize(visits[visit].X_world_tool); ++pose) {
        const Pose& X_world_tool = visits[visit].X_world_tool[pose];
        const auto config = free_posture(space, X_world_tool, start.config);
        if (!config) continue;
        // Where there is no choice of poses, spare joints give some.
        const int swivels = visits[visit].X_world_tool.size() == 1 ? kSwivels : 0;
        for (const Config& each : swivelled(space, X_world_tool, *config, swivels)) {
          choices_[visit].push_back({tour, static_cast<int>(postures.size())});
          postures.push_back({visit, pose, visits[visit].dwell, each});
        }
      }
    }
    seconds_[tour].resize(postures.size() * postures.size());
    for (const Posture& posture : postures) {
      Sweep& sweep = resting_[tour].emplace_back(space.arm());
      sweep.rest_at(posture.config);
      if (posture.visit < 0) extents[tour] = sweep.bounds();
      extents[tour].include(sweep.bounds());
    }
    for (int other = 0; other < tour; ++other) {
      if (!extents[tour].within(roomy_.scene->arm_margin + kRoom, extents[other])) continue;
      neighbours_[tour].push_back(other);
      neighbours_[other].push_back(tour);
      meetings_[other * starts.size() + tour].resize(postures_[other].size() * postures.size());
    }
  }
}

TourPostures::Meeting TourPostures::test(Choice first, Choice second) const {
  const auto standing = [&](Choice choice) {
    const Sweep& sweep = resting_[choice.tour][choice.posture];
    return SweptArm{{&sweep, sweep.all(), Stretch::kNever}, -1, {}};
  };
  return roomy_.arm_blocker(standing(first), 0, standing(second)) ? Meeting::kMeet : Meeting::kApart;
}

float TourPostures::estimate(int tour, int from, int to) const {
  const ArmModel& arm = resting_[tour].front().arm();
  return static_cast<float>(kStartAndStop + move_seconds(arm, at({tour, from}).config, at({tour, to}).config));
}

}  // namespace duomind
