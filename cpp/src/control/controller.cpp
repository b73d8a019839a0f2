#include "duomind/control/controller.hpp"

#include <utility>

#include "control/slide.hpp"
#include "control/stream_driver.hpp"

namespace duomind {
namespace {

/// A pose target further off than this [m], with the arm all but still, is out of reach.
constexpr double kReached = 1e-3, kCreep = 1e-4;

/// An arm that has stood blocked for this long is stuck.
constexpr Tick kStuckTicks = 500;

bool at_start(const ArmState& arm, const Ticket& ticket, Tick now) {
  const Config& start = ticket.move.points.front();
  return (arm.committed->point(now + 1) == start).all() && (arm.committed->end() == start).all();
}

bool creeps(const ArmState& arm, Tick now) {
  return (arm.committed->end() - arm.committed->point(now)).abs().maxCoeff() < kCreep;
}

/// A chunk plays on while its arm is against a surface, since its later actions may lead along that.
bool holds_up_chunk(const ArmState& arm, Tick now) {
  const std::optional<Blocker>& blocker = arm.status.blocker;
  return blocker && !(blocker->is_surface() && slides_with_chunk(arm, arm.committed->point(now + 1)));
}

/// The step in the same direction in which no joint exceeds its bound.
Config slowed(const Config& step, const Config& bounds) {
  return step * (step.abs() > bounds).select(bounds / step.abs(), 1).minCoeff();
}

}  // namespace

TickResult Controller::tick(Stamp stamp, std::span<const Measured> measured) noexcept {
  if (!started_) return TickResult::kNotStarted;
  const bool complete = measured.size() == arms_.size();
  if (complete) {
    take_in(measured);
  } else {
    for (Measured& unknown : measured_) unknown = {Config::Constant(std::nan("")), std::nullopt};
    raise_everywhere({Fault::Kind::kInvalidState, -1, stamp, 0});
  }
  decide(stamp, measured_);
  return complete ? TickResult::kOk : TickResult::kWrongSize;
}

void Controller::decide(Stamp stamp, std::span<const Measured> measured) {
  const Tick elapsed = advance_clock(stamp, measured);
  if ((requests_.fetch_and(~kStop) & kStop) != 0) raise_everywhere({Fault::Kind::kStopped, -1, stamp, 0});
  if (elapsed == 0) return;
  speed_ = paused_ ? 0 : wanted_speed_.load();

  for (ArmState& arm : arms_) {
    arm.monitor.advance(*arm.committed, now_, elapsed);
    arm.monitor.record(stamp, measured[arm.index].config);
  }
  for (ArmState& arm : arms_) check_state(arm, stamp, measured[arm.index]);
  if ((requests_.load() & kRecover) != 0) try_recovery(stamp, measured);
  for (ArmState& arm : arms_) {
    stop_at_force(arm, measured[arm.index].config);
    settle_tickets(arm);
    guard_.publish(arm, now_);
    const double speed = arm.stroke.open() ? 0 : speed_;
    arm.stream.update(now_, arm.committed->point(now_ + 1), holds_up_chunk(arm, now_), speed);
  }
  // An arm that was adopted, or took a load, inside a zone that another held gets it as soon as it is free.
  for (const ArmState& arm : arms_) guard_.occupy(arm, now_);
  for (ArmState& arm : arms_) pause_for_load(arm);
  if (speed_ > 0) right_of_way_.update(now_);
  for (ArmState& arm : arms_) drive(arm, measured[arm.index]);
  for (ArmState& arm : arms_) bound_force(arm);
  for (ArmState& arm : arms_) report(arm);
}

void Controller::settle_tickets(ArmState& arm) {
  Ticket* ticket = tickets_.first_open(arm.index);
  if (ticket == nullptr || !arm.on_path) return;
  ticket->progress = arm.progress.at(now_);
  const Move& move = ticket->move;
  ticket->gripping = arm.progress.at(now_ + 1) >= move.grip_changes_at;
  if (ticket->gripping) arm.squeezing = move.squeezes;
  if (arm.progress.at(now_ + 1) >= ticket->end()) finish(arm, *ticket);
}

void Controller::finish(ArmState& arm, Ticket& ticket) {
  const Move& move = ticket.move;
  ticket.state = Ticket::State::kDone;
  ticket.progress = ticket.end();
  arm.on_path = false;

  const bool ends_envelope = move.load.object < 0 && move.grip_changes_at != Move::kNever;
  if (move.load_after.object != move.load.object || ends_envelope) set_load(arm, move.load_after);
}

void Controller::drive(ArmState& arm, const Measured& measured) {
  if (arm.fault) {
    arm.obstruction.reset();
    arm.stream.drop();
  } else if (speed_ == 0 || arm.stroke.open() || now_ < arm.stands_until) {
    // With nothing proposed, it runs out the brake that it is committed to.
    arm.obstruction.reset();
    arm.status.in_turn = false;
  } else if (Ticket* ticket = tickets_.first_open(arm.index)) {
    follow(arm, *ticket);
  } else {
    steer(arm, measured);
  }
}

void Controller::follow(ArmState& arm, Ticket& ticket) {
  Ticket& partner = ticket.partner != nullptr ? *ticket.partner : ticket;
  const std::array both{PathFollower{&arm, &ticket}, PathFollower{&arms_[partner.move.arm], &partner}};
  const auto followers = std::span(both).first(&partner == &ticket ? 1 : 2);
  if (!arm.on_path) {
    arm.status.in_turn = tickets_.first_open(partner.move.arm) != &partner;
    arm.obstruction.reset();
    if (arm.status.in_turn) arm.obstruction = {Blocker::Kind::kArm, partner.move.arm, kHand};
    const auto ready = [&](const PathFollower& follower) {
      return at_start(*follower.arm, *follower.ticket, now_) && !follower.arm->stroke.open() &&
             now_ >= follower.arm->stands_until;
    };
    claim_wanted_stroke(arm);
    if (arm.status.in_turn || !std::ranges::all_of(followers, ready)) return;
  }
  if (partner.move.arm < arm.index) return;  // The pair moves when the first of them does.
  for (const PathFollower& follower : followers) {
    if (std::exchange(follower.arm->on_path, true)) continue;
    follower.arm->progress.values.assign(1, 0);
    follower.arm->force_at_start = follower.arm->force;
  }
  if (const auto line = finger_line(arm, ticket)) path_driver_.drive(followers, guard_, now_, *line, speed_);
}

void Controller::steer(ArmState& arm, const Measured& measured) {
  const Config position = arm.committed->point(now_ + 1);

  arm.status.in_turn = false;
  const std::optional<Blocker> in_the_fingers_way = claim_wanted_stroke(arm);
  // An arm that is braking on a path, or has been dropped, finishes that first.
  if (arm.stroke.open() || (!arm.stream.has_target() && !arm.stream.width())) {
    arm.obstruction.reset();
    return;
  }
  const Config* heading = right_of_way_.heading(arm.index);
  if (heading != nullptr) arm.surface.reset();
  Config wanted = heading != nullptr ? arm.limits.straight(position, *heading - position, arm.brake_share)
                                     : step_or_slide(arm, position, guard_.surroundings());
  wanted = limit_press(arm, wanted);
  wanted[kWidth] = 0;
  if (speed_ < 1) wanted = slowed(wanted, speed_ * arm.limits.largest(position, wanted));
  wanted[kWidth] = finger_step(arm, measured);
  drive_stream(arm, wanted, guard_, tickets_, now_);
  if (!arm.obstruction) arm.obstruction = in_the_fingers_way;
  if (!arm.obstruction && creeps(arm, now_)) arm.obstruction = arm.surface;
}

void Controller::report(ArmState& arm) const {
  Status& status = arm.status;
  const Config& position = arm.committed->point(now_ + 1);
  const bool creeping = creeps(arm, now_);
  const std::optional<int> favoured = right_of_way_.yields_to(arm.index);
  const std::optional<int> other = favoured ? favoured : right_of_way_.waits_for(arm.index);
  status.blocker = other ? Blocker{Blocker::Kind::kArm, *other, kHand} : arm.obstruction;
  if (!status.blocker && arm.stream.has_target()) status.blocker = arm.surface;
  status.blocked_ticks = arm.obstruction && creeping && !status.in_turn ? status.blocked_ticks + 1 : 0;
  status.residual = creeping && speed_ > 0 && !arm.stroke.open() ? arm.stream.residual(position) : 0;
  if (arm.fault) {
    status = {.state = Status::State::kFault, .blocker = {}};
  } else if (favoured) {
    status.state = Status::State::kYielding;
  } else if (status.blocker) {
    const bool hopeless =
        status.blocked_ticks > kStuckTicks || (creeping && !other && right_of_way_.gave_up(arm.index));
    status.state = hopeless ? Status::State::kStuck : Status::State::kWaiting;
  } else if (status.residual > kReached) {
    status.state = Status::State::kStuck;
  } else {
    const bool busy =
        arm.committed->moving(now_) || arm.stroke.open() || (speed_ > 0 && tickets_.first_open(arm.index) != nullptr);
    status.state = busy ? Status::State::kMoving : Status::State::kIdle;
  }
}

}  // namespace duomind
