#pragma once

#include "duomind/motion/transfer.hpp"

namespace duomind {

/// For a transfer with a tool path: the way to its start, in a posture that leads along all of it, and then the path.
TransferPlan plan_tool_path(FreeSpace& space, const Transfer& transfer);

}  // namespace duomind
