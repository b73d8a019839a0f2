#pragma once

#include <cstddef>

namespace duomind::testing {

/// How often this thread has called operator new or delete.
std::size_t heap_calls();

}  // namespace duomind::testing
