#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "duomind/frames/clock_jumps.hpp"
#include "duomind/frames/edge_history.hpp"

namespace duomind {

inline constexpr std::size_t kMaxFrameNameBytes = 255;

/// A frame, and the edge that joins it to its parent.
struct Frame {
  std::string name;
  EdgeHistory edge;
  bool is_static = false;
  bool was_a_parent = false;
  /// The last walk up the tree that passed through here.
  std::uint64_t walk = 0;
  ClockJumps jumps;
  /// While its stamps are far from the cache's present: that present, and the edge's first stamp since it last moved.
  struct Apart {
    Stamp present, since;
  };
  std::optional<Apart> apart;

  [[nodiscard]] bool is_moving() const { return !is_static && !edge.empty(); }
  void drop_history() {
    edge = {};
    jumps = {};
    apart.reset();
  }
};

/// tf2 drops one leading slash from each name that it receives, as ROS 1 drivers wrote them.
inline std::string_view without_slash(std::string_view name) { return name.starts_with('/') ? name.substr(1) : name; }

/// Named frames and the routes between them. Not thread-safe.
class FrameTree {
 public:
  [[nodiscard]] std::size_t size() const { return frames_.size(); }
  std::span<Frame> frames() { return frames_; }
  Frame& operator[](FrameId id) { return frames_[static_cast<std::size_t>(id)]; }
  const Frame& operator[](FrameId id) const { return frames_[static_cast<std::size_t>(id)]; }

  /// The frame of that name, or kNoFrame.
  [[nodiscard]] FrameId find(std::string_view name) const;
  /// As `find`, for a name in a query, which may have a leading slash.
  [[nodiscard]] FrameId resolve(std::string_view name) const;
  /// As `resolve`, but throws a TransformError that lists the frames.
  [[nodiscard]] FrameId require(std::string_view name) const;
  /// Throws InputError for a bad name, or if there would be more than `most` frames.
  FrameId find_or_add(std::string_view name, std::size_t most);
  /// Forgets all but the first `count` frames, which must not refer to the others.
  void truncate(std::size_t count);
  /// Forgets a frame that was never a parent. The last frame takes its id.
  void erase(FrameId id);
  /// In order of their bytes.
  [[nodiscard]] std::vector<std::string> names() const;

  /// The nearest frame that both descend from at `stamp`. Throws TransformError if there is none.
  FrameId common_ancestor(FrameId one, FrameId other, Stamp stamp);

  struct Link {
    FrameId parent, child;
    Stamp stamp;
    /// It only adds to the child's past, and leaves its present parent as it is.
    bool is_late = false;
  };
  /// Throws InputError if the links would close a loop with the present edges.
  void refuse_cycles(std::span<const Link> links, bool is_static);

 private:
  /// Where the name is in `slots_`, or else the empty slot where it belongs.
  [[nodiscard]] std::size_t slot_of(std::string_view name) const;
  void rehash(std::size_t slots);

  std::vector<Frame> frames_;
  /// An open hash table of the frames by name, at most a quarter full. It is twice as fast as the standard one.
  std::vector<FrameId> slots_ = std::vector<FrameId>(4, kNoFrame);
  std::uint64_t walks_ = 0;
};

/// The name in quotes, cut short if it is too long to be one.
std::string quote_frame(std::string_view name);
std::string quote_edge(std::string_view parent, std::string_view child);

}  // namespace duomind
