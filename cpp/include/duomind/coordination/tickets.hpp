// One order for all steps of planned motion. It governs both path crossings and zones, so waits can never form a cycle.
#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "duomind/motion/effort.hpp"
#include "duomind/motion/move.hpp"

namespace duomind {

/// A slowed arm cuts its path's corners less than at full speed, so tickets keep this much further apart [m].
inline constexpr float kTicketPad = 0.002F;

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
    bool run_up = false;      ///< It only holds the arm back, so that it reaches its other gates at speed.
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
  std::uint64_t place = 0;    ///< In the order. Moves that were issued at once share it.
  Ticket* partner = nullptr;  ///< Another arm's move that keeps in step with this one.
  std::atomic<State> state = State::kOpen;
  bool gripping = false;             ///< The fingers have begun to close or open, and it is too late to cancel.
  std::atomic<double> progress = 0;  ///< In points.
  std::optional<Contact> met;        ///< Set if it was cancelled because the arm met something.
  std::size_t finger_stops_passed = 0;
};

/// Moves of several arms that were planned on one clock. They share a place in the order, within which their steps go
/// by number and then by arm. So each may go first at one crossing and second at another.
struct MoveGroup {
  /// One of the moves waits for another.
  struct Crossing {
    int later, earlier;
    std::vector<Ticket::Gate> gates;
  };

  /// Finds the crossings, which takes too long to be left until the moves are issued. No two moves may meet on steps
  /// of the same number.
  MoveGroup(std::vector<Move> planned, const Surroundings& padded);

  std::vector<Move> moves;
  std::vector<Crossing> crossings;
};

/// The tickets, oldest first. Only `issue` allocates or frees.
class TicketQueue {
 public:
  /// Gives the moves the next place in the order: one move, or two of equal length that keep in step.
  /// `padded` gives the clearance that they keep from earlier ones.
  std::vector<std::shared_ptr<Ticket>> issue(std::vector<Move> moves, const Surroundings& padded);
  std::vector<std::shared_ptr<Ticket>> issue(MoveGroup group, const Surroundings& padded);

  /// Cancels the ticket, its partner, and their arms' later ones, which would start from the wrong place.
  void cancel(Ticket& ticket);

  [[nodiscard]] Ticket* first_open(int arm) const;
  [[nodiscard]] Ticket* last_open(int arm) const;
  [[nodiscard]] const std::vector<std::shared_ptr<Ticket>>& all() const { return tickets_; }

 private:
  std::vector<std::shared_ptr<Ticket>> append(std::vector<Move> moves, const Surroundings& padded);
  void add_run_ups(Ticket& ticket, const Scene& scene);

  std::uint64_t places_ = 0;
  std::vector<std::shared_ptr<Ticket>> tickets_;
};

}  // namespace duomind
