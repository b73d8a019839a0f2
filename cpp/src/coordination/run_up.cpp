#include "coordination/run_up.hpp"

#include "duomind/motion/step_limits.hpp"

namespace duomind {
namespace {

/// A gate is seen to open this many ticks before the arm's next free step.
constexpr int kReactionTicks = 2;
/// Waiting further back must save this many ticks, since it keeps the arm longer where others may want to be.
constexpr double kLeastTicksSaved = 0.5;

/// A move as motion along a line, in units in which the speed may change by 1 a tick.
class LineModel {
 public:
  LineModel(const Move& move, const StepLimits& limits) : places_{0} {
    for (std::size_t point = 1; point < move.points.size(); ++point) {
      const double speed = ((move.points[point] - move.points[point - 1]).abs() / limits.change()).maxCoeff();
      places_.push_back(places_.back() + std::max(speed, 1.0));
    }
  }

  /// For an arm that leaves the gate's line from rest as it opens: the tick at which it would have passed the first
  /// point, had it run at its planned speed all along. So less is sooner.
  [[nodiscard]] double delay(Ticket::Gate start, std::span<const Ticket::Gate> gates) const {
    const int last = static_cast<int>(places_.size()) - 1;
    int point = start.line;
    double place = places_[point], speed = 0;
    for (int tick = start.passed;; ++tick) {
      while (!gates.empty() && gates.front().passed + kReactionTicks <= tick) gates = gates.subspan(1);
      while (point < last && places_[point + 1] <= place) ++point;
      if (point == last) return tick - last;
      const double planned = places_[point + 1] - places_[point];
      if (gates.empty() && speed + 1 >= planned) return tick - point - (place - places_[point]) / planned;
      speed = std::min(speed + 1, planned);
      if (!gates.empty()) {
        const double room = places_[std::min(gates.front().line, last)] - place;
        speed = room > 0 ? std::min(speed, stoppable_step(room, 1)) : 0;
      }
      place += speed;
    }
  }

 private:
  std::vector<double> places_;
};

}  // namespace

std::optional<Ticket::Gate> find_run_up(const Move& move, const ArmModel& arm, std::span<const Ticket::Gate> gates) {
  // A longer run-up gains nothing, as no arm takes longer to gather speed.
  constexpr int kMostTicks = 40, kStride = 2;
  const LineModel model(move, StepLimits(arm));
  const Ticket::Gate first{std::min(gates.front().line, static_cast<int>(move.points.size()) - 1),
                           gates.front().passed + kReactionTicks};
  // A stroke of stepwise fingers takes longer than its one step, so it is made before any waiting.
  int earliest = std::max(first.line - kMostTicks, 0);
  for (const int stop : move.finger_stops)
    earliest = stop < gates.back().line ? std::max(earliest, stop + 1) : earliest;

  std::optional<Ticket::Gate> best;
  double least = model.delay(first, gates);
  const int latest = std::min(gates.back().passed, first.passed + kMostTicks);
  for (int line = first.line - 1; line >= earliest; line -= kStride) {
    const double to_beat = least - kLeastTicksSaved;
    for (int tick = first.passed - kMostTicks; tick <= latest; ++tick) {
      if (tick - line >= least) break;
      const double delay = model.delay({line, tick}, gates);
      if (delay >= std::min(least, to_beat)) continue;
      least = delay;
      best = {line, tick - kReactionTicks};
    }
  }
  return best;
}

}  // namespace duomind
