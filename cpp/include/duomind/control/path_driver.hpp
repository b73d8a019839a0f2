#pragma once

#include "duomind/control/guard.hpp"

namespace duomind {

/// An arm and the ticket that it follows.
struct PathFollower {
  ArmState* arm;
  Ticket* ticket;
};

/// Moves arms along their planned paths, as fast as earlier tickets and the guard allow.
class PathDriver {
 public:
  PathDriver() { ahead_.reserve(CommittedTrajectory::kCapacity); }

  /// One tick for one follower, or for two that start, slow and stop together.
  /// They go no further than the point `line`, and brake while their rate is above `top_rate`.
  void drive(std::span<const PathFollower> followers, Guard& guard, Tick now, double line, double top_rate);

 private:
  bool brake_after(std::span<const PathFollower> followers, Tick now, double rate);
  double fastest_within(std::span<const PathFollower> followers, Tick now, double fastest, double slowest, double line);
  std::optional<Blocker> propose(std::span<const PathFollower> followers, Guard& guard, Tick now);

  std::vector<double> ahead_;  ///< The progress of each proposed point.
};

}  // namespace duomind
