#pragma once

#include <atomic>
#include <thread>
#include <vector>

#include "duomind/control/real_time_arms.hpp"

namespace duomind {

/// What one tick measured and decided.
struct TickRecord {
  struct Arm {
    Reading reading;
    Config command;  ///< For 20 ms later.
    Status status;
    ZoneMask zones = 0;  ///< Those that it holds.
    bool moving = false;
  };

  Tick number = 0;  ///< Counts the thread's ticks from 0.
  Stamp stamp = 0;
  TickMutex::Clock::time_point began;  ///< When it had the controller.
  std::vector<Arm> arms;
  std::shared_ptr<const Scene> scene;  ///< Whose obstacles the statuses name.
};

/// Ticks a controller every 20 ms on a thread of its own, at real-time priority where that is allowed.
///
/// One other thread at a time follows it: that takes the records, tells the controller where the objects are, and
/// renews the lease. When the lease has run out the arms play their trajectories to rest, and go on once it is renewed.
/// Every thread but this one must hold the controller's `mutex()` to use it.
class TickThread {
 public:
  static constexpr Tick kLease = 10;
  /// So many records can wait to be taken. Later ones are lost, which their numbers show.
  static constexpr std::uint32_t kBacklog = 4096;
  /// Under SCHED_FIFO. A robot's 1 kHz loop belongs above it.
  static constexpr int kPriority = 80;

  /// Ticks fall whole periods after `origin`. The controller must outlive the thread.
  /// Throws InputError if it has yet to start, and cannot from the arms' state.
  TickThread(Controller& controller, std::shared_ptr<RealTimeArms> arms, Stamp origin);
  TickThread(const TickThread&) = delete;
  TickThread& operator=(const TickThread&) = delete;
  ~TickThread() { stop(); }

  /// Until there is a record to take. Throws InputError once it has been stopped.
  void wait() const;
  /// The records since the last call, oldest first. They include each tick whose effect has been seen.
  [[nodiscard]] std::vector<TickRecord> take();
  /// The controller has the objects' poses as of the tick with this number.
  void renew_lease(Tick number) { renewed_at_.store(number); }
  /// Returns once the thread has ended and let go of the arms, which play their last trajectories to rest.
  void stop();

 private:
  void run() noexcept;
  [[nodiscard]] Stamp last_slot() const;
  void read(Stamp stamp);
  /// Returns when the next one is due.
  TickMutex::Clock::time_point tick(Tick number);
  void record(Tick number, Stamp stamp, TickMutex::Clock::time_point began);

  Controller* controller_;
  std::shared_ptr<RealTimeArms> arms_;
  Stamp origin_;
  std::vector<Reading> readings_;
  std::vector<Measured> measured_;
  std::vector<Trajectory> trajectories_;
  std::vector<TickRecord> ring_;
  std::atomic<std::uint32_t> written_ = 0, taken_ = 0;
  std::atomic<Tick> renewed_at_ = 0;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace duomind
