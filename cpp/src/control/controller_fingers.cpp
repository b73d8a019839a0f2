// What the fingers are told: a step a tick or, if they are stepwise, one command a stroke.
#include "control/stream_driver.hpp"
#include "duomind/control/controller.hpp"

namespace duomind {
namespace {

/// Widths this near each other are the same [m].
constexpr double kSame = 1e-3;
/// Fingers that are this far [m] behind a closing command have met something.
constexpr double kGripLag = 0.008;

/// Stepwise fingers have arrived when they are this near their command [m], and get this long to do so.
constexpr double kFingersArrived = 0.003;
constexpr Tick kStrokeTicks = 250;
/// They may take this long to start. Only then can it be told that they had no way to go.
constexpr Tick kLongestDeadTime = 100;
/// Once started, a grasp has ended when they have stood for this long, which is two of a Franka Hand's reports.
constexpr Tick kGraspTicks = 10;
/// A streamed width is acted on once it has stayed within this [m] for this long.
constexpr double kSteady = 0.002;
constexpr Tick kSteadyTicks = 5;
/// Under these shares of the widest opening, a streamed width means to grip. A policy's is less exact,
constexpr double kShut = 0.05, kShutInChunk = 0.25;
/// and it is not worth a stroke unless it changes by this much, or lies this far inside an object [m].
constexpr double kChunkNoise = 0.004;

/// Proposes the committed brake, and then the fingers' way to `width`. Returns the last tick of the brake.
std::optional<Tick> propose_stroke(ArmState& arm, double width, Tick now) {
  CommittedTrajectory& proposal = *arm.proposal;
  proposal.branch_from(*arm.committed, arm.tail, now);
  Tick tick = now + 2;
  for (; tick <= arm.committed->rest_tick(); ++tick) proposal.push(arm.committed->point(tick));
  Config end = arm.committed->end();
  end[kWidth] = width;
  if (!proposal.push(end)) return std::nullopt;
  proposal.trace();
  return tick - 2;
}

/// Whether that stroke takes the fingers within `margin` of something that the guard would let them touch.
bool meets_something(const ArmState& arm, const Surroundings& surroundings, Tick from, float margin) {
  return std::ranges::any_of(arm.touches, [&](const Touch& touch) {
    const Shape& shape = surroundings.obstacles[touch.obstacle];
    return body_near_shape(arm.proposal->from(from, from), touch.bodies & kFingerBodies, shape, margin).has_value();
  });
}

void open_stroke(Stroke& stroke, Stroke::Command command, Tick send_at, bool streamed) {
  stroke.stage = Stroke::Stage::kClaimed;
  stroke.claimed = command;
  stroke.sent_at = send_at;
  stroke.streamed = streamed;
}

/// What a stream's width asks of stepwise fingers, if anything. It uses the arm's proposal as scratch space.
std::optional<Stroke::Command> streamed_command(ArmState& arm, double wanted, const Surroundings& surroundings,
                                                Tick now) {
  Stroke& stroke = arm.stroke;
  const double present = arm.committed->end()[kWidth];
  const double widest = arm.limits.upper()[kWidth];
  const bool in_chunk = arm.stream.width_from_chunk();
  const double noise = in_chunk ? kChunkNoise : kSame;
  if (std::abs(wanted - stroke.wanted_width) > kSteady) {
    stroke.wanted_width = wanted;
    stroke.wanted_since = now;
  }
  const auto meets = [&](double width, float margin) {
    const std::optional<Tick> from = propose_stroke(arm, width, now);
    return !from || meets_something(arm, surroundings, *from, margin);
  };
  constexpr Stroke::Command kGrasp{0, true};
  if (wanted <= widest * (in_chunk ? kShutInChunk : kShut)) return arm.squeezing ? std::nullopt : std::optional(kGrasp);
  if (in_chunk && !arm.squeezing && stroke.answered_width && wanted <= present) {
    stroke.answered_width = std::max(*stroke.answered_width, wanted);  // It has not caught up with a wide release.
  }
  if (stroke.answered_width && std::abs(wanted - *stroke.answered_width) < noise) return std::nullopt;
  if (arm.squeezing) {
    if (wanted < present + kSame) return std::nullopt;
    // A chunk's opening has only begun, and a second stroke would stop the arm again.
    const bool wide = in_chunk && !meets(widest, 0) && !surroundings.blocker(arm.index, proposed(arm, now));
    return Stroke::Command{wide ? widest : wanted, false};
  }
  if (std::abs(wanted - present) < noise || now - stroke.wanted_since < kSteadyTicks) return std::nullopt;
  if (wanted > present) return Stroke::Command{wanted, false};
  // Fingers that are sent to a width never give up on it, so they are sent only to one that is known to be free.
  const auto margin = static_cast<float>(in_chunk ? -arm.limits.arm().tracking().at_rest - kChunkNoise : 0);
  if (!arm.load.body.empty() || meets(wanted, margin)) return kGrasp;
  // A policy may see what the cell does not know of.
  return in_chunk ? std::nullopt : std::optional(Stroke::Command{wanted, false});
}

}  // namespace

double Controller::finger_step(ArmState& arm, const Measured& measured) const {
  const std::optional<double> width = arm.stream.width();
  if (!width) return 0;
  const double commanded = arm.committed->point(now_ + 1)[kWidth];
  const double fingers = std::clamp(measured.config[kWidth], 0.0, arm.limits.upper()[kWidth]);
  if (!arm.stepwise_fingers()) {
    const bool closing = *width < std::max(fingers, commanded) - kSame;
    arm.squeezing = closing && (arm.squeezing || fingers - commanded > kGripLag) && !std::isnan(fingers);
    if (!arm.squeezing) return *width - commanded;
  }
  // The claim follows fingers that have met something, not the command that they cannot reach.
  return arm.squeezing && std::abs(fingers - commanded) >= kSame / 2 ? fingers - commanded : 0;
}

std::optional<Blocker> Controller::claim_wanted_stroke(ArmState& arm) {
  if (!arm.stepwise_fingers()) return std::nullopt;
  Stroke& stroke = arm.stroke;
  const std::optional<double> wanted = arm.stream.width();
  if (!wanted) {
    stroke.answered_width.reset();
    // A load was declared, or has gone. The claim has the fingers round it.
    if (arm.squeezing != stroke.sent.squeezing) {
      open_stroke(stroke, {arm.committed->end()[kWidth], arm.squeezing}, arm.committed->rest_tick(), true);
    }
    return std::nullopt;
  }
  arm.squeezing = stroke.sent.squeezing;
  const std::optional<Stroke::Command> command = streamed_command(arm, *wanted, guard_.surroundings(), now_);
  const std::optional<Tick> from = command ? propose_stroke(arm, command->width, now_) : std::nullopt;
  if (!command || !from) return std::nullopt;
  if (const auto found = ticket_objection(arm, guard_, tickets_, now_)) return found;
  guard_.commit(arm, now_);
  open_stroke(stroke, *command, *from + 1, true);
  stroke.answered_width = wanted;
  return std::nullopt;
}

std::optional<double> Controller::finger_line(ArmState& arm, Ticket& ticket) {
  const Move& move = ticket.move;
  if (ticket.finger_stops_passed == move.finger_stops.size()) return std::numeric_limits<double>::infinity();
  const int stop = move.finger_stops[ticket.finger_stops_passed];
  // The two points before the stop are the same as it.
  if (arm.progress.at(now_) < stop - 2 || arm.progress.at(now_ + 1) < stop - 1) return stop;

  const Ticket::Hold hold = ticket.hold();
  arm.status.in_turn = hold.line < stop + 1;
  if (arm.status.in_turn) {
    arm.obstruction = {Blocker::Kind::kArm, hold.earlier->move.arm, kHand};
    return std::nullopt;
  }
  const double width = move.points[stop + 1][kWidth];
  if (!propose_stroke(arm, width, now_)) return std::nullopt;
  arm.obstruction = guard_.objection(arm.index, proposed(arm, now_));
  if (arm.obstruction) return std::nullopt;
  guard_.commit(arm, now_);
  const bool keeps_grip = arm.squeezing && width == move.points[stop][kWidth];
  open_stroke(arm.stroke, {width, stop >= move.grip_changes_at ? move.squeezes : keeps_grip}, now_, false);
  return std::nullopt;
}

bool Controller::awaits_fingers(const ArmState& arm) const {
  return arm.stroke.stage == Stroke::Stage::kSent && now_ - arm.stroke.sent_at <= kStrokeTicks;
}

void Controller::watch_stroke(ArmState& arm, const Measured& measured) {
  Stroke& stroke = arm.stroke;
  const double fingers = measured.config[kWidth];
  if (paused_) {  // Nobody commands or reads the fingers meanwhile, so their time stands still.
    ++stroke.sent_at;
    ++stroke.moved_at;
    return;
  }
  if (!stroke.open() || (stroke.stage == Stroke::Stage::kClaimed && (arm.fault || now_ < stroke.sent_at))) return;
  if (stroke.stage == Stroke::Stage::kClaimed) {
    const bool is_so = stroke.claimed.squeezing == stroke.sent.squeezing &&
                       (stroke.sent.squeezing || std::abs(fingers - stroke.claimed.width) < kSame);
    stroke.stage = Stroke::Stage::kSent;
    stroke.sent = stroke.claimed;
    arm.squeezing = stroke.sent.squeezing;
    stroke.sent_at = stroke.moved_at = is_so ? now_ - kLongestDeadTime : now_;
    stroke.last_width = fingers;
  }
  if (std::abs(fingers - stroke.last_width) > kSame / 2) {
    stroke.last_width = fingers;
    stroke.moved_at = now_;
  }
  const bool grasps = stroke.sent.squeezing;
  const bool begun = stroke.moved_at > stroke.sent_at || now_ - stroke.sent_at >= kLongestDeadTime;
  const double excess = fingers - stroke.sent.width;
  const bool away = grasps ? !stroke.streamed && excess > kFingersArrived : std::abs(excess) > kFingersArrived;
  if (!begun || away || (grasps && now_ - stroke.moved_at < kGraspTicks)) {
    if (!awaits_fingers(arm)) raise(arm, {Fault::Kind::kFingers, arm.index, stamp_, std::abs(excess)});
    return;
  }

  stroke.stage = Stroke::Stage::kDone;
  Ticket* ticket = tickets_.first_open(arm.index);
  if (ticket != nullptr && arm.on_path) {
    arm.progress.values.assign(1, ticket->move.finger_stops[ticket->finger_stops_passed++] + 1);
  } else if (grasps && std::abs(excess) > kFingersArrived) {
    // The claim moves to where they have stopped, and moves that were planned meanwhile start from elsewhere.
    halt(arm);
    Config gripping = arm.committed->end();
    gripping[kWidth] = stroke.sent.width = std::clamp(fingers, 0.0, arm.limits.upper()[kWidth]);
    const Config offset = arm.committed->offset();
    arm.committed->rest_at(gripping, now_);
    arm.committed->shift(offset);
    guard_.publish(arm, now_);
  }
}

}  // namespace duomind
