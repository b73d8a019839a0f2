#include "duomind/control/tick_thread.hpp"

#include <csignal>

#include "duomind/common/errors.hpp"

namespace duomind {
namespace {

using Clock = TickMutex::Clock;

/// The two clocks need not agree exactly, so a thread that wakes this early is in time for its slot [ns].
constexpr Stamp kEarly = 500'000;

Clock::time_point slot_after(Stamp stamp, const RealTimeArms& arms) {
  // The upper bound matters only if the arms' clock has just been stepped back.
  const Stamp remaining = std::clamp<Stamp>(stamp + kTickNanoseconds - arms.now(), 0, kTickNanoseconds + kEarly);
  return Clock::now() + std::chrono::nanoseconds(remaining);
}

}  // namespace

TickThread::TickThread(Controller& controller, std::shared_ptr<RealTimeArms> arms, Stamp origin)
    : controller_(&controller),
      arms_(std::move(arms)),
      origin_(origin),
      readings_(controller.first_scene().arms.size()),
      measured_(readings_.size()),
      trajectories_(readings_.size()),
      ring_(kBacklog) {
  if (!arms_) throw InputError("a tick thread needs arms");
  for (Trajectory& trajectory : trajectories_) trajectory.points.reserve(CommittedTrajectory::kCapacity);
  for (TickRecord& record : ring_) record.arms.resize(readings_.size());
  const Stamp stamp = last_slot();
  read(stamp);
  const std::scoped_lock lock(controller.mutex());
  if (!controller.started()) controller.start(stamp, measured_);
  thread_ = std::thread(&TickThread::run, this);
}

void TickThread::wait() const {
  if (stopping_) throw InputError("the tick thread has been stopped");
  written_.wait(taken_.load());
}

std::vector<TickRecord> TickThread::take() {
  const std::uint32_t written = written_.load();
  std::vector<TickRecord> records;
  for (std::uint32_t index = taken_.load(); index != written; ++index) {
    records.push_back(ring_[index % kBacklog]);
    ring_[index % kBacklog].scene.reset();  // or the tick might be the one to free it
  }
  taken_.store(written);
  return records;
}

void TickThread::stop() {
  if (stopping_.exchange(true)) return;
  thread_.join();
  arms_.reset();
}

void TickThread::run() noexcept {
  sigset_t signals;
  sigfillset(&signals);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  pthread_setname_np(pthread_self(), "duomind tick");
  // Whether a host without the right to this will do is for the arms' driver to say.
  const sched_param priority{.sched_priority = kPriority};
  pthread_setschedparam(pthread_self(), SCHED_FIFO, &priority);

  std::this_thread::sleep_until(slot_after(last_slot(), *arms_));
  for (Tick number = 0; !stopping_; ++number) {
    const Clock::time_point due = tick(number);
    // No long work begins after this. Waiting for any that was preempted gives it our priority, so it ends in time.
    std::this_thread::sleep_until(due - std::chrono::nanoseconds(kTickNanoseconds / 2));
    controller_->mutex().lock();
    controller_->mutex().unlock();
    std::this_thread::sleep_until(due);
  }
  const std::scoped_lock lock(controller_->mutex());
  controller_->mutex().expect_tick(std::nullopt);
  controller_->pause(false);
}

Stamp TickThread::last_slot() const {
  const Stamp now = arms_->now() + kEarly;
  const Stamp past = (now - origin_) % kTickNanoseconds;
  return now - (past < 0 ? past + kTickNanoseconds : past);
}

void TickThread::read(Stamp stamp) {
  for (int arm = 0; arm < std::ssize(readings_); ++arm) {
    readings_[arm] = arms_->read(arm, stamp);
    measured_[arm] = readings_[arm].measured;
  }
}

Clock::time_point TickThread::tick(Tick number) {
  // The lock comes first, so that no wait lies between reading the arms and commanding them.
  std::unique_lock lock(controller_->mutex());
  const Clock::time_point began = Clock::now();
  const Stamp stamp = last_slot();
  read(stamp);
  if (std::ranges::any_of(readings_, &Reading::faulted)) controller_->stop();
  controller_->pause(number - renewed_at_.load() > kLease);
  controller_->tick(stamp, measured_);
  for (int arm = 0; arm < std::ssize(trajectories_); ++arm) {
    trajectories_[arm] = controller_->trajectory(arm, std::move(trajectories_[arm].points));
  }
  record(number, stamp, began);
  const Clock::time_point due = slot_after(stamp, *arms_);
  controller_->mutex().expect_tick(due);
  lock.unlock();
  for (int arm = 0; arm < std::ssize(trajectories_); ++arm) arms_->follow(arm, trajectories_[arm]);
  written_.notify_one();
  return due;
}

void TickThread::record(Tick number, Stamp stamp, Clock::time_point began) {
  const std::uint32_t written = written_.load();
  if (written - taken_.load() == kBacklog) return;
  TickRecord& record = ring_[written % kBacklog];
  record.number = number;
  record.stamp = stamp;
  record.began = began;
  record.scene = controller_->scene();
  for (int arm = 0; arm < std::ssize(record.arms); ++arm) {
    record.arms[arm] = {readings_[arm], controller_->command(arm), controller_->arm(arm).status,
                        controller_->guard().locks().held(arm), trajectories_[arm].end() > trajectories_[arm].start};
  }
  written_.store(written + 1);
}

}  // namespace duomind
