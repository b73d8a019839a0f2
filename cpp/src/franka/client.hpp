#pragma once

#include "duomind/control/real_time_arms.hpp"
#include "franka/link.hpp"

namespace duomind::fr3 {

/// One thread's end of the link to the driver. It neither allocates nor waits, except in `fault`.
class Client {
 public:
  struct Timing {
    std::atomic<Tick> ticks = 0, missed_ticks = 0;
    std::atomic<Stamp> worst_lateness = 0;
  };

  /// Both descriptors stay the caller's.
  Client(std::span<const Pose> X_world_bases, int command_socket, int report_file);
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  ~Client();

  /// Copies the arm's newest state. Read the clock after this, and then `read`.
  void refresh(int arm) noexcept { arms_[arm].report = (*reports_)[arm].read(); }
  /// That state, carried to `stamp`, without the fingers.
  Reading read(int arm, Stamp stamp, Stamp now) noexcept;
  /// Why the arm was found faulted when it was last read.
  [[nodiscard]] std::string fault(int arm) const;
  /// Takes each arm's trajectory in turn, and sends them all with the last.
  void follow(int arm, const Trajectory& trajectory, Stamp now) noexcept;

  [[nodiscard]] int arm_count() const { return static_cast<int>(arms_.size()); }
  [[nodiscard]] const ArmReport& report(int arm) const { return arms_.at(arm).report; }
  [[nodiscard]] const Timing& timing() const { return timing_; }

 private:
  struct Arm {
    Eigen::Matrix3d R_world_base;
    ArmReport report{};
    Stamp read_at = 0, age = 0;

    [[nodiscard]] bool stale() const;
  };

  void count_tick(Stamp start, Stamp now);

  std::shared_ptr<Reports> reports_;
  std::vector<Arm> arms_;
  std::vector<ArmCommand> commands_;
  int socket_;
  std::optional<Stamp> due_;  ///< Of the next tick.
  Timing timing_;
};

/// The driver's arms, for the tick's thread.
class Arms : public RealTimeArms {
 public:
  Arms(std::span<const Pose> X_world_bases, int command_socket, int report_file)
      : client_(X_world_bases, command_socket, report_file) {}

  [[nodiscard]] Stamp now() const noexcept override;
  [[nodiscard]] Reading read(int arm, Stamp stamp) noexcept override;
  void follow(int arm, const Trajectory& trajectory) noexcept override { client_.follow(arm, trajectory, now()); }

  /// What `now` adds to the monotonic clock.
  void set_epoch(Stamp epoch) { epoch_ = epoch; }
  /// The hands have connections of their own, which the owner reads.
  void set_width(int arm, double width) { widths_.at(arm) = width; }
  [[nodiscard]] const Client::Timing& timing() const { return client_.timing(); }

 private:
  Client client_;
  std::atomic<Stamp> epoch_ = 0;
  std::array<std::atomic<double>, kMaxRobots> widths_;
};

}  // namespace duomind::fr3
