#pragma once

#include <franka/robot.h>

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>

#include "playback.hpp"
#include "request.hpp"
#include "velocity_command.hpp"
#include "yielding.hpp"

namespace duomind::fr3 {

/// One robot, and the thread that makes every call to it. A request waits until the arm has played its trajectory to
/// rest, and then ends control. Out of control, the thread goes on reporting the state, since someone may move the arm.
///
/// - `connect ADDRESS REALTIME` changes nothing on the robot. It answers with the mode, the errors, the model's name,
///   the masses of the end effector and of all that is carried, and then the joints' positions and velocities.
/// - `start TORQUE FORCE` reconnects if need be, clears a reflex, sets those reflex thresholds, and takes control.
/// - `release` does no more than any request.
class Arm {
 public:
  Arm(int index, Playback& playback, ReportBox& box);
  Arm(const Arm&) = delete;
  Arm& operator=(const Arm&) = delete;

  void ask(Request request);
  /// Has the arm come to rest and leave control, for good.
  void quit();
  [[nodiscard]] bool in_control() const { return in_control_; }

 private:
  void run();
  void serve(Request& request);
  void connect(Request& request);
  void start(Request& request);
  void clear_errors();
  void tell_load();
  void control(Request& request);
  franka::JointVelocities cycle(const franka::RobotState& state);
  void watch();
  void publish(const franka::RobotState& state);
  void set_fault(std::string_view cause);

  int index_;
  Playback& playback_;
  ReportBox& box_;
  std::string address_;
  franka::RealtimeConfig realtime_ = franka::RealtimeConfig::kEnforce;
  std::unique_ptr<franka::Robot> robot_;
  ArmReport report_;
  std::unique_ptr<Yielding> yielding_;
  VelocityCommand velocity_command_;
  Payload payload_;
  double told_mass_ = 0;  ///< The load that the robot knows of.
  int cycles_ = 0;        ///< Since control began.

  std::mutex mutex_;
  std::condition_variable asked_;
  std::deque<Request> requests_;
  std::atomic<bool> interrupted_ = false, quitting_ = false, in_control_ = false;
};

}  // namespace duomind::fr3
