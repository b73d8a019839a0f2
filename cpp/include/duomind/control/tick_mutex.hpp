#pragma once

#include <pthread.h>

#include <chrono>
#include <mutex>
#include <optional>

namespace duomind {

/// Shares a controller between a real-time thread that ticks it and others that command it.
/// Its holder inherits the priority of a waiting tick, so no third thread can hold that up.
class TickMutex {
 public:
  using Clock = std::chrono::steady_clock;

  TickMutex();
  TickMutex(const TickMutex&) = delete;
  TickMutex& operator=(const TickMutex&) = delete;
  ~TickMutex() { pthread_mutex_destroy(&mutex_); }

  void lock() { pthread_mutex_lock(&mutex_); }
  void unlock() { pthread_mutex_unlock(&mutex_); }
  /// For work that may take milliseconds. If a tick is due within half a period, it lets that go first.
  [[nodiscard]] std::unique_lock<TickMutex> lock_between_ticks();
  /// The ticking thread calls it with the lock held.
  void expect_tick(std::optional<Clock::time_point> due) { due_ = due; }

 private:
  pthread_mutex_t mutex_{};
  std::optional<Clock::time_point> due_;
};

}  // namespace duomind
