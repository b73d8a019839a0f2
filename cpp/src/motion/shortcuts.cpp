#include "motion/shortcuts.hpp"

#include <ranges>

#include "motion/path_search.hpp"
#include "motion/time_parameterization.hpp"

namespace duomind {
namespace {

constexpr double kNextToNothing = 1e-12;
/// A shortcut that promises fewer ticks than this is not worth timing and checking.
constexpr double kLeastGain = 0.5;

/// Each joint's way from one position and velocity to another. Time is in ticks.
class Bridge {
 public:
  Bridge(const StepLimits& limits, const Config& from, Config first, const Config& to, Config last)
      : from_(from), distance_(to - from), first_(std::move(first)), last_(std::move(last)) {
    top_ = limits.largest((from + to) / 2, distance_).max(first_.abs()).max(last_.abs());
  }

  /// The least duration in which no joint needs more than `most` acceleration, if that is under `longest`.
  [[nodiscard]] std::optional<double> least_ticks(const Config& most, double longest) const {
    // A joint that can arrive at some time may be unable to a little later, so this cannot bisect.
    const double cruising = (distance_.abs() / top_.max(kNextToNothing)).maxCoeff();
    for (int steps = 2 + static_cast<int>(cruising / kStep); steps * kStep < longest; ++steps) {
      if ((gentlest(steps * kStep).acceleration <= most).all()) return steps * kStep;
    }
    return std::nullopt;
  }

  /// Adds the points between its ends, with clocks that run on to `clock`.
  void append(double ticks, double clock, const StepLimits& limits, TimedPath& curve) const {
    const Ramps ramps = gentlest(ticks);
    const Config rate = ramps.acceleration.max(kNextToNothing);
    const Config rise = (ramps.peak - first_).abs() / rate, fall = (ramps.peak - last_).abs() / rate;
    const double start = curve.leg_times.back();
    for (int step = 1; step * kStep < ticks; ++step) {
      const double time = step * kStep;
      const Config rising = rise.min(time), falling = (time - ticks + fall).max(0.0);
      const Config lost = rising * (rise - rising / 2) + falling.square() / 2;
      curve.points.push_back(limits.clamp(from_ + ramps.peak * time - ramps.sign * ramps.acceleration * lost));
      curve.leg_times.push_back(start + (clock - start) * time / ticks);
    }
  }

 private:
  static constexpr double kStep = 0.5;

  /// A joint ramps to its peak velocity, keeps that if it is the top speed, and ramps back.
  struct Ramps {
    Config sign, peak, acceleration;
  };

  [[nodiscard]] Ramps gentlest(double ticks) const {
    const Config excess = distance_ - (first_ + last_) * (ticks / 2);
    const Config sign = (excess < 0).select(-Config::Ones(), 1);
    const Config first = sign * first_, last = sign * last_;
    const Config free =
        (2 * excess.abs() + (4 * excess.square() + ((last - first) * ticks).square()).sqrt()) / (ticks * ticks);
    const Config peak = (free * ticks + first + last) / 2;
    const Config spare = (top_ * ticks - sign * distance_).max(kNextToNothing);
    const Config capped = ((top_ - first).square() + (top_ - last).square()) / (2 * spare);
    return {sign, sign * peak.min(top_), (peak > top_).select(capped, free)};
  }

  Config from_, distance_, first_, last_, top_;
};

/// From a point to the next, on the cubic through them and their neighbours.
Config half_way_on(std::span<const Config> points, int point) {
  const auto at = [&](int offset) {
    return points[std::clamp<std::ptrdiff_t>(point + offset, 0, std::ssize(points) - 1)];
  };
  return (at(0) + at(1)) / 2 + ((at(0) - at(-1)) + (at(1) - at(2))) / 16;
}

/// A step with which to pass one end of a bridge, and about how many ticks that adds to the way on its other side.
struct Passing {
  Config step;
  double ticks;
};

class Shortcuts {
 public:
  Shortcuts(FreeSpace& space, const Transfer& transfer, std::span<const Touch> touches, int delay, TransferPlan& plan)
      : space_(space),
        transfer_(transfer),
        touches_(touches),
        plan_(plan),
        delay_(delay),
        most_(space.limits().change()) {}

  [[nodiscard]] int delay() const { return delay_; }

