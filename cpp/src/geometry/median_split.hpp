#pragma once

#include <algorithm>
#include <span>

#include "duomind/geometry/convex.hpp"

namespace duomind {

inline constexpr std::array kAxes{&Vec3<float>::x, &Vec3<float>::y, &Vec3<float>::z};

/// Reorders the items so that the first `count` lie to one side, along the axis on which their centres spread most.
template <class Item, class Centre>
void split_at(std::span<Item> items, std::size_t count, Centre&& centre) {
  Vec3<float> low = centre(items.front()), high = low;
  for (const Item& item : items) {
    const Vec3<float> at = centre(item);
    low = {std::min(low.x, at.x), std::min(low.y, at.y), std::min(low.z, at.z)};
    high = {std::max(high.x, at.x), std::max(high.y, at.y), std::max(high.z, at.z)};
  }
  const auto widest = *std::ranges::max_element(kAxes, {}, [&](auto axis) { return high.*axis - low.*axis; });
  std::nth_element(items.begin(), items.begin() + static_cast<std::ptrdiff_t>(count), items.end(),
                   [&](const Item& a, const Item& b) { return centre(a).*widest < centre(b).*widest; });
}

/// About half of more than eight items, in whole blocks of eight.
inline std::size_t half_in_blocks(std::size_t count) { return (count + kLanes - 1) / kLanes / 2 * kLanes; }

}  // namespace duomind
