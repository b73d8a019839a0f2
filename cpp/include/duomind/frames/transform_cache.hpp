#pragma once

#include <mutex>
#include <optional>

#include "duomind/frames/frame_tree.hpp"

namespace duomind {

struct TransformCacheOptions {
  /// Seconds kept for each edge, counting back from its newest sample.
  double history = 10.0;
  /// Seconds by which a sample may trail its edge's newest and never be taken for a jump of its clock.
  double max_delay = 1.0;
  /// For each edge.
  std::int64_t max_samples = 16'384;
  std::int64_t max_frames = 10'000;
};

struct TransformQuery {
  /// Without one, each edge gives its newest sample.
  std::optional<Stamp> stamp = {};
  /// Seconds that an edge's nearest sample may lie from `stamp`, or else from `now`, or else from the cache's present.
  std::optional<double> max_age = {};
  std::optional<Stamp> now = {};
};

/// The recent history of a tree of frames, as /tf publishes it. Any thread may call any method. There is one lock, and
/// no caller's code runs under it. A transform that is refused changes nothing.
class TransformCache {
 public:
  explicit TransformCache(const TransformCacheOptions& options = {});

  void set(StampedTransform transform, bool is_static = false);
  /// Stores the transforms of one CDR-encoded tf2_msgs/TFMessage. Readers see them all at once. If some are refused,
  /// it stores the others and then throws InputError. A message that cannot be decoded stores nothing.
  void ingest(std::string_view cdr, bool is_static = false);

  /// X_parent_child, for any two connected frames. Throws TransformError, or StaleTransformError for an old edge.
  [[nodiscard]] Transform lookup(std::string_view parent, std::string_view child,
                                 const TransformQuery& query = {}) const;
  /// One transform for each child, with no write in between.
  [[nodiscard]] std::vector<Transform> lookup_many(std::string_view parent, std::span<const std::string_view> children,
                                                   const TransformQuery& query = {}) const;

  /// For each child, the latest time for which all edges between it and the parent have data: the largest stamp if they
  /// are all static, and nothing if the two are not connected. `now` chooses for an edge whose stamps have just jumped.
  [[nodiscard]] std::vector<std::optional<Stamp>> stamps(std::string_view parent,
                                                         std::span<const std::string_view> children,
                                                         std::optional<Stamp> now = {}) const;

  [[nodiscard]] std::vector<std::string> frames() const;
  /// Rises when the clock of the whole tree goes back, and on `reset` and `clear`.
  [[nodiscard]] std::uint64_t epoch() const;
  /// Of any moving edge in this epoch.
  [[nodiscard]] std::optional<Stamp> newest_stamp() const;

  /// Drops the edge to its parent, and its name too unless it has been a parent itself. An unknown name is ignored.
  void forget(std::string_view frame);
  /// Starts a new epoch, keeping static edges and the names of frames.
  void reset();
  /// Starts a new epoch, keeping nothing.
  void clear();

 private:
  /// Stores all or, if it throws, none.
  void store(std::span<const StampedTransform> transforms, bool is_static);
  void link(std::span<const StampedTransform> transforms, bool is_static);
  void advance_present(Frame& frame, Stamp stamp);
  void follow_distant_stamp(Frame& frame, Stamp stamp);
  [[nodiscard]] bool all_went_back() const;
  [[nodiscard]] bool most_went_back() const;
  void start_epoch(std::optional<Stamp> present);

  ClockJumps::Limits limits_;
  std::size_t max_samples_, max_frames_;

  // Held for about a microsecond. A reader-writer lock costs more, and lets readers starve the writer.
  mutable std::mutex mutex_;
  mutable FrameTree tree_;  // Lookups mark their trail in it.
  std::uint64_t epoch_ = 0;
  /// The newest stamp, but for those of an edge that is on another clock than the rest.
  std::optional<Stamp> present_;
  std::vector<FrameTree::Link> links_;  // Kept between writes only for its memory.
};

/// Throws InputError unless the stamp is small enough for the difference of any two to fit in 64 bits.
void check_stamp(Stamp stamp);
/// Throws an InputError that names `option` if `seconds` is negative or NaN. Infinity gives the longest span.
Stamp to_nanoseconds(double seconds, const char* option);

}  // namespace duomind
