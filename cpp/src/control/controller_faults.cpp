// How the controller notices that something is wrong, and how it starts again.
#include "duomind/common/errors.hpp"
#include "duomind/control/controller.hpp"

namespace duomind {
namespace {

/// A gap longer than this is a jump of the clock, not a late tick.
constexpr Tick kLongestGap = 50;
/// An arm that was seen to lag is assumed to go on doing so for this long.
constexpr Tick kLagMemory = 100;
/// Further past a position limit than this [rad], a reading cannot be true.
constexpr double kLimitTolerance = 0.1;
constexpr double kWidthTolerance = 0.01;  // m
/// Wound up further than this [rad], a continuous joint's smallest steps are lost in rounding.
constexpr double kMostWound = 1e6;

/// With zeros between the joints and the width, whatever the caller left there.
Config without_padding(const ArmState& arm, Config config) {
  const int joint_count = arm.limits.arm().joint_count();
  config.segment(joint_count, kWidth - joint_count).setZero();
  return config;
}

/// A robot that is cut off looks sound while it goes on, and the stop that it has begun must stay in its claim.
Tick ticks_to_notice_a_cut(const ArmState& arm) {
  const Tracking& tracking = arm.limits.arm().tracking();
  if (!tracking.declares_stop()) return 0;
  return std::min<Tick>(std::lround(tracking.stop_reaction / kTickSeconds) + 1, TrackingMonitor::kMaxLag);
}

double seconds(Stamp from, Stamp to) { return (static_cast<double>(to) - static_cast<double>(from)) * 1e-9; }

/// In ticks. Whole numbers, so that stamps near the end of their range lose nothing.
double ticks_between(Stamp from, Stamp to) {
  Stamp difference = 0;
  if (__builtin_sub_overflow(to, from, &difference)) return seconds(from, to) / kTickSeconds;
  return static_cast<double>(difference) / kTickNanoseconds;
}

}  // namespace

void Controller::start(Stamp stamp, std::span<const Measured> measured) {
  if (measured.size() != arms_.size()) {
    throw InputError("start needs one measurement for each of the " + std::to_string(arms_.size()) + " arms, not " +
                     std::to_string(measured.size()));
  }
  for (const ArmState& arm : arms_) {
    if (unusable(arm, stamp, {measured[arm.index].config, std::nullopt})) {
      throw InputError("the first measured state of " + scene_->arms[arm.index].name() +
                       " is not finite, or far outside the limits of its joints or fingers");
    }
  }
  for (ArmState& arm : arms_) {
    Config config = without_padding(arm, measured[arm.index].config);
    if (std::isnan(config[kWidth])) config[kWidth] = arm.committed->end()[kWidth];
    if (Ticket* ticket = tickets_.first_open(arm.index); ticket != nullptr && (config != arm.committed->end()).any()) {
      tickets_.cancel(*ticket);
    }
    adopt(arm, config);
  }
  stamp_ = stamp;
  started_ = true;
}

void Controller::adopt(ArmState& arm, const Config& config) {
  Config held = without_padding(arm, config);
  held[kWidth] = std::clamp(held[kWidth], 0.0, arm.limits.upper()[kWidth]);
  arm.committed->rest_at(held, now_);
  arm.tail = now_;
  arm.monitor.reset(held);
  arm.compliance = {.restarts = arm.compliance.restarts + 1};
  arm.stroke.stage = Stroke::Stage::kDone;
  arm.stroke.sent.width = held[kWidth];

  guard_.publish(arm, now_);
  guard_.occupy(arm, now_);
}

void Controller::take_in(std::span<const Measured> measured) {
  for (ArmState& arm : arms_) {
    const Config given = without_padding(arm, measured[arm.index].config);
    const Config wound = arm.limits.nearest_turn(given, arm.committed->command(now_ + 1));
    // At rest in a fault, an arm may really be turned by hand. If its driver counts turns, recovery must keep them.
    const bool follows = !arm.fault || arm.committed->moving(now_ - TrackingMonitor::kMaxLag);
    arm.wraps |= follows && ((wound - given).abs() > 0).any();
    measured_[arm.index] = {arm.wraps ? wound : given, measured[arm.index].at};
    arm.force = measured[arm.index].force;
  }
}

Tick Controller::advance_clock(Stamp stamp, std::span<const Measured> measured) {
  // The first tick has the stamp that `start` was given.
  const double gap = std::round(ticks_between(stamp_, stamp)) + (now_ < 0 ? 1 : 0);
  const auto busy = [&](const ArmState& arm) {
    return arm.committed->moving(now_) || tickets_.first_open(arm.index) != nullptr;
  };
  const bool jumped = gap < 0 || gap > kLongestGap;
  if (gap < 0 || (jumped && std::ranges::any_of(arms_, busy))) {
    raise_everywhere({Fault::Kind::kClockJump, -1, stamp, gap * kTickSeconds});
  }
  // No arm may be asked to leap. If it was we who stalled, the arms have run their brakes out meanwhile; if only the
  // clock has jumped, commands go on from where they were.
  double nearer_to_end = 0;
  for (const ArmState& arm : arms_) {
    const auto distance = [&](const Config& config) {
      return (measured[arm.index].config - config).head<kMaxArmJoints>().abs().sum();
    };
    if (const double nearer = distance(arm.committed->command(now_ + 1)) - distance(arm.committed->end());
        jumped && std::isfinite(nearer))
      nearer_to_end += nearer;
  }
  const Tick elapsed = !jumped ? static_cast<Tick>(gap) : nearer_to_end > 0 ? CommittedTrajectory::kCapacity : 1;
  stamp_ = jumped || now_ < 0 ? stamp : stamp_ + elapsed * kTickNanoseconds;
  now_ += elapsed;
  if (jumped) {
    for (ArmState& arm : arms_) arm.stream.expire();
  }
  return elapsed;
}

std::optional<Fault> Controller::unusable(const ArmState& arm, Stamp stamp, const Measured& measured) const {
  const Chain& chain = scene_->arms[arm.index].chain();
  for (int joint = 0; joint < chain.size(); ++joint) {
    const JointLimits& limits = chain.joint(joint).limits;
    const double position = measured.config[joint];
    if (!(std::abs(position) <= kMostWound) || position < limits.lower - kLimitTolerance ||
        position > limits.upper + kLimitTolerance) {
      return Fault{Fault::Kind::kInvalidState, arm.index, stamp, 0};
    }
  }
  if (const double width = measured.config[kWidth];
      width < -kWidthTolerance || width > arm.limits.upper()[kWidth] + kWidthTolerance) {
    return Fault{Fault::Kind::kInvalidState, arm.index, stamp, 0};
  }
  // A stamp from the future is on another clock, and says nothing of the state's age.
  if (const double age = measured.at ? ticks_between(*measured.at, stamp) : 0;
      age > TrackingMonitor::kMaxLag || age < -1) {
    return Fault{Fault::Kind::kStaleState, arm.index, stamp, age * kTickSeconds};
  }
  return std::nullopt;
}

void Controller::check_state(ArmState& arm, Stamp stamp, const Measured& measured) {
  if (const auto fault = unusable(arm, stamp, measured)) {
    raise(arm, *fault);  // Its tail stays where it was, so it keeps all of its claim.
    return;
  }
  std::optional<double> age;
  if (measured.at) {
    age = std::clamp<double>(ticks_between(*measured.at, stamp_), 0, TrackingMonitor::kMaxLag);
  }
  follow_yield(arm, measured.config, age);
  const auto comparison = arm.monitor.judge(*arm.committed->at_rest().sweep, measured.config, age);
  if (!comparison.within_bound) {
    raise_everywhere({Fault::Kind::kTracking, arm.index, stamp, comparison.error});
    return;
  }
  arm.compliance.claimed_at = stamp_;
  // An arm that turns back can match a later command than the one it has reached, so the lag is slow to shrink.
  if (const auto lag = static_cast<Tick>(std::ceil(comparison.lag));
      lag >= arm.lag || now_ - arm.lag_seen_at > kLagMemory) {
    arm.lag = lag;
    arm.lag_seen_at = now_;
  }
  watch_stroke(arm, measured);
  if (!arm.stroke.open()) arm.tail = std::max(arm.tail, now_ - arm.lag - ticks_to_notice_a_cut(arm));
}

void Controller::raise(ArmState& arm, const Fault& fault) {
  if (arm.fault) return;
  arm.fault = fault;
  // A recovery that was asked for before this fault does not answer it. `stop` has already seen to that.
  if (fault.kind != Fault::Kind::kStopped) requests_.fetch_and(~kRecover);
  arm.status = {.state = Status::State::kFault, .blocker = {}};
  arm.monitor_at_fault = arm.monitor;
  arm.stream.drop();
  halt(arm);
}

void Controller::raise_everywhere(const Fault& fault) {
  for (ArmState& arm : arms_) raise(arm, fault);
}

void Controller::try_recovery(Stamp stamp, std::span<const Measured> measured) {
  // State may be old, so only after that long at rest does it show where an arm stopped. If that is outside its
  // claim, the tracking fault has stopped every other arm too.
  const auto stopping = [&](const ArmState& arm) {
    return arm.fault && (arm.committed->moving(now_ - TrackingMonitor::kMaxLag) || awaits_fingers(arm));
  };
  if (std::ranges::any_of(arms_, stopping)) return;
  for (ArmState& arm : arms_) {
    if (!arm.fault || unusable(arm, stamp, measured[arm.index])) continue;
    Config config = measured[arm.index].config;
    // Stepwise fingers may have stopped anywhere. Others reach their command, or the object that they squeeze.
    if (!arm.stepwise_fingers() || std::isnan(config[kWidth])) {
      config[kWidth] = arm.committed->end()[kWidth];
    }
    adopt(arm, config);
    arm.stroke.answered_width.reset();
    arm.fault.reset();
  }
  requests_.fetch_and(~kRecover);
}

}  // namespace duomind
