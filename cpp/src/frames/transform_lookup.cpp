// The cache's reading side.
#include <algorithm>
#include <array>
#include <charconv>
#include <limits>

#include "duomind/common/errors.hpp"
#include "duomind/frames/transform_cache.hpp"
#include "frames/transform_math.hpp"

namespace duomind {
namespace {

constexpr std::size_t kEdgesAtOnce = 12;
constexpr Stamp kLatest = std::numeric_limits<Stamp>::max();

std::string seconds(Stamp nanoseconds) {
  std::array<char, 48> text{};
  const auto written = std::to_chars(text.data(), text.data() + text.size(), static_cast<double>(nanoseconds) / 1e9,
                                     std::chars_format::fixed);
  return std::string(text.data(), written.ptr) + " s";
}

/// An edge's pose lies `share` of the way between two samples, or is the first if there is no second.
struct Bracket {
  const Transform *from, *to;
  double share;
};

Bracket hold(const EdgeSample& sample) { return {&sample.X_parent_child, nullptr, 0}; }

/// Just after a jump in the edge's stamps, the history that was set aside serves a query that is nearer to it in time.
const EdgeHistory& history_near(const Frame& frame, Stamp time, Stamp stamp) {
  const EdgeHistory& edge = frame.edge;
  const EdgeHistory* aside = frame.jumps.set_aside();
  if (aside == nullptr || (edge.oldest_stamp() <= stamp && stamp <= edge.newest_stamp())) return edge;
  const bool is_nearer = std::abs(time - aside->newest_stamp()) < std::abs(time - edge.newest_stamp());
  return is_nearer && aside->parent_at(stamp) == edge.parent_at(stamp) ? *aside : edge;
}

/// Answers one query, under the cache's lock.
class Lookup {
 public:
  Lookup(FrameTree& tree, std::optional<Stamp> present, const TransformQuery& query)
      : tree_(tree),
        stamp_(query.stamp.value_or(kLatest)),
        reference_(query.stamp.value_or(query.now.value_or(present.value_or(0)))),
        knows_time_(query.stamp || query.now) {
    check_stamp(reference_);
    if (query.max_age) max_age_ = to_nanoseconds(*query.max_age, "max_age");
  }

  Transform between(FrameId parent, FrameId child) {
    const FrameId ancestor = tree_.common_ancestor(parent, child, stamp_);
    const Transform X_ancestor_child = climb(child, ancestor);
    return parent == ancestor ? X_ancestor_child : inverse(climb(parent, ancestor)) * X_ancestor_child;
  }

 private:
  [[nodiscard]] Transform climb(FrameId id, FrameId ancestor) const {
    Transform X_reached_start;
    std::array<Bracket, kEdgesAtOnce> brackets;
    while (id != ancestor) {
      // Finding the samples of several edges before using any lets their cache misses overlap.
      std::size_t count = 0;
      for (; id != ancestor && count < kEdgesAtOnce; id = tree_[id].edge.parent_at(stamp_)) {
        brackets[count++] = bracket(tree_[id]);
      }
      for (const auto& [from, to, share] : std::span(brackets).first(count)) {
        X_reached_start = (to == nullptr ? *from : interpolate(*from, *to, share)) * X_reached_start;
      }
    }
    return X_reached_start;
  }

  /// If the caller gives no time, an edge that leads the cache's present, or has just restarted, is its own clock.
  [[nodiscard]] Stamp reference_for(const Frame& frame) const {
    if (knows_time_ || !frame.apart) return reference_;
    const Stamp newest = frame.edge.newest_stamp();
    const bool restarted = frame.jumps.went_back() && frame.apart->present == reference_ && newest > frame.apart->since;
    return restarted ? newest : std::max(reference_, newest);
  }

  [[nodiscard]] Bracket bracket(const Frame& frame) const {
    if (frame.is_static) return hold(frame.edge[0]);
    const bool has_choice = frame.jumps.set_aside() != nullptr && (stamp_ != kLatest || max_age_);
    const EdgeHistory& edge = has_choice ? history_near(frame, reference_for(frame), stamp_) : frame.edge;
    if (stamp_ >= edge.newest_stamp()) {
      const Stamp age = reference_for(frame) - edge.newest_stamp();
      // A stamp from a clock that runs ahead would otherwise look fresh for as long as it leads.
      if (max_age_ ? std::abs(age) > *max_age_ : stamp_ != kLatest && age > 0) refuse_age(frame, age);
      return hold(edge[edge.size() - 1]);
    }
    if (stamp_ < edge.oldest_stamp()) refuse_past(frame, edge);

    const std::size_t index = edge.index_at(stamp_);
    const EdgeSample& before = edge[index];
    const EdgeSample& after = edge[index + 1];
    const Stamp since = stamp_ - before.stamp;
    // Poses in two different parents cannot be blended, so the earlier one holds.
    const bool blends = before.parent == after.parent;
    if (max_age_ && (blends ? std::min(since, after.stamp - stamp_) : since) > *max_age_) refuse_age(frame, since);
    if (!blends) return hold(before);
    return {&before.X_parent_child, &after.X_parent_child,
            static_cast<double>(since) / static_cast<double>(after.stamp - before.stamp)};
  }

