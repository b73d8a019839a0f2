#pragma once

#include <memory>
#include <optional>

#include "duomind/control/committed_trajectory.hpp"
#include "duomind/control/stream.hpp"
#include "duomind/control/tracking_monitor.hpp"
#include "duomind/coordination/tickets.hpp"

namespace duomind {

/// Why an arm has stopped until `recover()`.
struct Fault {
  enum class Kind : std::uint8_t { kStopped, kInvalidState, kStaleState, kTracking, kClockJump, kFingers };
  Kind kind;
  int arm;  ///< Whose state caused it, or -1.
  Stamp stamp;
  double amount;  ///< The tracking error or the fingers' [m], or the state's age or the clock's jump [s].
};

struct Status {
  enum class State : std::uint8_t { kIdle, kMoving, kWaiting, kYielding, kStuck, kFault };
  State state = State::kIdle;
  std::optional<Blocker> blocker;  ///< What slows or stops it, or whom it yields to.
  bool in_turn = false;            ///< It waits for an earlier ticket, which will pass.
  Tick blocked_ticks = 0;          ///< How long it has stood blocked.
  double residual = 0;
};

/// How far along its path each of a trajectory's points lies.
struct PathProgress {
  Tick first = 0;
  std::vector<double> values{0};

  [[nodiscard]] double at(Tick tick) const { return values[std::clamp<Tick>(tick - first, 0, std::ssize(values) - 1)]; }
};

/// All that the controller knows of one arm.
struct ArmState {
  ArmState(const ArmModel& model, int index)
      : index(index),
        limits(model),
        committed(std::make_unique<CommittedTrajectory>(model)),
        proposal(std::make_unique<CommittedTrajectory>(model)),
        stream(limits) {
    progress.values.reserve(CommittedTrajectory::kCapacity);
  }

  int index;
  StepLimits limits;
  std::unique_ptr<CommittedTrajectory> committed;
  std::unique_ptr<CommittedTrajectory>
      proposal;                   ///< Scratch space, which trades places with `committed` when it is accepted.
  Tick tail = 0;                  ///< The arm may still be anywhere on its trajectory from this tick on.
  Tick lag = 0, lag_seen_at = 0;  ///< The most that it has lately been behind.

  bool wraps = false;  ///< Its continuous joints have been reported whole turns from their command.

  Stream stream;
  double brake_share = 1;  ///< How much of the acceleration limit its motors can give to stop its streamed motion.
  bool on_path = false;    ///< It has begun its first open ticket.
  PathProgress progress;

  Load load;
  int load_changes = 0;
  std::vector<Touch> touches;
  bool squeezing = false;
  double stalled_width = 0;  ///< Where streamed fingers have stood behind their command,
  Tick stalled_since = 0;    ///< and since when.

  TrackingMonitor monitor;
  std::optional<Blocker> obstruction;  ///< What held up its last proposal.
  Status status;
  std::optional<Fault> fault;
  TrackingMonitor monitor_at_fault;  ///< The monitor as it was at the fault.
};

}  // namespace duomind