  /// Between these shares of the way from one corridor to the other.
  bool attempt(double from_share, double to_share) {
    const std::vector<Config>& points = plan_.points;
    const int last = static_cast<int>(points.size()) - 1;
    const int first_free = plan_.untouched.from;
    const int last_free = transfer_.approach.length > 0 ? plan_.untouched.to : last;
    const auto at = [&](double share) { return first_free + static_cast<int>(share * (last_free - first_free)); };
    const int from = at(from_share), to = at(to_share);

    std::optional<Bridge> best;
    double ticks = 0, least = (to - from + delay_) * transfer_.pace - kLeastGain;
    const std::vector<Passing> arrivals = passings(to, to == last_free ? last : to);
    for (const Passing& leaving : passings(from, from == first_free ? 0 : from)) {
      for (const Passing& arriving : arrivals) {
        const Bridge bridge(space_.limits(), points[from], leaving.step, points[to], arriving.step);
        const auto found = bridge.least_ticks(most_, least - leaving.ticks - arriving.ticks);
        if (!found) continue;
        best = bridge;
        ticks = *found;
        least = ticks + leaving.ticks + arriving.ticks;
      }
    }
    if (!best) return false;

    TimedPath curve;
    const auto copy = [&](int first, int end) {
      for (int point = first; point <= end; ++point) {
        curve.points.push_back(points[point]);
        curve.leg_times.push_back(point);
        if (point == end) break;
        curve.points.push_back(space_.limits().clamp(half_way_on(points, point)));
        curve.leg_times.push_back(point + 0.5);
      }
    };
    copy(0, from);
    best->append(ticks, to, space_.limits(), curve);
    copy(to, last);
    return keep_if_quicker(time_curve(space_.limits(), transfer_.load, curve, transfer_.pace));
  }

 private:
  /// The ways to pass `point`. If the arm rests at another point `rest`, the corridor between may be taken at any
  /// speed.
  [[nodiscard]] std::vector<Passing> passings(int point, int rest) const {
    const std::vector<Config>& points = plan_.points;
    if (point == 0 || point + 1 == std::ssize(points)) return {{Config::Zero(), 0}};
    const Config step = (points[point + 1] - points[point - 1]) / (2 * transfer_.pace);
    if (rest == point) return {{step, 0}};

    // The corridor counts as a straight line. Speeds are multiples of the present one.
    const Config in_ticks = (step.abs() / most_).max(kNextToNothing);
    const double gain = 1 / in_ticks.maxCoeff();
    const double length = ((points[point] - points[rest]).abs() / most_).maxCoeff() * gain;
    const double fastest = std::min(
        std::sqrt(2 * gain * length),
        (space_.limits().largest(points[point], step).max(kNextToNothing) / step.abs().max(kNextToNothing)).minCoeff());
    const auto ticks = [&](double speed) { return (2 * std::sqrt(gain * length + speed * speed / 2) - speed) / gain; };
    std::vector<Passing> found;
    for (const double share : {1.0, 0.8, 0.6, 0.4}) {
      found.push_back({step * (share * fastest), ticks(share * fastest) - ticks(std::min(fastest, 1.0))});
    }
    return found;
  }

  /// The path's clock counts the plan's points.
  bool keep_if_quicker(TimedPath path) {
    const auto saved = std::ssize(plan_.points) + delay_ - std::ssize(path.points);
    if (path.points.empty() || saved <= 0) return false;
    const auto& clocks = path.leg_times;
    const StepRange untouched{
        static_cast<int>(std::ranges::lower_bound(clocks, plan_.untouched.from) - clocks.begin()),
        static_cast<int>(std::ranges::upper_bound(clocks, plan_.untouched.to) - clocks.begin()) - 1};
    const std::optional<int> delay = guard_delay(space_, path.points, touches_, untouched);
    if (!delay || *delay >= saved) return false;
    plan_.points = std::move(path.points);
    plan_.untouched = untouched;
    delay_ = *delay;
    return true;
  }

