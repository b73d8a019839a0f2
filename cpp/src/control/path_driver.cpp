#include "duomind/control/path_driver.hpp"

#include <utility>

namespace duomind {
namespace {

/// Room in a trajectory for its settled points.
constexpr int kSettledPoints = 2 * TrackingMonitor::kMaxLag + 4;

constexpr double kRounding = 1e-9;

using Ranges = std::array<RateRange, 2>;

template <class LastStep>
Ranges common_rates(std::span<const PathFollower> followers, double progress, double rate, const LastStep& last_step) {
  Ranges common{RateRange{0, 1}, RateRange{0, 1}};
  for (const PathFollower& follower : followers) {
    const Effort& torque = follower.ticket->torque[std::lround(progress)];
    const RateRange powered{rate - torque.room(rate * rate, -1) * kTickSeconds,
                            rate + torque.room(rate * rate, 1) * kTickSeconds};
    const Ranges own = allowed_rates(follower.arm->limits, follower.ticket->move.points, progress, last_step(follower));
    for (int side = 0; side < 2; ++side) {
      common[side] = {std::max({common[side].slowest, own[side].slowest, powered.slowest - kRounding}),
                      std::min({common[side].fastest, own[side].fastest, powered.fastest + kRounding})};
    }
  }
  return common;
}

Ranges next_rates(std::span<const PathFollower> followers, Tick now) {
  const PathProgress& progress = followers[0].arm->progress;
  return common_rates(followers, progress.at(now + 1), progress.at(now + 1) - progress.at(now),
                      [&](const PathFollower& follower) { return follower.arm->committed->step(now + 1); });
}

/// The fastest allowed rate up to `limit`, or a negative number.
double fastest_up_to(const Ranges& ranges, double limit) {
  for (const RateRange& range : {ranges[1], ranges[0]}) {
    if (!range.empty() && range.slowest <= limit) return std::min(range.fastest, limit);
  }
  return -1;
}

double slowest_of(const Ranges& ranges) { return ranges[ranges[0].empty() ? 1 : 0].slowest; }

void declare_contact(const PathFollower& follower, double from, double to) {
  const Move& move = follower.ticket->move;
  std::vector<Touch>& touches = follower.arm->touches;
  touches.clear();
  if (from < move.untouched.from + kCorridorSlack)
    touches.insert(touches.end(), move.leaving.begin(), move.leaving.end());
  if (to > move.untouched.to - kCorridorSlack)
    touches.insert(touches.end(), move.arriving.begin(), move.arriving.end());
}

}  // namespace

/// Fills `ahead_` with one step at `rate` and the hardest brake along the path.
bool PathDriver::brake_after(std::span<const PathFollower> followers, Tick now, double rate) {
  ahead_.clear();
  const double end = followers[0].ticket->end();
  for (double progress = followers[0].arm->progress.at(now + 1); rate > 0 && progress < end;) {
    if (ahead_.size() + kSettledPoints >= CommittedTrajectory::kCapacity) return false;
    const double before = std::exchange(progress, std::min(progress + rate, end));
    ahead_.push_back(progress);
    const Ranges ranges = common_rates(followers, progress, rate, [&](const PathFollower& follower) {
      return Config(point_along(follower.ticket->move.points, progress) -
                    point_along(follower.ticket->move.points, before));
    });
    if (ranges[0].empty() && ranges[1].empty()) return false;
    rate = slowest_of(ranges);
  }
  return !ahead_.empty();
}

/// The fastest rate from which the followers can still stop at `line`, with its brake in `ahead_`; negative if none.
double PathDriver::fastest_within(std::span<const PathFollower> followers, Tick now, double fastest, double slowest,
                                  double line) {
  const Ranges ranges = next_rates(followers, now);
  const auto fits = [&](double rate) { return brake_after(followers, now, rate) && ahead_.back() <= line; };
  if (const double rate = fastest_up_to(ranges, fastest); rate <= 0 || fits(rate)) return rate > 0 ? rate : -1;
  double best = -1;
  for (int halving = 0; halving < 4; ++halving) {
    const double middle = (slowest + fastest) / 2;
    const double rate = fastest_up_to(ranges, middle);
    const bool good = fits(rate);
    (good ? slowest : fastest) = middle;
    if (good) best = rate;
  }
  return best > 0 && fits(best) ? best : -1;
}

std::optional<Blocker> PathDriver::propose(std::span<const PathFollower> followers, Guard& guard, Tick now) {
  for (const PathFollower& follower : followers) {
    ArmState& arm = *follower.arm;
    declare_contact(follower, arm.progress.at(now), std::max(ahead_.back(), arm.progress.values.back()));
    guard.publish(arm, now);
    arm.proposal->branch_from(*arm.committed, arm.tail, now);
    for (const double progress : ahead_) arm.proposal->push(point_along(follower.ticket->move.points, progress));
    arm.proposal->trace();
  }
  for (const PathFollower& follower : followers) {
    if (const auto found = guard.objection(follower.arm->index, proposed(*follower.arm, now))) return found;
  }
  if (followers.size() == 2) {
    const ArmState& second = *followers[1].arm;
    const Surroundings& surroundings = guard.surroundings();
    const SweptArm first = proposed(*followers[0].arm, now);
    if (const auto found = surroundings.arm_blocker(first, second.index, proposed(second, now))) return found;
    const ZoneMask zones = surroundings.zones_entered(first.claim);
    if (const auto found = surroundings.zone_blocker(proposed(second, now).claim, zones)) return found;
  }
  for (const PathFollower& follower : followers) {
    PathProgress& progress = follower.arm->progress;
    const std::array settled{progress.at(now), progress.at(now + 1)};
    progress.first = now;
    progress.values.assign(settled.begin(), settled.end());
    progress.values.insert(progress.values.end(), ahead_.begin(), ahead_.end());
    guard.commit(*follower.arm, now);
  }
  return std::nullopt;
}

void PathDriver::drive(std::span<const PathFollower> followers, Guard& guard, Tick now, double line, double top_rate) {
  Ticket::Hold hold = followers.front().ticket->hold();
  if (const Ticket::Hold other = followers.back().ticket->hold(); other.line < hold.line) hold = other;
  if (line < hold.line) hold = {line, nullptr};
  const Ranges ranges = next_rates(followers, now);
  const double slowest = slowest_of(ranges);
  const double fastest = fastest_up_to(ranges, top_rate);

  std::optional<Blocker> blocker;
  const double rate = fastest_within(followers, now, fastest, slowest, hold.line);
  const bool in_turn = rate < fastest && hold.earlier != nullptr;
  if (rate > 0) blocker = propose(followers, guard, now);
  // No brake fits even a first step, so say that it is held up rather than let it stand unnoticed.
  if (rate < 0 && !in_turn && hold.line != line && !followers[0].arm->committed->moving(now))
    blocker = {Blocker::Kind::kItself, followers[0].arm->index, 0};
  double gain = rate - slowest;
  for (int tries = blocker ? gentler_steps(*followers[0].arm) : 0; tries > 0; --tries) {
    gain /= 3;
    if (fastest_within(followers, now, slowest + gain, slowest, hold.line) > 0 && !propose(followers, guard, now))
      break;
  }
  for (const PathFollower& follower : followers) {
    Status& status = follower.arm->status;
    status.in_turn = in_turn && !blocker;
    follower.arm->obstruction = status.in_turn ? Blocker{Blocker::Kind::kArm, hold.earlier->move.arm, kHand} : blocker;
  }
}

}  // namespace duomind
