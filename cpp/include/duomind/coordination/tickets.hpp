// One order for all planned motion. It governs both path crossings and zones, so waits can never form a cycle.
#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "duomind/motion/effort.hpp"
#include "duomind/motion/move.hpp"

namespace duomind {

/// A planned move's place in the order, and how far it has come. Any thread may read `state` and `progress`, and once
/// it has been cancelled, `met`.
struct Ticket {
  enum class State : std::uint8_t { kOpen, kDone, kCancelled };

  /// The move may not go past point `line` until the earlier one has reached point `passed`.
  struct Gate {
    int line, passed;
  };
  struct Wait {
    const Ticket* earlier;
    std::vector<Gate> gates;  ///< Rising in both numbers.
  };
  struct Hold {
    double line;
    const Ticket* earlier;  ///< Null if the way is clear to the end.
  };

  /// Where the tool was measured to be, and the force on it.
  struct Contact {
    Pose X_world_tool;
    Eigen::Vector3d force;
  };

  Ticket(Move planned, const ArmModel& arm);

  [[nodiscard]] bool open() const { return state == State::kOpen; }
  [[nodiscard]] double end() const { return static_cast<double>(move.points.size() - 1); }
  /// What the move has yet to sweep.
  [[nodiscard]] SweptArm remaining() const;
  /// What it has yet to sweep of its reserved steps, if anything. This includes the robot's own stops, since the guard
  /// would slow the arm for them.
  [[nodiscard]] std::optional<SweptArm> reserved() const;
  /// Whether the other arm would hold it up anywhere ahead.
  [[nodiscard]] bool blocked_by(const Surroundings& surroundings, int other, const SweptArm& theirs) const;
  /// The zones that it has yet to leave.
  [[nodiscard]] ZoneMask zones_ahead() const;
  /// How far it may go for now.
  [[nodiscard]] Hold hold() const;

  Move move;
  Sweep sweep;                     ///< Sample k + 1 is the move's point k.
  std::vector<Effort> torque;      ///< At each point.
  std::vector<Touch> touches;      ///< At either end.
  std::vector<StepRange> in_zone;  ///< For each zone, from its first step inside to its last; empty if there is none.
  std::vector<Wait> waits;
  Ticket* partner = nullptr;  ///< Another arm's move that keeps in step with this one.
  std::atomic<State> state = State::kOpen;
  bool gripping = false;             ///< The fingers have begun to close or open, and it is too late to cancel.
  std::atomic<double> progress = 0;  ///< In points.
  std::optional<Contact> met;        ///< Set if it was cancelled because the arm met something.
  std::size_t finger_stops_passed = 0;
};

/// The tickets, oldest first. Only `issue` allocates or frees.
class TicketQueue {
 public:
  /// Gives the moves the next place in the order: one move, or two of equal length that keep in step.
  /// `padded` gives the clearance that they keep from earlier ones.
  std::vector<std::shared_ptr<Ticket>> issue(std::vector<Move> moves, const Surroundings& padded);

  /// Cancels the ticket, its partner, and their arms' later ones, which would start from the wrong place.
  void cancel(Ticket& ticket);

  [[nodiscard]] Ticket* first_open(int arm) const;
  [[nodiscard]] Ticket* last_open(int arm) const;
  [[nodiscard]] const std::vector<std::shared_ptr<Ticket>>& all() const { return tickets_; }

 private:
  std::vector<std::shared_ptr<Ticket>> tickets_;
};

}  // namespace duomind
