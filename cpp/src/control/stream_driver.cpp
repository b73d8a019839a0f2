#include "control/stream_driver.hpp"

namespace duomind {
namespace {

/// Steps below this [rad] are not worth taking, and would never let an arm come to rest.
constexpr double kNegligible = 1e-9;

bool still(const Config& step) { return step.abs().maxCoeff() < kNegligible; }

/// A stream meets a fixture no faster than this [m/s]. A hand that struck one at speed would glance off, out of its
/// claim and perhaps into another arm.
constexpr float kImpactSpeed = 0.25F;

bool is_fast(const Sweep& sweep, int step, BodyMask bodies) {
  float furthest = 0;
  for_each_body(bodies & sweep.bodies(), [&](int body) {
    const Vec3<float> centre = sweep.body(body).centre;
    const Vec3<float> travel = sweep.pose(body, step + 1).apply(centre) - sweep.pose(body, step).apply(centre);
    furthest = std::max(furthest, std::sqrt(dot(travel, travel)));
  });
  return furthest > kImpactSpeed * kTickSeconds;
}

/// Declared contact with a fixture holds only once the proposal has slowed down for good.
std::optional<Blocker> impact_objection(const ArmState& arm, const Surroundings& surroundings, Tick now) {
  for (const Touch& touch : arm.touches) {
    if (surroundings.scene->obstacles[touch.obstacle].mass > 0) continue;
    Stretch fast = arm.proposal->from(now, now);
    fast.stops = false;
    while (fast.steps.to > fast.steps.from && !is_fast(*fast.sweep, fast.steps.to - 1, touch.bodies)) --fast.steps.to;
    if (fast.steps.to == fast.steps.from) continue;
    if (const auto found = surroundings.obstacle_blocker(fast, touch.obstacle, touch.bodies)) return found;
  }
  return std::nullopt;
}

/// Commits `step` and a brake after it, or says what is in the way.
std::optional<Blocker> propose(ArmState& arm, Config step, Guard& guard, const TicketQueue& tickets, Tick now) {
  CommittedTrajectory& proposal = *arm.proposal;
  proposal.branch_from(*arm.committed, arm.tail, now);
  for (; (step != 0).any(); step = arm.limits.toward(proposal.end(), step, Config::Zero(), arm.brake_share)) {
    if (!proposal.push(proposal.end() + step)) return Blocker{Blocker::Kind::kItself, arm.index, 0};
  }
  proposal.trace();
  auto found = ticket_objection(arm, guard, tickets, now);
  if (!found) found = impact_objection(arm, guard.surroundings(), now);
  if (!found) guard.commit(arm, now);
  return found;
}

}  // namespace

std::optional<Blocker> ticket_objection(const ArmState& arm, const Guard& guard, const TicketQueue& tickets, Tick now) {
  ZoneMask reserved = 0;
  for (const auto& ticket : tickets.all()) {
    if (!ticket->open()) continue;
    reserved |= ticket->zones_ahead();
    for (const auto& ahead : {std::optional(ticket->remaining()), ticket->reserved()}) {
      if (!ahead) continue;
      if (const auto found = guard.surroundings().arm_blocker(proposed(arm, now), ticket->move.arm, *ahead))
        return found;
    }
  }
  return guard.objection(arm.index, proposed(arm, now), reserved);
}

void drive_stream(ArmState& arm, const Config& wanted, Guard& guard, const TicketQueue& tickets, Tick now) {
  arm.obstruction.reset();
  const Config position = arm.committed->point(now + 1);
  const Config last = arm.committed->step(now + 1);
  Config step = arm.limits.toward(position, last, wanted);
  if (still(step) && still(arm.committed->end() - position)) return;
  const StepShares shares = step_shares(arm.limits.arm(), arm.load.inertia, position, last, step, arm.limits.change());
  arm.brake_share = shares.brake;
  if (shares.change < 1) {
    Config weaker = last + (step - last) * shares.change;
    weaker[kWidth] = step[kWidth];
    step = arm.limits.toward(position, last, weaker);
  }
  const auto attempt = [&](const Config& attempted) { return propose(arm, attempted, guard, tickets, now); };
  arm.obstruction = attempt(step);
  if (!arm.obstruction) return;

  // Less may still fit: a gentler step, then the joints without the fingers, then the fingers alone.
  Config braking = arm.limits.toward(position, last, Config::Zero(), arm.brake_share);
  Config gain = step - braking;
  for (int tries = gentler_steps(arm); tries > 0; --tries) {
    gain /= 3;
    if (!attempt(arm.limits.toward(position, last, braking + gain))) return;
  }
  Config joints_only = step;
  joints_only[kWidth] = 0;
  if (step[kWidth] == 0 || still(joints_only - braking) || !attempt(joints_only)) return;
  braking[kWidth] = step[kWidth];
  attempt(braking);
}

}  // namespace duomind
