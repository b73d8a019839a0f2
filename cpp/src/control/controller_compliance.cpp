// When an arm is compliant, and how its claim follows it while it yields.
#include "duomind/common/errors.hpp"
#include "duomind/control/controller.hpp"
#include "kinematics/forward.hpp"

namespace duomind {
namespace {

/// Commands press no further than this past where the tool is held up [m],
constexpr double kDeepestPress = 0.04;
/// and a stream closes this share of what is left of that in a tick.
constexpr double kPressShare = 0.1;
/// What is cut from a streamed step takes up to this share as much from the rest of it, as friction would.
constexpr double kSticking = 0.7;
/// The claim follows a push this far, at the tool [m] and in any joint [rad].
constexpr double kFurthestYield = 0.08, kFurthestTurn = 0.5;
/// Between two ticks an arm yields by at most this share of the margin, so that two which are pushed cannot meet.
constexpr double kReachShare = 0.45;
/// A force of this share of the bound bends a robot measurably. A yield may go on growing for this long after it.
constexpr double kNoticedShare = 0.2;
constexpr Tick kYieldTicks = 15;

Eigen::Vector3d tool_point(const ArmState& arm, const Config& config) {
  return tool_pose(arm.limits.arm().chain(), config.data()).translation();
}

/// Of the tool, from the trajectory to the claim.
Eigen::Vector3d tool_shift(const ArmState& arm, Tick now) {
  const Config& command = arm.committed->command(now);
  return tool_point(arm, command) - tool_point(arm, command - arm.committed->offset());
}

bool is_pressed(const ArmState& arm) {
  return arm.compliance.max_force > 0 && arm.force.norm() > arm.compliance.max_force / 2;
}

}  // namespace

void Controller::set_force_limit(double newtons) {
  if (!(newtons >= 0 && std::isfinite(newtons))) throw InputError("a force limit must be finite, and zero or more");
  force_limit_ = newtons;
}

bool Controller::shift_is_free(ArmState& arm, const Config& offset) {
  arm.committed->shift(offset);
  SweptArm shifted{arm.committed->from(arm.tail, now_), arm.load.object, arm.touches};
  shifted.claim.now = Stretch::kNever;  // It is not where it was, so its present distances excuse nothing.
  const Surroundings& surroundings = guard_.surroundings();
  return !surroundings.zone_blocker(shifted.claim, guard_.locks().held_by_others(arm.index)) &&
         std::ranges::none_of(arms_, [&](const ArmState& other) {
           return &other != &arm && surroundings.arm_blocker(shifted, other.index, surroundings.arms[other.index]);
         });
}

void Controller::follow_yield(ArmState& arm, const Config& measured, std::optional<double> age) {
  if (arm.compliance.max_force == 0) return;
  const Sweep& sweep = *arm.committed->at_rest().sweep;
  const Config before = arm.committed->offset();
  // Without a known age, an arm that is held up would pass for one that lags.
  const double lag = age.value_or(0);
  if (arm.force.norm() > kNoticedShare * arm.compliance.max_force) arm.yields_until = now_ + kYieldTicks;
  // An error that no force explains is a tracking fault, as it is for a stiff arm.
  const bool is_explained = now_ <= arm.yields_until;
  if (!arm.committed->shifted() && !is_pressed(arm) &&
      (!is_explained || arm.monitor.judge(sweep, measured, age).within_bound)) {
    return;
  }

  const Config planned = arm.monitor.command(lag) - before;
  Config offset = measured - planned;
  offset[kWidth] = 0;
  const double depth = (tool_point(arm, measured) - tool_point(arm, planned)).norm();
  // The allowance shrinks as the arm slows, so it is back on its trajectory only once it is well inside.
  if (depth < sweep.arm().tracking().at_rest / 2 && arm.monitor.judge(sweep, measured + before, lag).within_bound) {
    if (!arm.committed->shifted()) return;
    offset.setZero();
  }

  const double nearer = std::max(1 - arm.compliance.reach / depth, 0.0);
  arm.compliance.may_return = shift_is_free(arm, offset * nearer);
  if (is_explained) arm.yield_depth = depth;
  const double furthest = std::min(kFurthestYield, arm.yield_depth + sweep.arm().tracking().at_rest);
  if (depth > furthest || offset.abs().maxCoeff() > kFurthestTurn || !shift_is_free(arm, offset)) {
    arm.committed->shift(before);
  }
  if (!arm.committed->shifted()) arm.compliance.may_return = true;
  arm.monitor.shift(arm.committed->offset() - before);
  guard_.publish(arm, now_);
  guard_.occupy(arm, now_);
}

void Controller::stop_at_force(ArmState& arm, const Config& measured) {
  Ticket* ticket = tickets_.first_open(arm.index);
  if (ticket == nullptr || !arm.on_path || ticket->gripping) return;
  const Move& move = ticket->move;
  if (move.until_force == 0 && !arm.committed->shifted()) return;
  const Eigen::Vector3d heading =
      tool_point(arm, point_along(move.points, ticket->progress + 2)) - tool_point(arm, arm.committed->point(now_));
  const Eigen::Vector3d shift = tool_shift(arm, now_);
  // What the arm pressed on from the start counts only as far as it opposes the move.
  const double met = std::max((arm.force - arm.force_at_start).norm(), -arm.force.dot(heading.normalized()));
  const bool felt = move.until_force > 0 && std::min(met, arm.force.norm()) >= move.until_force;
  // Neither stops a move that leads away from what the arm presses on.
  if ((felt && heading.dot(arm.force) <= 0) || (shift.norm() > kDeepestPress && heading.dot(shift) < 0)) {
    ticket->met = {tool_pose(arm.limits.arm().chain(), measured.data()), arm.force};
    cancel(*ticket);
  }
}

Config Controller::limit_press(const ArmState& arm, const Config& step) const {
  if (!arm.committed->shifted()) return step;
  const Config& position = arm.committed->point(now_ + 1);
  const Eigen::Vector3d shift = tool_shift(arm, now_);
  const double depth = shift.norm();
  const Eigen::Vector3d motion = tool_point(arm, position + step) - tool_point(arm, position);
  const double inward = -motion.dot(shift.normalized());
  const bool overloaded = arm.force.norm() > 2 * arm.compliance.max_force;
  const double allowed = overloaded ? 0 : kPressShare * std::max(kDeepestPress - depth, 0.0);
  if (inward <= allowed) return step;
  // The shift is seldom square to the surface, so a step straight at that would otherwise creep along it.
  const double across = (motion + inward * shift.normalized()).norm();
  const double kept = std::max(1 - kSticking * (inward - allowed) / across, 0.0);
  const Config unit = arm.committed->offset() / depth;
  return (step + unit * inward) * kept - unit * allowed;
}

void Controller::bound_force(ArmState& arm) {
  if (const Ticket* ticket = tickets_.first_open(arm.index); ticket != nullptr && arm.on_path) {
    arm.wanted_force = ticket->move.max_force;
  }
  Compliance& compliance = arm.compliance;
  double bound = arm.wanted_force;
  if (bound == 0 && !arm.touches.empty()) bound = kDefaultMaxForce;
  // It stays compliant until it has come free. At speed, a yield may hide in the tracking allowance for a while.
  if (bound == 0 && (arm.committed->shifted() || now_ < arm.yields_until)) bound = compliance.max_force;
  bound = std::min(bound, force_limit_);
  // Its reach comes out of the margin, so an arm that has less than that, as it may after a recovery, stays stiff.
  if (bound > 0 && compliance.max_force == 0 && !shift_is_free(arm, arm.committed->offset())) bound = 0;
  compliance.max_force = bound;
  compliance.reach = kReachShare * scene_->arm_margin;
  if (arm.fault) compliance.may_return = false;
}

void Controller::pause_for_load(ArmState& arm) const {
  constexpr Tick kPauseTicks = 25;
  if (!arm.stepwise_fingers() || arm.fault) return;
  if (const double mass = payload(arm).told_mass(); mass != arm.told_mass) {
    arm.told_mass = mass;
    arm.stands_until = std::max(now_, arm.committed->rest_tick()) + kPauseTicks;
  }
}

Payload Controller::payload(const ArmState& arm) const {
  const Inertia& load = arm.load.inertia;
  if (arm.load.object < 0 || !arm.squeezing || load.mass == 0) return {};
  const auto holders = std::ranges::count(arms_, arm.load.object,
                                          [](const ArmState& one) { return one.squeezing ? one.load.object : -1; });
  if (holders > 1) {
    return {load.mass / static_cast<double>(holders), arm.limits.arm().chain().last_to_tool().translation()};
  }
  const Eigen::Vector3d centre = (load.moment / load.mass).cast<double>();
  const Inertia point = Inertia::at(load.mass, centre, Eigen::Matrix3d::Zero());
  return {load.mass, centre, (load.rotational - point.rotational).cast<double>()};
}

}  // namespace duomind
