#include "duomind/geometry/scene.hpp"

#include "duomind/common/errors.hpp"

namespace duomind {
namespace {

bool is_size(double value) { return value >= 0 && std::isfinite(value); }

}  // namespace

void Scene::check() const {
  if (arms.empty() || arms.size() > kMaxArms || zones.size() > kMaxZones) {
    throw InputError("a cell has 1 to " + std::to_string(kMaxArms) + " arms and at most " + std::to_string(kMaxZones) +
                     " zones, not " + std::to_string(arms.size()) + " and " + std::to_string(zones.size()));
  }
  if (!is_size(arm_margin) || !is_size(obstacle_margin)) throw InputError("margins must be finite, and zero or more");
  for (const ArmModel& arm : arms) {
    const Tracking& tracking = arm.tracking();
    const std::array bounds{tracking.at_rest, tracking.per_speed, tracking.stop_reaction, tracking.stop_braking,
                            tracking.stop_extrapolation};
    if (!std::ranges::all_of(bounds, is_size)) {
      throw InputError(arm.name() + " needs tracking bounds that are finite, and zero or more");
    }
    if (tracking.declares_stop() != arms.front().tracking().declares_stop()) {
      throw InputError("either all arms declare their own stop or none does, but " + arm.name() + " and " +
                       arms.front().name() + " differ");
    }
  }
  for (const Obstacle& obstacle : obstacles) {
    for (const Solid& piece : obstacle.shape.pieces()) piece.check(obstacle.name);
  }
  for (const Zone& zone : zones) zone.solid.check(zone.name);
}

}  // namespace duomind
