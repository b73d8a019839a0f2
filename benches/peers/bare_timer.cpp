// A thread that only wakes every 20 ms, at the tick's priority, and notes the time.
#include <pthread.h>

#include <chrono>
#include <thread>

namespace {

using Clock = std::chrono::steady_clock;

void note_wake_ups(double* seconds, long count, int priority) {
  const sched_param parameter{priority};
  pthread_setschedparam(pthread_self(), SCHED_FIFO, &parameter);
  Clock::time_point due = Clock::now();
  for (long index = 0; index < count; ++index) {
    while (due <= Clock::now()) due += std::chrono::milliseconds(20);
    std::this_thread::sleep_until(due);
    seconds[index] = std::chrono::duration<double>(Clock::now().time_since_epoch()).count();
  }
}

}  // namespace

extern "C" void time_wake_ups(double* seconds, long count, int priority) {
  std::thread(note_wake_ups, seconds, count, priority).join();
}
