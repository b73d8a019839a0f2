#include "duomind/motion/transfer.hpp"

#include "duomind/common/errors.hpp"
#include "duomind/motion/checks.hpp"
#include "kinematics/forward.hpp"
#include "motion/path_search.hpp"
#include "motion/reach.hpp"
#include "motion/shortcuts.hpp"
#include "motion/time_parameterization.hpp"
#include "motion/tool_path_planner.hpp"

namespace duomind {
namespace {

/// How far past a corridor the straight motion goes on [m]. The turn into the crossing is rounded over this stretch.
constexpr std::array kRunOuts{0.025, 0.06, 0.13, 0.0};
constexpr double kCorridorStep = 0.003;  // m
/// An arm that must leave room for its own stop is slow near things, and does better to turn further out.
constexpr std::array kRunOutsForStops{0.06, 0.025, 0.13, 0.0};
/// The share of each corner's possible rounding, in the order tried.
constexpr std::array kRoundings{1.0, 0.7, 0.4};
constexpr int kDirectGoals = 8, kSearchedGoals = 3;
/// A goal this much slower [s] than the quickest is worth less than a detour to the quickest.
constexpr double kDetourSeconds = 0.6;
/// A route that the guard will hold up for no more than this many ticks is not worth another search.
constexpr int kSlightDelay = 2;
/// The room beyond the margins that such a search leaves [m], in the order tried. The first is enough for top speed.
constexpr std::array kRooms{0.012F, 0.006F, 0.012F, 0.008F, 0.003F, 0.02F, 0.01F, 0.005F};
/// A turn of the tool counts as the motion of a point this far from its axis [m].
constexpr double kLeverArm = 0.1;

/// A corridor and its run-out, from the contact outward.
struct Exit {
  std::vector<Config> points;
  double corridor_share;
};

class TransferPlanner {
 public:
  TransferPlanner(FreeSpace& space, const Transfer& transfer)
      : space_(space), transfer_(transfer), roomy_(*space.surroundings().scene) {
    roomy_.pad = transfer.room;
    touches_ = transfer.departure.touches;
    touches_.insert(touches_.end(), transfer.approach.touches.begin(), transfer.approach.touches.end());
  }

  TransferPlan plan() {
    if (transfer_.straight) return plan_line();
    const std::vector<Exit> departures = exits(transfer_.start, transfer_.departure, false);
    if (departures.empty()) return failed(PlanFailure::kCannotDepart);
    const std::vector<std::vector<Exit>> approaches = find_approaches(departures.front().points.back());
    if (approaches.empty()) return failed(blocker_ ? PlanFailure::kGoalNotFree : PlanFailure::kGoalOutOfReach);

    plan_direct(departures, approaches);
    const double least_seconds = move_seconds(space_.arm(), transfer_.start, approaches.front().front().points.front());
    for (int goal = 0; goal < std::min<int>(kSearchedGoals, static_cast<int>(approaches.size())); ++goal) {
      if (!best_.points.empty() && (goal > 0 || seconds() < least_seconds + 2 * kDetourSeconds)) break;
      const Exit& departure = departures[std::min<std::size_t>(goal, departures.size() - 1)];
      const Exit& approach = approaches[goal].front();
      consider_found(departure,
                     search_path(space_, departure.points.back(), approach.points.back(), transfer_.seed + goal),
                     approach);
    }
    if (best_.points.empty()) return failed(PlanFailure::kNoPath);
    if (declares_stop()) return best_;
    if (best_corners_ > 2 || best_delay_ > kSlightDelay) look_for_room();
    if (best_corners_ > 2 || transfer_.departure.length > 0 || transfer_.approach.length > 0)
      take_shortcuts(space_, transfer_, touches_, best_delay_, best_);
    return best_;
  }

 private:
  [[nodiscard]] TransferPlan failed(PlanFailure why) const { return {{}, {}, blocker_, why}; }
  [[nodiscard]] double seconds() const { return static_cast<double>(best_ticks_) * kTickSeconds; }

  /// Keeps the first blocker, which is that of the preferred option.
  bool blocked(const std::optional<Blocker>& found) {
    if (!blocker_) blocker_ = found;
    return found.has_value();
  }

