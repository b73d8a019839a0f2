#include "duomind/frames/clock_jumps.hpp"

#include <algorithm>
#include <utility>

namespace duomind {

ClockJumps::Kind ClockJumps::classify_distant(const EdgeHistory& edge, Stamp stamp, FrameId parent,
                                              const Limits& limits) const {
  const Stamp behind = edge.newest_stamp() - stamp;
  if (set_aside_ && set_aside_->parent() == parent) {
    const Stamp past_aside = stamp - set_aside_->newest_stamp();
    if (past_aside > 0 && past_aside <= std::min(std::abs(behind), limits.history)) return Kind::kResume;
    // After a gap the edge still holds that time itself, and takes a late sample as usual.
    const bool is_held = edge.oldest_stamp() <= stamp && behind > 0;
    if (std::abs(past_aside) <= limits.max_delay) return is_held ? Kind::kNone : Kind::kStray;
  }
  if (behind < 0) return Kind::kForward;
  return behind > limits.history || edge.size() - edge.index_at(stamp) > kFewSamples ? Kind::kBack : Kind::kNone;
}

void ClockJumps::jump(Kind kind, EdgeHistory& edge, Stamp stamp) {
  // Of two wrong stamps in a row, the first must not displace the good history.
  const bool was_doubtful = set_aside_ && samples_since_ == 0 && went_back_;
  jumped_ = true;
  went_back_ = stamp < edge.newest_stamp();
  if (kind == Kind::kResume) {
    std::swap(edge, *set_aside_);
    samples_since_ = 1;
    return;
  }
  if (!was_doubtful) set_aside_ = std::make_unique<EdgeHistory>(edge);
  if (kind == Kind::kBack) edge = {};
  samples_since_ = 0;
}

}  // namespace duomind
