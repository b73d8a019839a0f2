// The cache's writing side. Reading is in transform_lookup.cpp.
#include "duomind/frames/transform_cache.hpp"

#include <algorithm>
#include <limits>

#include "duomind/common/errors.hpp"
#include "frames/tf_message.hpp"
#include "frames/transform_math.hpp"

namespace duomind {
namespace {

constexpr Stamp kStampLimit = Stamp{1} << 62U;
constexpr double kMetreLimit = 1e12;
/// Wide enough for a quaternion typed with two decimals.
constexpr double kSquaredNormTolerance = 0.025;

std::size_t to_limit(std::int64_t count, const char* option) {
  if (count < 2) throw InputError(std::string(option) + " must be at least 2, not " + std::to_string(count));
  return static_cast<std::size_t>(count);
}

[[noreturn]] void refuse(const StampedTransform& transform, const std::string& cause) {
  throw InputError("transform " + quote_edge(transform.parent, transform.child) + ": " + cause);
}

void check_and_normalise(StampedTransform& transform) {
  transform.parent = without_slash(transform.parent);
  transform.child = without_slash(transform.child);
  if (transform.stamp == kMalformedStamp) refuse(transform, "its stamp's nanosec is a whole second or more");
  check_stamp(transform.stamp);
  auto& [p, q] = transform.X_parent_child;
  if (!(std::abs(p.x) + std::abs(p.y) + std::abs(p.z) < kMetreLimit)) {
    refuse(transform, "xyz must be finite, and under 1e12 m");
  }
  const double squared_norm = dot(q, q);
  if (!(std::abs(squared_norm - 1) <= kSquaredNormTolerance)) {
    refuse(transform, "xyzw must be a unit quaternion, but its length is " + std::to_string(std::sqrt(squared_norm)));
  }
  const double scale = 1 / std::sqrt(squared_norm);
  q = {q.x * scale, q.y * scale, q.z * scale, q.w * scale};
  if (transform.parent == transform.child) refuse(transform, "a frame cannot be its own parent");
}

}  // namespace

void check_stamp(Stamp stamp) {
  if (stamp <= -kStampLimit || stamp >= kStampLimit) {
    throw InputError("a stamp must be within 2^62 nanoseconds of zero, not " + std::to_string(stamp));
  }
}

Stamp to_nanoseconds(double seconds, const char* option) {
  if (!(seconds >= 0)) throw InputError(std::string(option) + " must be 0 s or more, not " + std::to_string(seconds));
  return seconds < 9e9 ? std::llrint(seconds * 1e9) : std::numeric_limits<Stamp>::max();
}

TransformCache::TransformCache(const TransformCacheOptions& options)
    : limits_{to_nanoseconds(options.history, "history"), to_nanoseconds(options.max_delay, "max_delay")},
      max_samples_(to_limit(options.max_samples, "max_samples")),
      max_frames_(to_limit(options.max_frames, "max_frames")) {}

void TransformCache::set(StampedTransform transform, bool is_static) {
  check_stamp(transform.stamp);
  check_and_normalise(transform);
  const std::scoped_lock lock(mutex_);
  store({&transform, 1}, is_static);
}

void TransformCache::ingest(std::string_view cdr, bool is_static) {
  std::vector<StampedTransform> transforms = decode_tf_message(cdr);
  std::size_t refused = 0;
  std::string first_cause;
  const auto note = [&](const InputError& error) {
    if (refused++ == 0) first_cause = error.what();
  };

  std::size_t kept = 0;
  for (StampedTransform& transform : transforms) {
    try {
      check_and_normalise(transform);
      if (refused > 0) transforms[kept] = transform;
      ++kept;
    } catch (const InputError& error) {
      note(error);
    }
  }
  transforms.resize(kept);

  const std::scoped_lock lock(mutex_);
  try {
    // Together, transforms may turn an edge round, where the first alone would close a cycle.
    store(transforms, is_static);
  } catch (const InputError&) {
    for (const StampedTransform& transform : transforms) {
      try {
        store({&transform, 1}, is_static);
      } catch (const InputError& error) {
        note(error);
      }
    }
  }
  if (refused == 0) return;
  throw InputError(first_cause + (refused > 1 ? " (and " + std::to_string(refused - 1) + " more were refused)" : ""));
}

void TransformCache::link(std::span<const StampedTransform> transforms, bool is_static) {
  const std::size_t known_frames = tree_.size();
  bool reshapes = false;
  links_.clear();
  try {
    for (const StampedTransform& transform : transforms) {
      FrameId child = tree_.find(transform.child);
      FrameId parent = child == kNoFrame ? kNoFrame : tree_[child].edge.parent();
      if (parent == kNoFrame || tree_[parent].name != transform.parent) {
        reshapes = true;
        parent = tree_.find_or_add(transform.parent, max_frames_);
        child = tree_.find_or_add(transform.child, max_frames_);
      }
      links_.push_back({parent, child, transform.stamp});
    }
    if (!reshapes) return;
    for (FrameTree::Link& link : links_) {
      const Frame& frame = tree_[link.child];
      if (is_static || !frame.is_moving()) continue;
      const ClockJumps::Kind kind = frame.jumps.classify(frame.edge, link.stamp, link.parent, limits_);
      link.is_late = kind == ClockJumps::Kind::kStray ||
                     (kind == ClockJumps::Kind::kNone && link.stamp < frame.edge.newest_stamp());
    }
    tree_.refuse_cycles(links_, is_static);
  } catch (const InputError&) {
    tree_.truncate(known_frames);
    throw;
  }
}

void TransformCache::store(std::span<const StampedTransform> transforms, bool is_static) {
  link(transforms, is_static);
  std::optional<Stamp> back_to;
  for (std::size_t index = 0; index < links_.size(); ++index) {
    const FrameTree::Link& link = links_[index];
    Frame& frame = tree_[link.child];
    if (is_static || frame.is_static) frame.drop_history();
    frame.is_static = is_static;
    const ClockJumps::Kind kind = frame.jumps.classify(frame.edge, link.stamp, link.parent, limits_);
    if (kind == ClockJumps::Kind::kStray) continue;
    if (kind == ClockJumps::Kind::kBack) back_to = link.stamp;
    frame.jumps.apply(kind, frame.edge, link.stamp);
    frame.edge.insert({link.stamp, link.parent, transforms[index].X_parent_child}, limits_.history, max_samples_);
    if (!is_static) advance_present(frame, link.stamp);
  }
  if (back_to && all_went_back()) start_epoch(back_to);
}

void TransformCache::advance_present(Frame& frame, Stamp stamp) {
  if (!present_ || std::abs(stamp - *present_) <= limits_.max_delay) {
    present_ = std::max(present_.value_or(stamp), stamp);
    frame.apart.reset();
  } else if (stamp == frame.edge.newest_stamp()) {
    follow_distant_stamp(frame, stamp);
  }
}

/// The present moves to another clock only once that has run for `max_delay` while the present stood still.
void TransformCache::follow_distant_stamp(Frame& frame, Stamp stamp) {
  const Stamp present = present_.value_or(stamp);
  if (!frame.apart || frame.apart->present != present || stamp < frame.apart->since) frame.apart = {present, stamp};
  if (stamp - frame.apart->since <= limits_.max_delay) return;
  present_ = stamp;
  frame.apart.reset();
  if (stamp > present || !frame.jumps.went_back() || !most_went_back()) return;

  // The clock was reset, and some frames of the last run have not come back. A slow one may not be due yet.
  for (Frame& other : tree_.frames()) {
    if (!other.is_moving() || other.jumps.went_back() || other.edge.size() < 2) continue;
    const Stamp newest = other.edge.newest_stamp();
    const Stamp period = newest - other.edge[other.edge.size() - 2].stamp;
    if (newest - stamp > limits_.max_delay && 2 * period < limits_.max_delay) other.drop_history();
  }
  start_epoch(stamp);
}

bool TransformCache::all_went_back() const {
  return std::ranges::all_of(tree_.frames(),
                             [](const Frame& frame) { return !frame.is_moving() || frame.jumps.went_back(); });
}

bool TransformCache::most_went_back() const {
  const auto went_back =
      std::ranges::count_if(tree_.frames(), [](const Frame& frame) { return frame.jumps.went_back(); });
  return 2 * went_back > std::ranges::count_if(tree_.frames(), &Frame::is_moving);
}

void TransformCache::start_epoch(std::optional<Stamp> present) {
  ++epoch_;
  present_ = present;
  for (Frame& frame : tree_.frames()) frame.jumps.start_epoch();
}

void TransformCache::forget(std::string_view frame) {
  const std::scoped_lock lock(mutex_);
  const FrameId id = tree_.resolve(frame);
  if (id == kNoFrame) return;
  tree_[id].drop_history();
  tree_[id].is_static = false;
  if (!tree_[id].was_a_parent) tree_.erase(id);
}

void TransformCache::reset() {
  const std::scoped_lock lock(mutex_);
  for (Frame& frame : tree_.frames()) {
    if (!frame.is_static) frame.drop_history();
  }
  start_epoch(std::nullopt);
}

void TransformCache::clear() {
  const std::scoped_lock lock(mutex_);
  tree_ = {};
  start_epoch(std::nullopt);
}

}  // namespace duomind
