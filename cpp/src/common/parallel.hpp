#pragma once

#include <cstddef>
#include <functional>

namespace duomind {

/// Calls `work(first, end)` on ranges that cover 0 to `count`, on several threads if there is enough to share.
/// Each range starts at a multiple of `grain`, which should be about 0.1 ms of work. `work` must not throw.
void parallel_for(std::size_t count, std::size_t grain, const std::function<void(std::size_t, std::size_t)>& work);

}  // namespace duomind
