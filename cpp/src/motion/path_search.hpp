#pragma once

#include <vector>

#include "duomind/motion/free_space.hpp"

namespace duomind {

/// In batches of eight postures, each of which takes about a microsecond.
inline constexpr int kSearchBudget = 14000;

/// The corners of a short free path in joint space, both ends included, or none if the search's budget runs out.
/// There is none to a `goal` that is not free. The same arguments give the same path.
/// Continuous joints take the short way or, failing that, one of them the long way. So the last corner may be whole
/// turns from `goal`.
std::vector<Config> search_path(FreeSpace& space, const Config& start, const Config& goal, std::uint64_t seed,
                                int budget = kSearchBudget);

}  // namespace duomind
