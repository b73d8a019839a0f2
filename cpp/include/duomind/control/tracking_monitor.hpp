#pragma once

#include <array>
#include <optional>
#include <vector>

#include "duomind/control/committed_trajectory.hpp"

namespace duomind {

/// Compares one arm's measured state with its recent commands, and keeps the last second of both.
class TrackingMonitor {
 public:
  /// State may be this many ticks old, or the arm this far behind its command.
  static constexpr int kMaxLag = 5;
  static constexpr int kRecordLength = 50;

  struct Record {
    Stamp stamp;
    Config measured, commanded;
  };
  struct Comparison {
    bool within_bound;
    double lag;    ///< In ticks.
    double error;  ///< Of the body that is worst off [m].
  };

  void reset(const Config& config);
  /// Takes in the commands up to `now`, `elapsed` ticks after the last call.
  void advance(const CommittedTrajectory& committed, Tick now, Tick elapsed);
  /// Adds `change` to the commands that it remembers.
  void shift(const Config& change);
  /// The command `age` ticks ago.
  [[nodiscard]] Config command(double age) const;
  /// Judges against the command `age` ticks ago or, without it, the one that matches best.
  [[nodiscard]] Comparison judge(const Sweep& sweep, const Config& measured, std::optional<double> age) const;

  void record(Stamp stamp, const Config& measured);
  /// Oldest first.
  [[nodiscard]] std::vector<Record> records() const;

 private:
  [[nodiscard]] double best_match(const Config& measured) const;
  [[nodiscard]] Comparison judge_at(const Sweep& sweep, const Config& measured, double lag) const;

  std::array<Config, kMaxLag + 2> commands_;  ///< Newest first.
  std::array<Record, kRecordLength> records_{};
  Tick record_count_ = 0;
};

}  // namespace duomind
