#pragma once

#include <cstdint>
#include <cstdlib>
#include <memory>

#include "duomind/frames/edge_history.hpp"

namespace duomind {

/// Follows the jumps in one edge's stamps. One sample cannot tell a reset of the clock from a wrong stamp, so the edge
/// takes the new time at once, and its earlier history is set aside in case that time goes on.
class ClockJumps {
 public:
  /// A slow publisher's messages can swap places over seconds, but only a few at a time.
  static constexpr std::size_t kFewSamples = 16;

  struct Limits {
    Stamp history, max_delay;
  };
  enum class Kind : std::uint8_t {
    kNone,     // in order, or merely late
    kForward,  // a gap, or a stamp in the future
    kBack,     // a reset, or a stamp in the past
    kResume,   // continues the history that was set aside
    kStray,    // belongs to that history, and is no newer, so it is ignored
  };

  [[nodiscard]] Kind classify(const EdgeHistory& edge, Stamp stamp, FrameId parent, const Limits& limits) const {
    const bool is_near = edge.empty() || std::abs(stamp - edge.newest_stamp()) <= limits.max_delay;
    return is_near ? Kind::kNone : classify_distant(edge, stamp, parent, limits);
  }

  /// Readies `edge` for a sample of that kind, which must not be a stray.
  void apply(Kind kind, EdgeHistory& edge, Stamp stamp) {
    if (kind != Kind::kNone) {
      jump(kind, edge, stamp);
    } else if (set_aside_ && ++samples_since_ > kFewSamples) {
      set_aside_.reset();
    }
  }

  /// The history from before the last jump. Null once the edge has kept to its new time for a few samples, or the
  /// whole tree has started over.
  [[nodiscard]] const EdgeHistory* set_aside() const { return jumped_ ? set_aside_.get() : nullptr; }
  /// Whether the last jump in this epoch was to an earlier time.
  [[nodiscard]] bool went_back() const { return went_back_; }
  void start_epoch() { jumped_ = went_back_ = false; }

 private:
  [[nodiscard]] Kind classify_distant(const EdgeHistory& edge, Stamp stamp, FrameId parent, const Limits& limits) const;
  void jump(Kind kind, EdgeHistory& edge, Stamp stamp);

  std::unique_ptr<EdgeHistory> set_aside_;
  std::uint32_t samples_since_ = 0;
  bool jumped_ = false, went_back_ = false;  // in this epoch
};

}  // namespace duomind
