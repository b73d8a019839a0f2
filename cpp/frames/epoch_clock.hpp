#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "frames/edge_history.hpp"

namespace duomind {

/// Tells a reset of the publishers' clock from a late message, and new data from what was in flight at the reset.
class EpochClock {
 public:
  EpochClock(Stamp history, Stamp max_delay) : history_(history), max_delay_(max_delay) {}

  [[nodiscard]] std::uint64_t epoch() const { return epoch_; }
  [[nodiscard]] std::optional<Stamp> newest() const { return newest_; }
  void observe(Stamp stamp) { newest_ = std::max(newest_.value_or(stamp), stamp); }

  /// Each edge is judged against itself, because one publisher may lag far behind another.
  [[nodiscard]] bool is_reset(const EdgeHistory& edge, Stamp stamp) const {
    if (edge.empty()) return false;
    const Stamp behind = edge.newest_stamp() - stamp;
    return behind > max_delay_ && (behind > history_ || edge.size() - edge.index_at(stamp) > kMostOvertaken);
  }

  /// Whether `stamp` fits the clock as it stood before the last reset, and not as it runs now.
  [[nodiscard]] bool is_straggler(Stamp stamp) const {
    if (!jump_ || !newest_ || *newest_ - jump_->to > history_) return false;
    const Stamp ahead_of_new = stamp - *newest_;
    const Stamp behind_old = jump_->from - stamp;
    return ahead_of_new > max_delay_ && behind_old >= -max_delay_ && behind_old < std::min(ahead_of_new, history_);
  }

  /// Starts an epoch. `jump` says how the clock was seen to go back, if it was.
  struct Jump {
    Stamp from, to;
  };
  void restart(std::optional<Jump> jump) {
    ++epoch_;
    jump_ = jump;
    newest_ = jump ? std::optional(jump->to) : std::nullopt;
  }

 private:
  /// A slow publisher's messages can swap places over seconds, but only a few at a time.
  static constexpr std::size_t kMostOvertaken = 16;

  Stamp history_, max_delay_;
  std::uint64_t epoch_ = 0;
  std::optional<Stamp> newest_;
  std::optional<Jump> jump_;
};

}  // namespace duomind
