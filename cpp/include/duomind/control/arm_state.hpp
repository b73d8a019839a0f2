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

/// The one command that stepwise fingers are given for a change of width or grip. They start when they will and cannot
/// be stopped, so all of the stroke is claimed before they are told, and the arm stands until they have finished.
struct Stroke {
  enum class Stage : std::uint8_t { kDone, kClaimed, kSent };
  struct Command {
    double width = 0;
    bool squeezing = false;
  };

  Stage stage = Stage::kDone;
  Command claimed, sent;
  bool streamed = false;
  Tick sent_at = 0;       ///< Or when it will be, once the arm has braked.
  double last_width = 0;  ///< Where the fingers were last seen to move to,
  Tick moved_at = 0;      ///< and when. It is `sent_at` until they have begun.

  double wanted_width = 0;               ///< What a stream asks for,
  Tick wanted_since = 0;                 ///< since when,
  std::optional<double> answered_width;  ///< and what it asked for when the last stroke was claimed.

  [[nodiscard]] bool open() const { return stage != Stage::kDone; }
};

/// All that the controller knows of one arm.
struct ArmState {
  static constexpr int kWaySteps = 16;

  ArmState(const ArmModel& model, int index)
      : index(index),
        limits(model),
        committed(std::make_unique<CommittedTrajectory>(model)),
        proposal(std::make_unique<CommittedTrajectory>(model)),
        stream(limits),
        way(model, kWaySteps) {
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
  Sweep way;                       ///< Scratch space, for the straight way to the stream's goal.
  std::optional<Blocker> surface;  ///< The obstacle on that way, while the arm slides along it.
  double brake_share = 1;  ///< How much of the acceleration limit its motors can give to stop its streamed motion.
  bool on_path = false;    ///< It has begun its first open ticket.
  PathProgress progress;

  Load load;
  int load_changes = 0;
  std::vector<Touch> touches;
  bool squeezing = false;
  Stroke stroke;
  double told_mass = 0;   ///< The load that its robot knows of, or is being told of
  Tick stands_until = 0;  ///< while it stands.

  [[nodiscard]] bool stepwise_fingers() const { return limits.arm().tracking().stepwise_fingers; }

  double wanted_force = 0;  ///< The bound that its stream or its last move asked for [N], or zero.
  Compliance compliance;
  Eigen::Vector3d force = Eigen::Vector3d::Zero();           ///< As last measured.
  Eigen::Vector3d force_at_start = Eigen::Vector3d::Zero();  ///< Of its planned move.
  Tick yields_until = -1;  ///< After this tick, the force that it last felt explains no further yield.
  double yield_depth = 0;  ///< How far its tool had yielded by then [m].

  TrackingMonitor monitor;
  std::optional<Blocker> obstruction;  ///< What held up its last proposal.
  Status status;
  std::optional<Fault> fault;
  TrackingMonitor monitor_at_fault;  ///< The monitor as it was at the fault.
};

}  // namespace duomind
