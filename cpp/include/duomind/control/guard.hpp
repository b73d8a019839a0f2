#pragma once

#include "duomind/control/arm_state.hpp"
#include "duomind/coordination/zone_locks.hpp"

namespace duomind {

/// How often a refused step is tried again, each time with a third of its gain. A robot's own stop grows fast with its
/// speed, so only a very gentle step fits a narrow gap.
inline int gentler_steps(const ArmState& arm) { return arm.limits.arm().tracking().declares_stop() ? 4 : 1; }

/// The spatial mutex: each arm's claim, the zone locks, and the one rule by which a claim may change.
class Guard {
 public:
  /// For one proposal. It bounds the time of a tick, however many voxels lie about an arm.
  static constexpr int kMaxCloudProofs = 1000;

  explicit Guard(const Scene& scene) : surroundings_(scene) {
    scene.check();
    surroundings_.max_cloud_proofs = kMaxCloudProofs;
  }

  /// What stops the arm from making that motion. `reserved` are zones that it may not take.
  [[nodiscard]] std::optional<Blocker> objection(int arm, const SweptArm& mover, ZoneMask reserved = 0) const;
  /// Makes a proposal that met no objection the arm's committed trajectory.
  void commit(ArmState& arm, Tick now);
  /// Publishes the arm's claim after a change of trajectory, tail, load or declared contact, and frees zones it has
  /// left.
  void publish(const ArmState& arm, Tick now);
  /// Takes each free zone that the arm is in.
  void occupy(const ArmState& arm, Tick now);

  void move_obstacle(int obstacle, const Pose& pose) { surroundings_.obstacles[obstacle].move_to(pose); }
  /// `scene` takes the place of the last, and has one more obstacle at its end.
  void add_obstacle(const Scene& scene);
  /// `scene` takes the place of the last, less that obstacle. Every arm must then be published again.
  void remove_obstacle(const Scene& scene, int obstacle);
  void swap_clouds(PointClouds& clouds) { surroundings_.clouds.swap(clouds); }
  [[nodiscard]] const Surroundings& surroundings() const { return surroundings_; }
  [[nodiscard]] const ZoneLocks& locks() const { return locks_; }

 private:
  Surroundings surroundings_;
  ZoneLocks locks_;
};

/// The arm's proposal from now on, as others would see it.
inline SweptArm proposed(const ArmState& arm, Tick now) {
  return {arm.proposal->from(now, now), arm.load.object, arm.touches};
}

/// The arm where its trajectory ends.
inline SweptArm resting(const ArmState& arm) { return {arm.committed->at_rest(), arm.load.object, arm.touches}; }

}  // namespace duomind
