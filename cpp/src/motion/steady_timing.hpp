#pragma once

#include <vector>

#include "motion/tool_path.hpp"

namespace duomind {

struct SteadyTiming {
  std::vector<Config> points;     ///< Control points, one a tick, within limits. Empty if there are none such.
  std::vector<double> distances;  ///< For each point, how far along the tool path it is [m].
  double failed_at = 0;           ///< How far along the joints could not keep the speed [m].
};

/// Follows `configs`, one for each waypoint, from rest to rest. The tool keeps its `speed` but for under 0.2 s at each
/// end and 0.1 s on either side of a sharp corner. Corners are rounded by about a millimetre at most.
SteadyTiming time_steadily(const StepLimits& limits, const Inertia& load, const ToolPath& path,
                           std::span<const Config> configs, double speed);

}  // namespace duomind
