// How a planned move waits for fingers that cannot follow a trajectory.
#include "duomind/control/controller.hpp"

namespace duomind {
namespace {

/// The fingers have arrived when they are this near their command [m], and get this long to do so.
constexpr double kArrived = 0.003;
constexpr Tick kPatience = 250;
/// A grasp waits this much longer, so that fingers which close on nothing are seen to.
constexpr Tick kGraspTicks = 10;
/// More than a full stroke takes, and little enough to leave a trajectory room for its brake.
constexpr Tick kLongestStroke = 56;

}  // namespace

std::optional<double> Controller::finger_line(ArmState& arm, Ticket& ticket, const Measured& measured) {
  const Move& move = ticket.move;
  if (ticket.finger_stops_passed == move.finger_stops.size()) return std::numeric_limits<double>::infinity();
  const int stop = move.finger_stops[ticket.finger_stops_passed];
  // The fingers' command is complete two points before the stop.
  if (arm.progress.at(now_) < stop - 2) return stop;
  const double excess = measured.config[kWidth] - move.points[stop][kWidth];
  const bool grasping = move.squeezes && stop >= move.grip_changes_at;
  const bool away = (grasping ? excess : std::abs(excess)) > kArrived;
  ++ticket.ticks_at_stop;
  ticket.ticks_arrived = away ? 0 : ticket.ticks_arrived + 1;
  if (ticket.ticks_arrived > (grasping ? kGraspTicks : 0)) {
    ++ticket.finger_stops_passed;
    ticket.ticks_at_stop = ticket.ticks_arrived = 0;
  } else if (ticket.ticks_at_stop > kPatience) {
    raise(arm, {Fault::Kind::kFingers, arm.index, stamp_, std::abs(excess)});
  }
  return std::nullopt;
}

bool Controller::fingers_trail(const ArmState& arm, const Measured& measured) const {
  const Ticket* ticket = arm.on_path ? tickets_.first_open(arm.index) : nullptr;
  if (ticket == nullptr || ticket->finger_stops_passed == ticket->move.finger_stops.size()) return false;
  if (ticket->ticks_at_stop > 0) return true;
  const Config ahead = arm.committed->end() - arm.committed->point(now_ - 1);
  const bool strokes = (ahead.head<kMaxArmJoints>() == 0).all() && ahead[kWidth] != 0;
  return strokes && now_ - arm.tail < kLongestStroke && !std::isnan(measured.config[kWidth]);
}

}  // namespace duomind
