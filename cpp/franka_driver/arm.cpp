#include "arm.hpp"

#include <franka/exception.h>

#include <utility>

namespace duomind::fr3 {
namespace {

/// Of the robot's joint impedance controller [Nm/rad].
constexpr std::array<double, kJointCount> kStiffness{3000, 3000, 3000, 2500, 2500, 2000, 2000};
/// Control can end once the command is slower than this [rad/s].
constexpr double kStopped = 1e-4;
/// The robot's success rate is of so many commands.
constexpr int kRateWindow = 100;
constexpr double kGravity = 9.81;
constexpr double kLeastInertia = 1e-5;  // kg m²
/// From the last joint's frame, along its z axis [m].
constexpr double kFlangeOffset = 0.107;
constexpr std::string_view kNotInControl = "it is not under control";

template <std::size_t Size>
std::array<double, Size> filled(double value) {
  std::array<double, Size> values{};
  values.fill(value);
  return values;
}

std::string mode_name(franka::RobotMode mode) {
  constexpr std::array kNames{"Other", "Idle", "Move", "Guiding", "Reflex", "UserStopped", "AutomaticErrorRecovery"};
  return kNames.at(static_cast<std::size_t>(mode));
}

/// Empty with a libfranka that is too old to fetch the robot's URDF.
std::string model_name(auto& robot) {
  if constexpr (requires { robot.getRobotModel(); }) {
    const std::string urdf = robot.getRobotModel();
    if (const auto name = urdf.find("name=\"", urdf.find("<robot")); name != std::string::npos) {
      const auto first = urdf.find('"', name) + 1;
      return urdf.substr(first, urdf.find('"', first) - first);
    }
  }
  return "";
}

}  // namespace

Arm::Arm(int index, Playback& playback, ReportBox& box) : index_(index), playback_(playback), box_(box) {
  set_fault(kNotInControl);
  // A robot that does not answer can block its thread for a minute, so nobody waits for it to end.
  std::thread(&Arm::run, this).detach();
}

void Arm::ask(Request request) {
  const std::scoped_lock lock(mutex_);
  requests_.push_back(std::move(request));
  interrupted_ = true;
  asked_.notify_one();
}

void Arm::quit() { quitting_ = true; }

void Arm::run() {
  while (!quitting_) {
    if (robot_ && !interrupted_) {
      watch();
      continue;
    }
    std::unique_lock lock(mutex_);
    asked_.wait(lock, [&] { return !requests_.empty(); });
    Request request = std::move(requests_.front());
    requests_.pop_front();
    interrupted_ = !requests_.empty();
    lock.unlock();
    serve(request);
  }
}

void Arm::serve(Request& request) {
  try {
    if (request.verb() == "connect") connect(request);
    if (request.verb() == "start") start(request);
    request.answer();
  } catch (const std::exception& error) {
    set_fault((request.answered() ? "" : "cannot take control: ") + cause_of(error));
    request.fail();
  }
  playback_.withdraw(index_);
  in_control_ = false;
}

void Arm::connect(Request& request) {
  address_ = request.next<std::string>();
  realtime_ = request.next<bool>() ? franka::RealtimeConfig::kEnforce : franka::RealtimeConfig::kIgnore;
  robot_ = std::make_unique<franka::Robot>(address_, realtime_);
  const std::string model = model_name(*robot_);
  const franka::RobotState state = robot_->readOnce();
  std::vector<std::string> values{mode_name(state.robot_mode), std::string(state.current_errors), model,
                                  to_text(state.m_ee), to_text(state.m_total)};
  for (const double position : state.q) values.push_back(to_text(position));
  for (const double velocity : state.dq) values.push_back(to_text(velocity));
  request.answer(values);
}

void Arm::start(Request& request) {
  const auto torques = filled<kJointCount>(request.next<double>());
  const auto forces = filled<6>(request.next<double>());
  try {
    if (robot_) clear_errors();
  } catch (const franka::CommandException&) {
    throw;
  } catch (const std::exception&) {
    robot_.reset();  // The connection is lost, and must be closed before another is opened.
  }
  if (!robot_) {
    robot_ = std::make_unique<franka::Robot>(address_, realtime_);
    clear_errors();
  }
  // Only now, since a robot in a reflex may refuse settings.
  robot_->setCollisionBehavior(torques, torques, forces, forces);
  robot_->setJointImpedance(kStiffness);
  yielding_ = std::make_unique<Yielding>(robot_->loadModel());
  in_control_ = true;
  do {
    tell_load();
    control(request);
  } while (report_.paused);
  set_fault(kNotInControl);
}

void Arm::clear_errors() {
  if (robot_->readOnce().robot_mode != franka::RobotMode::kIdle) robot_->automaticErrorRecovery();
}

void Arm::tell_load() {
  told_mass_ = payload_.told_mass();
  std::array<double, 3> centre{};
  std::array<double, 9> inertia{};
  if (told_mass_ > 0) {
    Eigen::Vector3d::Map(centre.data()) = payload_.centre - kFlangeOffset * Eigen::Vector3d::UnitZ();
    // The robot may refuse an inertia that no body has, such as that of a point.
    Eigen::Matrix3d::Map(inertia.data()) = payload_.inertia + kLeastInertia * Eigen::Matrix3d::Identity();
  }
  robot_->setLoad(told_mass_, centre, inertia);
}

void Arm::control(Request& request) {
  cycles_ = 0;
  const auto callback = [&](const franka::RobotState& state, franka::Duration) {
    if (!request.answered()) {
      playback_.hold(index_, ++report_.session, joints_of(state.q_d));
      report_.fault[0] = 0;
    }
    const franka::JointVelocities command = cycle(state);
    request.answer();
    return command;
  };
  // The commands are smooth and limited already, so libfranka's filter would only delay them.
  robot_->control(callback, franka::ControllerMode::kJointImpedance, false, franka::kMaxCutoffFrequency);
}

franka::JointVelocities Arm::cycle(const franka::RobotState& state) {
  const auto robot_time = static_cast<Stamp>(state.time.toMSec()) * kMillisecond;
  Setpoint setpoint = playback_.advance(index_, robot_time, joints_of(state.q));
  payload_ = setpoint.payload;
  if (std::exchange(report_.paused, false) && !setpoint.resting) {
    throw std::runtime_error("its trajectory set off while it was being told its load");
  }
  if (setpoint.fault != nullptr && report_.fault[0] == 0) set_fault(setpoint.fault);
  report_.following = setpoint.following;
  report_.refused_count = setpoint.refused_count;
  if (cycles_ < 2 * kRateWindow) {
    ++cycles_;
  } else {
    report_.least_success_rate = std::min(report_.least_success_rate, state.control_command_success_rate);
  }

  // A robot takes a new load only out of control.
  const bool leaving = interrupted_ || quitting_;
  const bool ending = setpoint.resting && (leaving || payload_.told_mass() != told_mass_);
  const bool ended = ending && (joints_of(state.dq_d).abs() < kStopped).all();
  report_.paused = ended && !leaving;
  publish(state);
  if (ended) return franka::MotionFinished(franka::JointVelocities(filled<kJointCount>(0)));
  if (ending) return velocity_command_.next(state, joints_of(state.q_d), Joints::Zero(), Joints::Zero());
  yielding_->add_to(setpoint, state, report_.force);
  return velocity_command_.next(state, setpoint.position, setpoint.velocity, setpoint.acceleration);
}

void Arm::watch() {
  try {
    publish(robot_->readOnce());
  } catch (const std::exception&) {
    robot_.reset();
  }
}

void Arm::publish(const franka::RobotState& state) {
  report_.robot_time = static_cast<Stamp>(state.time.toMSec()) * kMillisecond;
  report_.position = joints_of(state.q);
  report_.velocity = joints_of(state.dq);
  // The robot gives the force that it exerts, which includes holding up any load that it has not been told of.
  report_.force = -Eigen::Vector3d::Map(state.O_F_ext_hat_K.data());
  report_.force.z() += (payload_.mass - told_mass_) * kGravity;
  box_.write(report_);
}

void Arm::set_fault(std::string_view cause) {
  report_.fault[cause.copy(report_.fault.data(), report_.fault.size() - 1)] = 0;
  report_.following = report_.paused = false;
  box_.write(report_);
}

}  // namespace duomind::fr3
