#include "duomind/control/guard.hpp"

namespace duomind {

std::optional<Blocker> Guard::objection(int arm, const SweptArm& mover, ZoneMask reserved) const {
  const ZoneMask barred = locks_.held_by_others(arm) | (reserved & ~locks_.held(arm));
  if (const auto found = surroundings_.zone_blocker(mover.claim, barred)) return found;
  return surroundings_.blocker(arm, mover);
}

void Guard::commit(ArmState& arm, Tick now) {
  std::swap(arm.committed, arm.proposal);
  publish(arm, now);
  occupy(arm, now);
}

void Guard::publish(const ArmState& arm, Tick now) {
  SweptArm& seen = surroundings_.arms[arm.index];
  const bool load_changed = seen.load != arm.load.object;
  seen = {arm.committed->from(arm.tail, now), arm.load.object, arm.touches};
  if (load_changed) surroundings_.update_held();
  if (const ZoneMask held = locks_.held(arm.index); held != 0) {
    locks_.keep_only(arm.index, surroundings_.zones_entered(seen.claim, held));
  }
}

void Guard::occupy(const ArmState& arm, Tick now) {
  const ZoneMask free = ~(locks_.held(arm.index) | locks_.held_by_others(arm.index));
  locks_.acquire(arm.index, surroundings_.zones_entered(arm.committed->from(now, now), free));
}

void Guard::add_obstacle(const Scene& scene) {
  surroundings_.obstacles.push_back(scene.obstacles.back().shape);
  surroundings_.held.push_back(0);
  surroundings_.scene = &scene;
}

void Guard::remove_obstacle(const Scene& scene, int obstacle) {
  surroundings_.obstacles.erase(surroundings_.obstacles.begin() + obstacle);
  surroundings_.held.erase(surroundings_.held.begin() + obstacle);
  for (SweptArm& arm : surroundings_.arms) arm.load -= arm.load > obstacle ? 1 : 0;
  surroundings_.scene = &scene;
}

}  // namespace duomind