  TransferPlan plan_line() {
    const Config& start = transfer_.start;
    std::vector<Config> points{start};
    double length = 0;
    for (const Pose& X_world_tool : transfer_.X_world_tool) {
      const auto line = straight_line(space_.arm(), points.back(), X_world_tool,
                                      transfer_.width.value_or(start[kWidth]), transfer_.match);
      if (line.empty()) return failed(PlanFailure::kLineOutOfReach);
      const Chain& chain = space_.arm().chain();
      const Pose X_world_end = transfer_.match == Match::kPose ? X_world_tool : tool_pose(chain, line.back().data());
      const Pose X_tool_next = tool_pose(chain, points.back().data()).inverse() * X_world_end;
      length += std::max(X_tool_next.translation().norm(), kLeverArm * Eigen::AngleAxisd(X_tool_next.linear()).angle());
      points.insert(points.end(), line.begin() + 1, line.end());
    }
    if (blocked(space_.blocker_along(points, touches_))) return failed(PlanFailure::kLineNotFree);
    // The pace stretches the whole timing, and must leave the speed as it was asked for.
    const Leg leg(space_.limits(), std::move(points), transfer_.speed ? transfer_.pace * length / *transfer_.speed : 0);
    const std::array legs{TimedLeg{&leg, 0}};
    if (declares_stop()) best_.points = slowed(legs, [](const TimedPath&) { return StepRange{0, 0}; }).points;
    if (best_.points.empty()) best_.points = time_legs(space_.limits(), transfer_.load, legs, transfer_.pace).points;
    return best_.points.empty() ? failed(PlanFailure::kJointLimit) : best_;
  }

  [[nodiscard]] bool declares_stop() const { return space_.arm().tracking().declares_stop(); }

  /// What the guard lets the arm touch on the step from that point, as it looks ahead to the end of its brake.
  [[nodiscard]] std::span<const Touch> touches_at(const TimedPath& path, int point, StepRange untouched) const {
    const double brake =
        ((path.points[point + 1] - path.points[point]).abs() / space_.limits().change()).maxCoeff() / 2;
    const bool leaving = point < untouched.from + kCorridorSlack;
    const bool arriving = point + brake > untouched.to - kCorridorSlack;
    if (leaving) return arriving ? touches_ : transfer_.departure.touches;
    return arriving ? std::span(transfer_.approach.touches) : std::span<const Touch>();
  }

  /// Times the legs so that the robot's own stop is clear from every step. It has no points if that cannot be done.
  /// `untouched_of` gives a timing's steps between the corridors.
  template <class UntouchedOf>
  TimedPath slowed(std::span<const TimedLeg> legs, const UntouchedOf& untouched_of) {
    const auto too_fast = [&](const TimedPath& path, std::vector<int> points) -> std::optional<std::vector<int>> {
      const StepRange untouched = untouched_of(path);
      space_.trace(path.points);
      std::erase_if(points, [&](int point) {
        return !space_.steps_blocker({point, point + 1}, touches_at(path, point, untouched));
      });
      const auto blocked_at_any_speed = [&](int point) {
        return space_.blocker_between(path.points[point], path.points[point + 1], touches_at(path, point, untouched))
            .has_value();
      };
      return std::ranges::any_of(points, blocked_at_any_speed) ? std::nullopt : std::optional(points);
    };
    return time_legs_slowed(space_.limits(), transfer_.load, legs, transfer_.pace, too_fast);
  }

  std::vector<Exit> exits(const Config& contact, const Corridor& corridor, bool inward) {
    if (corridor.length == 0) return {{{contact}, 0}};
    std::vector<Exit> found;
    for (const double run_out : declares_stop() ? kRunOutsForStops : kRunOuts) {
      if (run_out == 0 && !found.empty()) break;
      Pose X_world_end = tool_pose(space_.arm().chain(), contact.data());
      X_world_end.translation() += corridor.direction * (corridor.length + run_out);
      auto points = straight_line(space_.arm(), contact, X_world_end, corridor.width.value_or(contact[kWidth]));
      if (points.empty() || blocked(space_.blocker_along(points, corridor.touches))) continue;
      if (inward && blocked(space_.blocker_at(points.back()))) continue;
      double share = corridor.length / (corridor.length + run_out);
      // The spheres round a wide, flat load may reach past the corridor. Contact then begins where they are clear.
      while (inward && share < 1 &&
             space_.blocker_at(point_along(points, share * static_cast<double>(points.size() - 1)))) {
        share = std::min(share + kCorridorStep / (corridor.length + run_out), 1.0);
      }
      found.push_back({std::move(points), share});
    }
    return found;
  }

  bool is_free_goal(const Config& goal) {
    Config gripping = goal;
    gripping[kWidth] = transfer_.final_width.value_or(goal[kWidth]);
    if (transfer_.final_width && blocked(space_.blocker_at(gripping, transfer_.approach.touches))) return false;
    if (blocked(space_.blocker_at(goal, transfer_.approach.touches))) return false;
    if (transfer_.outside_zones && roomy_.zones_entered(space_.traced().claim) != 0) return false;
    return std::ranges::none_of(transfer_.make_room_for, [&](const SweptArm& other) {
      SweptArm standing = space_.traced();
      standing.claim = standing.claim.with_stops();
      return roomy_.arm_blocker(other, 0, standing) ||
             roomy_.zone_blocker(space_.traced().claim, roomy_.zones_entered(other.claim));
    });
  }

