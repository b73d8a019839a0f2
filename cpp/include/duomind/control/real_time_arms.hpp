#pragma once

#include "duomind/control/controller.hpp"

namespace duomind {

/// What a robot reports at one tick.
struct Reading {
  Measured measured;
  Config velocity;
  bool faulted = false;  ///< It cannot follow its trajectory, as after a reflex. That stops the cell.
};

/// A cell's arms, as a `TickThread` reads and commands them. No member may allocate, wait or call Python.
/// Whoever owns the arms goes on using them from other threads meanwhile, for example to recover one.
class RealTimeArms {
 public:
  RealTimeArms() = default;
  RealTimeArms(const RealTimeArms&) = delete;
  RealTimeArms& operator=(const RealTimeArms&) = delete;
  virtual ~RealTimeArms() = default;

  /// The clock that trajectories are sampled on. It runs at the rate of the monotonic clock, and may step.
  [[nodiscard]] virtual Stamp now() const noexcept = 0;
  /// The arm's newest state, carried to `stamp`, which has just passed. Arms are in the scene's order.
  [[nodiscard]] virtual Reading read(int arm, Stamp stamp) noexcept = 0;
  /// The arm plays this through to rest, unless another comes. It has at most `CommittedTrajectory::kCapacity` points.
  virtual void follow(int arm, const Trajectory& trajectory) noexcept = 0;
};

}  // namespace duomind