  [[nodiscard]] std::string describe(const Frame& frame) const {
    return "transform " + quote_edge(tree_[frame.edge.parent_at(stamp_)].name, frame.name);
  }

  [[noreturn]] void refuse_age(const Frame& frame, Stamp age) const {
    throw StaleTransformError(
        describe(frame) + " is " + seconds(std::abs(age)) + (age < 0 ? " in the future at " : " old at ") +
        seconds(reference_) +
        (max_age_ ? "; max_age is " + seconds(*max_age_) : "; give max_age to accept a sample older than the stamp"));
  }

  [[noreturn]] void refuse_past(const Frame& frame, const EdgeHistory& edge) const {
    throw TransformError(describe(frame) + " has no data at " + seconds(stamp_) + "; its history runs from " +
                         seconds(edge.oldest_stamp()) + " to " + seconds(edge.newest_stamp()));
  }

  FrameTree& tree_;
  Stamp stamp_;
  /// The time that ages are measured from.
  Stamp reference_;
  bool knows_time_;
  std::optional<Stamp> max_age_;
};

}  // namespace

Transform TransformCache::lookup(std::string_view parent, std::string_view child, const TransformQuery& query) const {
  const std::scoped_lock lock(mutex_);
  const FrameId parent_id = tree_.require(parent);
  return Lookup(tree_, present_, query).between(parent_id, tree_.require(child));
}

std::vector<Transform> TransformCache::lookup_many(std::string_view parent, std::span<const std::string_view> children,
                                                   const TransformQuery& query) const {
  std::vector<Transform> transforms;
  transforms.reserve(children.size());
  const std::scoped_lock lock(mutex_);
  Lookup lookup(tree_, present_, query);
  // A cell with no objects asks for nothing, from a cache that may never have heard of the parent.
  const FrameId parent_id = children.empty() ? kNoFrame : tree_.require(parent);
  for (const std::string_view child : children) transforms.push_back(lookup.between(parent_id, tree_.require(child)));
  return transforms;
}

std::vector<std::optional<Stamp>> TransformCache::stamps(std::string_view parent,
                                                         std::span<const std::string_view> children,
                                                         std::optional<Stamp> now) const {
  if (now) check_stamp(*now);
  std::vector<std::optional<Stamp>> found(children.size());
  const std::scoped_lock lock(mutex_);
  const FrameId parent_id = tree_.resolve(parent);
  for (std::size_t index = 0; index < children.size() && parent_id != kNoFrame; ++index) {
    const FrameId child_id = tree_.resolve(children[index]);
    if (child_id == kNoFrame) continue;
    try {
      const FrameId ancestor = tree_.common_ancestor(parent_id, child_id, kLatest);
      Stamp common = kLatest;
      for (FrameId id : {parent_id, child_id}) {
        for (; id != ancestor; id = tree_[id].edge.parent_at(kLatest)) {
          const Frame& frame = tree_[id];
          if (frame.is_static) continue;
          common = std::min(common, (now ? history_near(frame, *now, kLatest) : frame.edge).newest_stamp());
        }
      }
      found[index] = common;
    } catch (const TransformError&) {
      continue;  // They are not connected.
    }
  }
  return found;
}

std::vector<std::string> TransformCache::frames() const {
  const std::scoped_lock lock(mutex_);
  return tree_.names();
}

std::uint64_t TransformCache::epoch() const {
  const std::scoped_lock lock(mutex_);
  return epoch_;
}

std::optional<Stamp> TransformCache::newest_stamp() const {
  const std::scoped_lock lock(mutex_);
  std::optional<Stamp> newest;
  for (const Frame& frame : tree_.frames()) {
    if (frame.is_moving()) newest = std::max(newest.value_or(frame.edge.newest_stamp()), frame.edge.newest_stamp());
  }
  return newest;
}

}  // namespace duomind