  /// For each usable goal, best first, the ways in to it.
  std::vector<std::vector<Exit>> find_approaches(const Config& from) {
    blocker_.reset();
    std::vector<Config> goals = transfer_.configs;
    for (Config& goal : goals) goal = space_.limits().nearest_turn(space_.limits().clamp(goal), from);
    std::ranges::sort(goals, {}, [&](const Config& goal) { return move_seconds(space_.arm(), from, goal); });
    const auto reached = reach(space_.limits(), transfer_.X_world_tool, from, transfer_.seed, transfer_.match);
    goals.insert(goals.end(), reached.begin(), reached.end());
    std::vector<std::vector<Exit>> approaches;
    for (Config goal : goals) {
      goal[kWidth] = transfer_.width.value_or(from[kWidth]);
      if (!is_free_goal(goal)) continue;
      if (auto ways = exits(goal, transfer_.approach, true); !ways.empty()) approaches.push_back(std::move(ways));
      if (approaches.size() == kDirectGoals) break;
    }
    if (!approaches.empty()) blocker_.reset();
    return approaches;
  }

  void plan_direct(const std::vector<Exit>& departures, const std::vector<std::vector<Exit>>& approaches) {
    constexpr int kEnoughOptions = 6;
    int options = 0;
    for (const std::vector<Exit>& ways : approaches) {
      int options_here = 0;
      for (std::size_t sum = 0; sum < departures.size() + ways.size() - 1 && options_here < 2; ++sum) {
        for (std::size_t out = 0; out <= std::min(sum, departures.size() - 1); ++out) {
          if (sum - out >= ways.size()) continue;
          // Routes are compared before they are slowed, which would favour the shortest run-out.
          if (declares_stop() && options_here > 0) break;
          const Exit& in = ways[sum - out];
          const std::vector<Config> corners{departures[out].points.back(), in.points.back()};
          if (!best_.points.empty() && move_seconds(space_.arm(), corners[0], corners[1]) > seconds()) continue;
          if (blocked(space_.blocker_along(corners))) continue;
          consider(departures[out], corners, in);
          ++options_here;
        }
      }
      if (options += options_here; options >= kEnoughOptions) return;
    }
  }

  /// A search may end whole turns from its goal.
  void consider_found(const Exit& departure, const std::vector<Config>& corners, Exit approach) {
    if (corners.empty()) return;
    const Config whole_turns = corners.back() - approach.points.back();
    for (Config& point : approach.points) point += whole_turns;
    consider(departure, corners, approach);
  }

  /// The shortest path grazes what it goes round, which leaves no room for speed or for rounding its corners.
  void look_for_room() {
    std::uint64_t seed = transfer_.seed;
    for (const float room : kRooms) {
      const auto [departure, approach] = best_exits_;
      const auto [from, to] = best_.untouched;
      const auto crossing = std::span(best_.points).subspan(from, std::max(to - from, 0));
      const auto corners =
          path_with_room(space_, room, departure.points.back(), approach.points.back(), crossing, ++seed);
      consider_found(departure, corners, approach);
      if (!corners.empty() && best_delay_ <= kSlightDelay) return;
    }
  }

