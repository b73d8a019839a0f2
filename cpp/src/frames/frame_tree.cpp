#include "duomind/frames/frame_tree.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <unordered_map>

#include "duomind/common/errors.hpp"

namespace duomind {
namespace {

constexpr std::size_t kMostListed = 60;

/// Whether the bytes are UTF-8 without a zero: shortest forms only, no surrogates, nothing past U+10FFFF.
bool is_text(std::string_view bytes) {
  constexpr std::array<unsigned, 5> kLeastCode{1, 0, 0x80, 0x800, 0x10000};
  for (std::size_t next = 0; next < bytes.size();) {
    const auto lead = static_cast<unsigned char>(bytes[next++]);
    const auto length = static_cast<unsigned>(std::countl_one(lead));
    if (length == 1 || length > 4) return false;
    unsigned code = lead & (0x7fU >> length);
    for (unsigned read = 1; read < length; ++read) {
      const unsigned byte = next < bytes.size() ? static_cast<unsigned char>(bytes[next++]) : 0U;
      if (byte >> 6U != 2) return false;
      code = code << 6U | (byte & 0x3fU);
    }
    if (code < kLeastCode[length] || code > 0x10ffff || (code >= 0xd800 && code < 0xe000)) return false;
  }
  return true;
}

std::string list(std::span<const std::string> names, const char* separator) {
  std::string text;
  for (const std::string& name : names.first(std::min(names.size(), kMostListed))) {
    text += (text.empty() ? "" : separator) + quote_frame(name);
  }
  return names.size() > kMostListed ? text + " and " + std::to_string(names.size() - kMostListed) + " more" : text;
}

}  // namespace

std::string quote_frame(std::string_view name) {
  std::string shown(name.substr(0, kMaxFrameNameBytes));
  std::ranges::replace(shown, '\0', '?');
  return "'" + shown + (name.size() > kMaxFrameNameBytes ? "...'" : "'");
}

std::string quote_edge(std::string_view parent, std::string_view child) {
  return quote_frame(parent) + " -> " + quote_frame(child);
}

std::size_t FrameTree::slot_of(std::string_view name) const {
  const std::size_t mask = slots_.size() - 1;
  std::size_t slot = std::hash<std::string_view>{}(name)&mask;
  while (slots_[slot] != kNoFrame && (*this)[slots_[slot]].name != name) slot = (slot + 1) & mask;
  return slot;
}

void FrameTree::rehash(std::size_t slots) {
  slots_.assign(slots, kNoFrame);
  for (FrameId id = 0; static_cast<std::size_t>(id) < size(); ++id) slots_[slot_of((*this)[id].name)] = id;
}

FrameId FrameTree::find(std::string_view name) const { return slots_[slot_of(name)]; }

FrameId FrameTree::resolve(std::string_view name) const {
  const FrameId id = find(name);
  return id != kNoFrame ? id : find(without_slash(name));
}

FrameId FrameTree::require(std::string_view name) const {
  if (const FrameId id = resolve(name); id != kNoFrame) return id;
  throw TransformError("unknown frame " + quote_frame(name) +
                       (frames_.empty() ? "; the cache is empty" : "; the frames are " + list(names(), ", ")));
}

FrameId FrameTree::find_or_add(std::string_view name, std::size_t most) {
  if (const FrameId id = find(name); id != kNoFrame) return id;
  if (name.empty() || name.size() > kMaxFrameNameBytes || !is_text(name)) {
    throw InputError("a frame name must be 1 to " + std::to_string(kMaxFrameNameBytes) +
                     " bytes of UTF-8 without a zero byte, not " + quote_frame(name));
  }
  if (size() >= most) {
    throw InputError("no room for frame " + quote_frame(name) + ": max_frames is " + std::to_string(most));
  }
  if (4 * size() >= slots_.size()) rehash(2 * slots_.size());
  frames_.emplace_back().name = name;
  return slots_[slot_of(name)] = static_cast<FrameId>(size() - 1);
}

void FrameTree::truncate(std::size_t count) {
  // Going newest first leaves no hole in the probe sequence of a name that stays.
  for (; size() > count; frames_.pop_back()) slots_[slot_of(frames_.back().name)] = kNoFrame;
}

void FrameTree::erase(FrameId id) {
  if (frames_.back().was_a_parent) {
    for (Frame& frame : frames_) frame.edge.renumber_parent(static_cast<FrameId>(size() - 1), id);
  }
  std::swap((*this)[id], frames_.back());
  frames_.pop_back();
  rehash(slots_.size());
}

std::vector<std::string> FrameTree::names() const {
  std::vector<std::string> names;
  names.reserve(size());
  for (const Frame& frame : frames_) names.push_back(frame.name);
  std::ranges::sort(names);
  return names;
}

FrameId FrameTree::common_ancestor(FrameId one, FrameId other, Stamp stamp) {
  // The two climb in turn until one finds the other's trail, so the cost follows the route and not the tree's depth.
  const std::uint64_t first_walk = walks_ + 1;
  walks_ += 2;
  std::array<FrameId, 2> next{one, other};
  std::array<FrameId, 2> top = next;
  while (next[0] != kNoFrame || next[1] != kNoFrame) {
    for (std::size_t side = 0; side < 2; ++side) {
      if (next[side] == kNoFrame) continue;
      Frame& frame = (*this)[top[side] = next[side]];
      if (frame.walk == first_walk + 1 - side) return top[side];
      // Parents that changed at different times can form a loop in the past.
      next[side] = frame.walk == first_walk + side ? kNoFrame : frame.edge.parent_at(stamp);
      frame.walk = first_walk + side;
    }
  }
  const auto place = [&](FrameId id, FrameId root) {
    return quote_frame((*this)[id].name) +
           (id == root ? " has no parent" : " is under " + quote_frame((*this)[root].name));
  };
  throw TransformError("no route for " + quote_edge((*this)[one].name, (*this)[other].name) + ": " +
                       place(one, top[0]) + " and " + place(other, top[1]));
}

void FrameTree::refuse_cycles(std::span<const Link> links, bool is_static) {
  std::unordered_map<FrameId, Link> newest;
  for (const Link& link : links) {
    (*this)[link.parent].was_a_parent = true;
    if (link.is_late) continue;
    Link& kept = newest.try_emplace(link.child, link).first->second;
    if (is_static || link.stamp >= kept.stamp) kept = link;
  }
  const auto parent_of = [&](FrameId id) {
    if (const auto found = newest.find(id); found != newest.end()) return found->second.parent;
    return (*this)[id].edge.parent();
  };

  const std::uint64_t first_walk = walks_ + 1;
  for (const Link& link : links) {
    if (!(*this)[link.child].was_a_parent) continue;
    FrameId id = link.child;
    for (++walks_; id != kNoFrame && (*this)[id].walk < first_walk; id = parent_of(id)) (*this)[id].walk = walks_;
    if (id == kNoFrame || (*this)[id].walk != walks_) continue;

    std::vector<std::string> cycle{(*this)[id].name};
    for (FrameId on = parent_of(id); on != id; on = parent_of(on)) cycle.push_back((*this)[on].name);
    cycle.push_back((*this)[id].name);
    std::ranges::reverse(cycle);
    throw InputError("the frames would form a cycle: " + list(cycle, " -> "));
  }
}

}  // namespace duomind
