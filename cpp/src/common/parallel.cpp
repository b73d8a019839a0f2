#include "common/parallel.hpp"

#include <algorithm>
#include <atomic>
#include <system_error>
#include <thread>
#include <vector>

#if defined(__linux__)
#include <sched.h>
#endif

namespace duomind {
namespace {

std::size_t usable_cores() {
#if defined(__linux__)
  // A process that is pinned, to leave cores to a robot's 1 kHz loop, has fewer than the machine.
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) == 0) return CPU_COUNT(&cores);
#endif
  return std::thread::hardware_concurrency();
}

}  // namespace

void parallel_for(std::size_t count, std::size_t grain, const std::function<void(std::size_t, std::size_t)>& work) {
  const std::size_t worthwhile_threads = count / (2 * grain);
  if (worthwhile_threads < 2) return work(0, count);

  std::atomic<std::size_t> next = 0;
  const auto take_ranges = [&] {
    for (std::size_t first = next.fetch_add(grain); first < count; first = next.fetch_add(grain)) {
      work(first, std::min(first + grain, count));
    }
  };
  // Threads last for one call: a pool would not survive a fork.
  const std::size_t thread_count = std::min(worthwhile_threads, usable_cores());
  std::vector<std::thread> threads;
  threads.reserve(thread_count);
  try {
    while (threads.size() + 1 < thread_count) threads.emplace_back(take_ranges);
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): the threads that did start do all the work.
  }
  take_ranges();
  for (std::thread& thread : threads) thread.join();
}

}  // namespace duomind
