#include "franka/client.hpp"

#include <fcntl.h>
#include <sys/socket.h>

#include <chrono>

#include "duomind/common/errors.hpp"

namespace duomind::fr3 {
namespace {

/// With the playback delay, this is just under the lag at which the controller gives an arm up.
constexpr Stamp kStale = 60 * kMillisecond;
constexpr Stamp kLongestPause = 1000 * kMillisecond;
/// A state is carried only a little way forward, so that an arm which falls silent keeps its claim.
constexpr Stamp kCarryForward = 2 * kMillisecond, kCarryBack = 10 * kMillisecond;
/// A robot's clock is taken to lose at most one part in so many.
constexpr Stamp kClockDrift = 5000;

std::size_t checked_count(std::size_t arm_count) {
  if (arm_count < 1 || arm_count > kMaxRobots) {
    throw InputError("the FR3 driver takes 1 to " + std::to_string(kMaxRobots) + " arms");
  }
  return arm_count;
}

}  // namespace

Client::Client(std::span<const Pose> X_world_bases, int command_socket, int report_file)
    : reports_(map_reports(report_file)),
      commands_(checked_count(X_world_bases.size())),
      socket_(fcntl(command_socket, F_DUPFD_CLOEXEC, 0)) {
  if (socket_ < 0) throw std::system_error(errno, std::generic_category(), "cannot reach the FR3 driver");
  for (const Pose& X_world_base : X_world_bases) arms_.push_back({X_world_base.linear()});
}

Client::~Client() { close(socket_); }

bool Client::Arm::stale() const { return age > (report.paused ? kLongestPause : kStale); }

Reading Client::read(int arm, Stamp stamp, Stamp now) noexcept {
  Arm& state = arms_[arm];
  ArmCommand& command = commands_[arm];
  const ArmReport& report = state.report;
  // No state is read before it was sent, so the least difference between the clocks is the best.
  const Stamp offset = now - report.robot_time;
  if (command.session == report.session) {
    command.clock_offset = std::min(offset, command.clock_offset + (now - state.read_at) / kClockDrift);
  } else {
    command.session = report.session;
    command.clock_offset = offset;
    due_.reset();
  }
  state.read_at = now;
  const Stamp taken_at = report.robot_time + command.clock_offset;
  state.age = stamp - taken_at;

  const bool faulted = report.fault[0] != 0 || state.stale();
  const Stamp carry = faulted ? 0 : std::clamp(state.age, -kCarryBack, kCarryForward);
  Reading reading{.measured = {}, .velocity = Config::Zero(), .faulted = faulted};
  reading.measured.config.setZero();
  reading.measured.config.head<kJointCount>() = report.position + report.velocity * (carry * 1e-9);
  reading.measured.at = (report.paused ? stamp : taken_at + carry) - kPlaybackDelay;
  reading.measured.force = state.R_world_base * report.force;
  reading.velocity.head<kJointCount>() = report.velocity;
  return reading;
}

std::string Client::fault(int arm) const {
  const Arm& state = arms_.at(arm);
  if (state.report.fault[0] != 0 || !state.stale()) return state.report.fault.data();
  return "its state is " + std::to_string(state.age / kMillisecond) + " ms old";
}

void Client::follow(int arm, const Trajectory& trajectory, Stamp now) noexcept {
  ArmCommand& command = commands_[arm];
  command.sent_at = now;
  command.start = trajectory.start;
  command.compliance = trajectory.compliance;
  command.payload = trajectory.payload;
  command.point_count = static_cast<int>(std::min(trajectory.points.size(), command.points.size()));
  for (int point = 0; point < command.point_count; ++point) {
    command.points[point] = trajectory.points[point].head<kJointCount>();
  }
  if (arm + 1 < arm_count()) return;
  // If this fails, the driver is gone or its robots are silent, and their states show that.
  send(socket_, commands_.data(), commands_.size() * sizeof(ArmCommand), MSG_DONTWAIT | MSG_NOSIGNAL);
  count_tick(trajectory.start, now);
}

void Client::count_tick(Stamp start, Stamp now) {
  const Stamp due = due_.value_or(start);
  const Stamp lateness = std::max<Stamp>(now - due, 0);
  const Tick missed = lateness / kTickNanoseconds;
  due_ = std::min(due + missed * kTickNanoseconds, now) + kTickNanoseconds;
  ++timing_.ticks;
  timing_.missed_ticks += missed;
  timing_.worst_lateness = std::max(timing_.worst_lateness.load(), lateness);
}

Stamp Arms::now() const noexcept {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count() + epoch_;
}

Reading Arms::read(int arm, Stamp stamp) noexcept {
  client_.refresh(arm);
  Reading reading = client_.read(arm, stamp, now());
  reading.measured.config[kWidth] = widths_[arm];
  return reading;
}

}  // namespace duomind::fr3
