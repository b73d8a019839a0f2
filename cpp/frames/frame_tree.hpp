#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "frames/edge_history.hpp"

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
};

/// Named frames and the routes between them. Not thread-safe.
class FrameTree {
 public:
  [[nodiscard]] std::size_t size() const { return frames_.size(); }
  Frame& operator[](FrameId id) { return frames_[static_cast<std::size_t>(id)]; }
  const Frame& operator[](FrameId id) const { return frames_[static_cast<std::size_t>(id)]; }

  /// The frame of that name, or kNoFrame.
  [[nodiscard]] FrameId find(std::string_view name) const;
  /// As `find`, but throws a TransformError that lists the frames.
  [[nodiscard]] FrameId require(std::string_view name) const;
  /// Throws InputError for a bad name, or if there would be more than `most` frames.
  FrameId find_or_add(std::string_view name, std::size_t most);
  /// Forgets all but the first `count` frames, which must not refer to the others.
  void truncate(std::size_t count);
  /// In order of their bytes.
  [[nodiscard]] std::vector<std::string> names() const;

  /// The nearest frame that both descend from at `stamp`. Throws TransformError if there is none.
  FrameId common_ancestor(FrameId one, FrameId other, Stamp stamp);

  struct Link {
    FrameId parent, child;
    Stamp stamp;
  };
  /// Throws InputError if the links would close a loop with the present edges (or with the static ones alone).
  void refuse_cycles(std::span<const Link> links, bool is_static, bool static_edges_only);

 private:
  /// Where the name is in `slots_`, or else the empty slot where it belongs.
  [[nodiscard]] std::size_t slot_of(std::string_view name) const;

  std::vector<Frame> frames_;
  /// An open hash table of the frames by name, at most a quarter full. It is twice as fast as the standard one.
  std::vector<FrameId> slots_ = std::vector<FrameId>(4, kNoFrame);
  std::uint64_t walks_ = 0;
};

/// The name in quotes, cut short if it is too long to be one.
std::string quote_frame(std::string_view name);
std::string quote_edge(std::string_view parent, std::string_view child);

}  // namespace duomind
