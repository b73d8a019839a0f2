#pragma once

#include "duomind/geometry/body.hpp"

namespace duomind {

/// Marks the piece that fills a held container. It keeps things off the contents, but is not solid: what is in it
/// already need only keep off the walls.
inline constexpr PieceTag kFilling{.link = -2, .widths = {}};

inline bool is_filling(const PieceTag& tag) { return tag.link == kFilling.link; }

}  // namespace duomind
