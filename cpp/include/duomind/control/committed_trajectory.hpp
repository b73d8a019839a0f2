#pragma once

#include <vector>

#include "duomind/geometry/separation.hpp"
#include "duomind/motion/trajectory.hpp"

namespace duomind {

/// One arm's motion from the recent past through to rest, and the space that it sweeps. It never allocates.
class CommittedTrajectory {
 public:
  /// Control points. The longest brake takes under half of this.
  static constexpr int kCapacity = 96;

  explicit CommittedTrajectory(const ArmModel& arm);

  void rest_at(const Config& config, Tick now);
  /// Takes from `old` all that is settled: its points from `tail` to the one after `now`.
  void branch_from(const CommittedTrajectory& old, Tick tail, Tick now);
  /// False if there is no room.
  bool push(const Config& point);
  /// Works out the swept space, once all points are in.
  void trace();
  void carry(const Body& load);
  /// Moves the commands and the swept space, but not the points, to where a compliant arm has yielded.
  void shift(const Config& offset);
  [[nodiscard]] const Config& offset() const { return offset_; }
  [[nodiscard]] bool shifted() const { return (offset_ != 0).any(); }

  [[nodiscard]] const Config& point(Tick tick) const {
    return points_[std::clamp<Tick>(tick - first_ + 1, 0, std::ssize(points_) - 1)];
  }
  /// From the point before to this tick's.
  [[nodiscard]] Config step(Tick tick) const { return point(tick) - point(tick - 1); }
  [[nodiscard]] const Config& end() const { return points_.back(); }
  [[nodiscard]] const Config& command(Tick tick) const { return sweep_.sample(index(tick)); }
  /// The first tick at which the command is the end.
  [[nodiscard]] Tick rest_tick() const { return first_ + std::ssize(points_) - 1; }
  [[nodiscard]] bool moving(Tick now) const { return now < rest_tick() && points_.size() > 2; }

  [[nodiscard]] Stretch from(Tick tail, Tick now) const {
    return Stretch{&sweep_, {index(tail), sweep_.all().to}, index(now)}.with_stops();
  }
  [[nodiscard]] Stretch at_rest() const { return {&sweep_, {sweep_.all().to - 1, sweep_.all().to}}; }
  [[nodiscard]] std::vector<Config> points_from(Tick tick, std::vector<Config> storage) const;

 private:
  [[nodiscard]] int index(Tick tick) const {
    return static_cast<int>(std::clamp<Tick>(tick - first_, 0, sweep_.all().to - 1));
  }

  Tick first_ = 0;              ///< That of the sweep's first sample.
  std::vector<Config> points_;  ///< From the tick before that.
  Config offset_ = Config::Zero();
  std::vector<Config> shifted_points_;
  Sweep sweep_;
};

}  // namespace duomind
