// The cache's writing side. Reading is in transform_lookup.cpp.
#include "frames/transform_cache.hpp"

#include <limits>

#include "common/errors.hpp"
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
    : history_(to_nanoseconds(options.history, "history")),
      max_samples_(to_limit(options.max_samples, "max_samples")),
      max_frames_(to_limit(options.max_frames, "max_frames")),
      clock_(history_, to_nanoseconds(options.max_delay, "max_delay")) {}

void TransformCache::set(StampedTransform transform, bool is_static) { store({&transform, 1}, is_static); }

void TransformCache::ingest(std::string_view cdr, bool is_static) {
  std::vector<StampedTransform> transforms = decode_tf_message(cdr);
  store(transforms, is_static);
}

void TransformCache::store(std::span<StampedTransform> transforms, bool is_static) {
  for (StampedTransform& transform : transforms) check_and_normalise(transform);
  const std::scoped_lock lock(mutex_);

  // All that can be refused comes first, on a copy of the clock.
  EpochClock clock = clock_;
  bool is_reset = false;
  bool reshapes = false;
  links_.clear();
  for (const StampedTransform& transform : transforms) {
    FrameTree::Link link{kNoFrame, tree_.find(transform.child), transform.stamp};
    if (link.child != kNoFrame) {
      const Frame& frame = tree_[link.child];
      if (!frame.edge.empty() && tree_[frame.edge.parent()].name == transform.parent) link.parent = frame.edge.parent();
      if (!is_static && !frame.is_static && !is_reset && clock.is_reset(frame.edge, link.stamp)) {
        is_reset = true;
        clock.restart(EpochClock::Jump{frame.edge.newest_stamp(), link.stamp});
      }
    }
    links_.push_back(link);
  }

  const std::size_t known_frames = tree_.size();
  try {
    std::size_t kept = 0;
    for (std::size_t index = 0; index < transforms.size(); ++index) {
      FrameTree::Link link = links_[index];
      if (!is_static && clock.is_straggler(link.stamp)) continue;
      if (link.parent == kNoFrame) {
        reshapes = true;
        link.parent = tree_.find_or_add(transforms[index].parent, max_frames_);
        link.child = tree_.find_or_add(transforms[index].child, max_frames_);
      }
      if (kept != index) transforms[kept] = transforms[index];
      links_[kept++] = link;
    }
    links_.resize(kept);
    if (reshapes) tree_.refuse_cycles(links_, is_static, is_reset);
  } catch (const InputError&) {
    tree_.truncate(known_frames);
    throw;
  }

  if (is_reset) drop_moving_edges();
  for (std::size_t index = 0; index < links_.size(); ++index) {
    const auto [parent, child, stamp] = links_[index];
    Frame& frame = tree_[child];
    if (is_static || frame.is_static) frame.edge = {};
    frame.is_static = is_static;
    frame.edge.insert({stamp, parent, transforms[index].X_parent_child}, history_, max_samples_);
    if (!is_static) clock.observe(stamp);
  }
  clock_ = clock;
}

void TransformCache::drop_moving_edges() {
  for (FrameId id = 0; static_cast<std::size_t>(id) < tree_.size(); ++id) {
    if (!tree_[id].is_static) tree_[id].edge = {};
  }
}

void TransformCache::reset() {
  const std::scoped_lock lock(mutex_);
  drop_moving_edges();
  clock_.restart(std::nullopt);
}

void TransformCache::clear() {
  const std::scoped_lock lock(mutex_);
  tree_ = {};
  clock_.restart(std::nullopt);
}

}  // namespace duomind