  /// Times a route whose parts are each known to be free, rounding its corners as far as stays free.
  void consider(const Exit& departure, const std::vector<Config>& corners, const Exit& approach) {
    struct Part {
      Leg leg;
      double head, tail;  ///< How long it may overlap its neighbours [s].
    };
    std::vector<Part> parts;
    const bool leaves = departure.points.size() > 1;
    const bool arrives = approach.points.size() > 1;
    if (leaves) {
      const Leg leg(space_.limits(), departure.points);
      parts.push_back({leg, 0, leg.duration() - leg.time_at(departure.corridor_share)});
    }
    for (std::size_t corner = 1; corner < corners.size(); ++corner) {
      const Leg leg(space_.limits(), {corners[corner - 1], corners[corner]});
      parts.push_back({leg, leg.duration() / 2, leg.duration() / 2});
    }
    if (arrives) {
      const Leg leg(space_.limits(), {approach.points.rbegin(), approach.points.rend()});
      parts.push_back({leg, leg.time_at(1 - approach.corridor_share), 0});
    }

    const auto attempt = [&](double rounding) {
      std::vector<TimedLeg> legs{{&parts[0].leg, 0}};
      for (std::size_t index = 1; index < parts.size(); ++index) {
        const double overlap = rounding * std::min(parts[index - 1].tail, parts[index].head);
        legs.push_back({&parts[index].leg, legs.back().start + parts[index - 1].leg.duration() - overlap});
      }
      const auto untouched_of = [&](const TimedPath& path) {
        const auto step_at = [&](double time) {
          return static_cast<int>(std::ranges::lower_bound(path.leg_times, time) - path.leg_times.begin());
        };
        return StepRange{leaves ? step_at(parts[0].leg.duration() - parts[0].tail) : 0,
                         step_at(legs.back().start + (arrives ? parts.back().head : parts.back().leg.duration())) - 1};
      };
      TimedPath path = time_legs(space_.limits(), transfer_.load, legs, transfer_.pace);
      if (path.points.empty()) return false;
      const std::size_t ticks = path.points.size();
      if (!best_.points.empty() && ticks >= best_ticks_) return true;
      // Without rounding the route is free as it stands, and the guard slows it wherever it is tight.
      int delay = 0;
      if (declares_stop()) {
        TimedPath slower = slowed(legs, untouched_of);
        if (slower.points.empty() && rounding > 0) return false;
        if (!slower.points.empty()) path = std::move(slower);
      } else {
        const std::optional<int> found = guard_delay(space_, path.points, touches_, untouched_of(path));
        if (!found && rounding > 0) return false;
        delay = found.value_or(0);
        if (!best_.points.empty() && ticks + delay >= best_ticks_) return false;
      }
      best_ticks_ = ticks + delay;
      best_delay_ = delay;
      best_corners_ = corners.size();
      best_exits_ = {departure, approach};
      const StepRange untouched = untouched_of(path);
      best_ = {std::move(path.points), untouched, {}, {}};
      return delay == 0;
    };
    if (parts.size() == 1 || std::ranges::none_of(kRoundings, attempt)) attempt(0);
  }

  FreeSpace& space_;
  const Transfer& transfer_;
  Surroundings roomy_;
  std::vector<Touch> touches_;
  std::optional<Blocker> blocker_;
  TransferPlan best_;
  std::size_t best_ticks_ = 0;  ///< How routes are compared: before it was slowed for stops, but with `best_delay_`.
  int best_delay_ = 0;          ///< What the guard will add.
  std::size_t best_corners_ = 0;
  std::array<Exit, 2> best_exits_{};
};

void check_tool_path(const Transfer& transfer) {
  constexpr int kLongestMetres = 1000;
  if (!transfer.X_world_tool.empty() || !transfer.configs.empty() || transfer.straight ||
      transfer.match != Match::kPose) {
    throw InputError("a path takes the place of a move's goal, and is of whole poses");
  }
  if (!transfer.speed || !std::isfinite(*transfer.speed)) throw InputError("a path needs a finite speed");
  double length = 0;
  const Pose* before = &transfer.X_world_path.front();
  for (const Pose& X_world_tool : transfer.X_world_path) {
    check_pose(X_world_tool);
    length += (X_world_tool.translation() - before->translation()).norm();
    before = &X_world_tool;
  }
  if (length > kLongestMetres || length / *transfer.speed > kLongestSeconds) {
    throw InputError("a path is at most " + std::to_string(kLongestMetres) + " m long, and takes at most " +
                     std::to_string(kLongestSeconds) + " s");
  }
}

}  // namespace

void check_transfer(const Scene& scene, const ArmModel& arm, const Transfer& transfer) {
  if (transfer.straight && transfer.X_world_tool.empty()) throw InputError("a straight move needs a pose");
  if (!(transfer.pace > 0 && transfer.pace <= 1)) throw InputError("a move's pace is above 0, and at most 1");
  const bool has_path = !transfer.X_world_path.empty();
  if (transfer.speed && !((transfer.straight || has_path) && *transfer.speed > 0))
    throw InputError("a speed is above 0, and for a straight move or a path");
  if (has_path) check_tool_path(transfer);
  for (const Pose& X_world_tool : transfer.X_world_tool) check_pose(X_world_tool);
  for (const Config& goal : transfer.configs) check_target(arm, goal);
  for (const auto& width : {transfer.width, transfer.final_width, transfer.departure.width, transfer.approach.width}) {
    if (width) check_width(arm, *width);
  }
  for (const Corridor* corridor : {&transfer.departure, &transfer.approach}) {
    if (!std::isfinite(corridor->length) || !corridor->direction.allFinite()) {
      throw InputError("a corridor needs a finite length and direction");
    }
    check_touches(scene, corridor->touches);
  }
}

TransferPlan plan_transfer(FreeSpace& space, const Transfer& transfer) {
  return transfer.X_world_path.empty() ? TransferPlanner(space, transfer).plan() : plan_tool_path(space, transfer);
}

}  // namespace duomind