  FreeSpace& space_;
  const Transfer& transfer_;
  std::span<const Touch> touches_;
  TransferPlan& plan_;
  int delay_;
  Config most_;  ///< The change of step that a bridge may use.
};

/// A step that the guard will refuse at its planned speed, when it looks at it from the point `seen_from`.
struct FastStep {
  int step, seen_from;
  std::span<const Touch> touches;
};

/// Adds those of a range of the traced steps.
void find_fast_steps(const FreeSpace& space, StepRange steps, std::span<const Touch> touches,
                     std::vector<FastStep>& found) {
  // The guard looks as far ahead as the brake, which is about this long.
  constexpr int kBrakeSteps = 6;
  for (int first = steps.from; first < steps.to; first += kBrakeSteps) {
    const int seen_from = std::max(first - kBrakeSteps / 2, steps.from), end = std::min(first + kBrakeSteps, steps.to);
    if (!space.steps_blocker({first, end}, touches, first - seen_from)) continue;
    for (int step = first; step < end; ++step) {
      if (space.steps_blocker({step, step + 1}, touches, step - seen_from)) found.push_back({step, seen_from, touches});
    }
  }
}

/// About the highest rate at which the guard would pass it.
double clear_rate(FreeSpace& space, std::span<const Config> points, const FastStep& fast) {
  constexpr double kSlowing = 0.7, kCrawl = 0.15;
  const Config& seen_from = points[fast.seen_from];
  double rate = kSlowing;
  while (rate > kCrawl) {
    const auto at = [&](int steps) { return point_along(points, std::max(fast.step + 1 + steps * rate, 0.0)); };
    space.trace(std::array{seen_from, seen_from, at(-2), at(-1), at(0), at(1)});
    if (!space.steps_blocker({3, 4}, fast.touches, 3)) break;
    rate *= kSlowing;
  }
  return rate;
}

}  // namespace

std::optional<int> guard_delay(FreeSpace& space, std::span<const Config> points, std::span<const Touch> touches,
                               StepRange untouched) {
  const int last = static_cast<int>(points.size()) - 1;
  const int middle_ends = std::max(untouched.to, untouched.from);
  space.trace(points);
  std::vector<FastStep> too_fast;
  find_fast_steps(space, {0, untouched.from}, touches, too_fast);
  find_fast_steps(space, {untouched.from, middle_ends}, {}, too_fast);
  find_fast_steps(space, {middle_ends, last}, touches, too_fast);
  const auto blocked_at_any_speed = [&](const FastStep& fast) {
    return space.blocker_between(points[fast.step], points[fast.step + 1], fast.touches).has_value();
  };
  if (std::ranges::any_of(too_fast, blocked_at_any_speed)) return std::nullopt;
  double crawling = 0, braking = 0;
  for (const FastStep& fast : too_fast) {
    const int step = fast.step;
    const double rate = clear_rate(space, points, fast);
    const double ticks_to_rest = ((points[step + 1] - points[step]).abs() / space.limits().change()).maxCoeff();
    crawling += 1 / rate - 1;
    braking = std::max(braking, ticks_to_rest * (1 - rate) * (1 - rate));
  }
  return static_cast<int>(std::ceil(crawling + braking));
}

std::vector<Config> path_with_room(FreeSpace& space, float room, const Config& start, const Config& goal,
                                   std::span<const Config> known, std::uint64_t seed) {
  Surroundings surroundings = space.surroundings();
  surroundings.pad += room;
  FreeSpace roomy = space.among(surroundings);
  const auto way_out = [&](const Config& end, const auto& ahead) -> std::optional<Config> {
    if (!roomy.blocker_at(end)) return end;
    const auto found = std::ranges::find_if(ahead, [&](const Config& point) { return !roomy.blocker_at(point); });
    return found == ahead.end() ? std::nullopt : std::optional(*found);
  };
  const auto first = way_out(start, known), last = way_out(goal, std::views::reverse(known));
  if (!first || !last || space.blocker_between(start, *first) || space.blocker_between(*last, goal)) return {};
  std::vector<Config> corners = search_path(roomy, *first, *last, seed);
  if (corners.empty()) return {};
  const Config wound_goal = goal + (corners.back() - *last);
  if ((*first != start).any()) corners.insert(corners.begin(), start);
  if ((*last != goal).any()) corners.push_back(wound_goal);
  return corners;
}

void take_shortcuts(FreeSpace& space, const Transfer& transfer, std::span<const Touch> touches, int delay,
                    TransferPlan& plan) {
  Shortcuts shortcuts(space, transfer, touches, delay, plan);
  if (shortcuts.attempt(0, 1) && shortcuts.delay() == 0) return;
  // Windows of a half and then a quarter, each overlapping the one before.
  for (int parts = 2; parts <= 4; parts *= 2) {
    for (int half = 0; half < 2 * parts - 1; ++half)
      shortcuts.attempt(half / (2.0 * parts), (half + 2) / (2.0 * parts));
  }
}

}  // namespace duomind
