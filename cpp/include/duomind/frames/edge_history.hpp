#pragma once

#include <cstddef>
#include <vector>

#include "duomind/frames/transform.hpp"

namespace duomind {

using FrameId = int;
inline constexpr FrameId kNoFrame = -1;

/// Each sample names its parent, so the past stays right when a frame is handed from one parent to another.
struct EdgeSample {
  Stamp stamp = 0;
  FrameId parent = kNoFrame;
  Transform X_parent_child;
};

/// One frame's samples, oldest first, in a ring that grows to what the limits keep.
class EdgeHistory {
 public:
  [[nodiscard]] bool empty() const { return size_ == 0; }
  [[nodiscard]] std::size_t size() const { return size_; }
  const EdgeSample& operator[](std::size_t index) const { return ring_[(first_ + index) & mask_]; }
  [[nodiscard]] Stamp oldest_stamp() const { return ring_[first_].stamp; }
  [[nodiscard]] Stamp newest_stamp() const { return newest_stamp_; }
  /// The parent in the newest sample, or kNoFrame.
  [[nodiscard]] FrameId parent() const { return parent_; }

  /// The last sample at or before `stamp`, or the oldest if there is none. The history must not be empty.
  [[nodiscard]] std::size_t index_at(Stamp stamp) const;
  [[nodiscard]] FrameId parent_at(Stamp stamp) const { return reparented_ ? (*this)[index_at(stamp)].parent : parent_; }

  /// Adds a sample in order of time, in place of any with the same stamp. Keeps `span` nanoseconds, and `most` samples.
  void insert(const EdgeSample& sample, Stamp span, std::size_t most);
  void renumber_parent(FrameId from, FrameId to) {
    for (EdgeSample& sample : ring_) sample.parent = sample.parent == from ? to : sample.parent;
    if (parent_ == from) parent_ = to;
  }

 private:
  EdgeSample& slot(std::size_t index) { return ring_[(first_ + index) & mask_]; }
  void drop_oldest();
  void grow();

  std::vector<EdgeSample> ring_;
  std::size_t first_ = 0, size_ = 0, mask_ = 0;
  // Copied from the newest sample, so that finding a route touches no ring.
  Stamp newest_stamp_ = 0;
  FrameId parent_ = kNoFrame;
  bool reparented_ = false;
};

}  // namespace duomind
