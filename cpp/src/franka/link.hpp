// What passes between the FR3 driver's process and its client: trajectories by a socket, states by shared memory.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <memory>
#include <string>
#include <system_error>

#include "duomind/control/committed_trajectory.hpp"

namespace duomind::fr3 {

inline constexpr int kJointCount = 7, kMaxRobots = 16;
inline constexpr Stamp kMillisecond = 1'000'000;
/// A tick's trajectory leaves the one before it at the tick's own stamp, which has passed by the time that it is known.
/// So the robots play everything this much later.
inline constexpr Stamp kPlaybackDelay = 30 * kMillisecond;

using Joints = Eigen::Array<double, kJointCount, 1, Eigen::DontAlign>;

/// One arm's part of a tick's message, which has one for each arm.
struct ArmCommand {
  int session = 0;         ///< That of the report which `clock_offset` comes from.
  Stamp clock_offset = 0;  ///< The client's clock less the robot's.
  Stamp sent_at = 0, start = 0;
  Compliance compliance;
  Payload payload;
  int point_count = 0;
  std::array<Joints, CommittedTrajectory::kCapacity> points;
};

struct ArmReport {
  int session = 0;  ///< Counts the times that control was taken. The robot's clock may restart between two.
  Stamp robot_time = 0;
  Joints position = Joints::Zero(), velocity = Joints::Zero();
  Eigen::Vector3d force = Eigen::Vector3d::Zero();  ///< On the tool, along the base's axes.
  bool following = false;                           ///< It plays the client's trajectories.
  bool paused = false;  ///< It stands while it is told its load, and no state comes meanwhile.
  int refused_count = 0;
  double least_success_rate = 1;
  std::array<char, 400> fault{};  ///< Empty if there is none.
};

/// The newest report, for one writer and any readers. Neither can hold up the other, even by dying.
class ReportBox {
 public:
  void write(const ArmReport& report) noexcept {
    const std::uint64_t next = count_.load() + 1;
    std::atomic_thread_fence(std::memory_order_release);
    slots_[next % kSlots] = report;
    count_.store(next);
  }
  [[nodiscard]] ArmReport read() const noexcept {
    for (;;) {
      const std::uint64_t count = count_.load();
      const ArmReport report = slots_[count % kSlots];
      std::atomic_thread_fence(std::memory_order_acquire);
      if (count_.load() - count < kSlots - 1) return report;  // Else the writer has come round to that slot.
    }
  }

 private:
  static constexpr std::uint64_t kSlots = 4;
  std::atomic<std::uint64_t> count_;
  std::array<ArmReport, kSlots> slots_;
};

using Reports = std::array<ReportBox, kMaxRobots>;

/// Maps the file that both processes share. It starts as zeros, which is session 0.
inline std::shared_ptr<Reports> map_reports(int file) {
  void* memory = MAP_FAILED;
  if (ftruncate(file, sizeof(Reports)) == 0) {
    memory = mmap(nullptr, sizeof(Reports), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, file, 0);
  }
  if (memory == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "cannot share the robots' states");
  return {static_cast<Reports*>(memory), [](Reports* reports) { munmap(reports, sizeof(Reports)); }};
}

/// The driver is built apart from the package, and both must agree on this. Raise its first part with any change of
/// these types or of the driver's requests.
inline std::string link_version() {
  return "1." + std::to_string(sizeof(ArmCommand)) + "." + std::to_string(sizeof(ArmReport));
}

}  // namespace duomind::fr3
