#pragma once

#include <vector>

#include "duomind/common/random.hpp"
#include "motion/line_checks.hpp"

namespace duomind {

/// A shorter path with the ends of `route`, whose lines look free. The straight line is taken to be blocked. With
/// `proving`, each new line is proved too, which takes several times as long.
std::vector<Config> shortened(LineChecks& checks, std::vector<Config> route, Random& random, bool proving);

/// The same path with each line proved, and bent round what the looks missed. Empty if that fails.
std::vector<Config> proved_path(LineChecks& checks, std::span<const Config> path);

}  // namespace duomind
