#include "duomind/control/tick_mutex.hpp"

#include <thread>

#include "duomind/common/time.hpp"

namespace duomind {
namespace {

constexpr std::chrono::nanoseconds kTimeInHand(kTickNanoseconds / 2);
/// A tick is over well within this time.
constexpr std::chrono::microseconds kTickWork(500);

}  // namespace

TickMutex::TickMutex() {
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
  pthread_mutex_init(&mutex_, &attributes);
  pthread_mutexattr_destroy(&attributes);
}

std::unique_lock<TickMutex> TickMutex::lock_between_ticks() {
  std::unique_lock held(*this);
  while (due_ && *due_ - Clock::now() < kTimeInHand) {
    const Clock::time_point after_tick = std::max(*due_, Clock::now()) + kTickWork;
    held.unlock();
    std::this_thread::sleep_until(after_tick);
    held.lock();
  }
  return held;
}

}  // namespace duomind
