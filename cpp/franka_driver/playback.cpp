#include "playback.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <limits>

namespace duomind::fr3 {
namespace {

constexpr Stamp kLongAgo = std::numeric_limits<Stamp>::min();
/// In motion, playback runs faster or slower than the robot's clock by at most one part in so many.
constexpr Stamp kSlew = 3000;
/// A resting arm goes over to a trajectory that starts this near [rad], as when the controller adopts its measured
/// pose.
constexpr double kSamePose = 0.003;
constexpr double kRounding = 1e-9;

Config padded(const Joints& joints) {
  Config config = Config::Zero();
  config.head<kJointCount>() = joints;
  return config;
}

bool within(const Config& difference, double bound) { return (difference.abs() <= bound).all(); }

bool still(const Trajectory::State& state) {
  return within(state.velocity, kRounding) && within(state.acceleration, kRounding);
}

}  // namespace

Timeline::Timeline() {
  for (Entry& entry : entries_) entry.trajectory.points.reserve(CommittedTrajectory::kCapacity);
  offered_.trajectory.points.reserve(CommittedTrajectory::kCapacity);
}

void Timeline::hold(int session, const Joints& position) {
  session_ = session;
  entries_[0].trajectory.payload = entries_[count_ - 1].trajectory.payload;
  entries_[0].trajectory.compliance = {};
  count_ = 1;
  entries_[0].from = rests_from_ = kLongAgo;
  entries_[0].trajectory.points.assign(1, padded(position));
  measured_ = position;
  following_ = false;
  fault_ = nullptr;
}

Setpoint Timeline::advance(Stamp robot_time, const Joints& measured) {
  const Stamp most = std::max<Stamp>(robot_time - robot_time_, 0) / kSlew;
  clock_offset_ += std::clamp(wanted_offset_ - clock_offset_, -most, most);
  robot_time_ = robot_time;
  measured_ = measured;
  for (; count_ > 1 && entries_[1].from <= played(); --count_) {
    std::rotate(entries_.begin(), entries_.begin() + 1, entries_.end());
  }
  const Trajectory::State state = entries_[0].trajectory.at(played());
  const Trajectory& newest = entries_[count_ - 1].trajectory;
  return {.position = state.position.head<kJointCount>(),
          .velocity = state.velocity.head<kJointCount>(),
          .acceleration = state.acceleration.head<kJointCount>(),
          .compliance = newest.compliance,
          .payload = newest.payload,
          .resting = resting(),
          .following = following_,
          .fault = fault_,
          .refused_count = refused_count_};
}

bool Timeline::offer(const ArmCommand& command) {
  fits_ = false;
  if (session_ == 0 || command.session != session_ || fault_ != nullptr) return true;
  wanted_offset_ = command.clock_offset;
  if (resting()) {
    clock_offset_ = wanted_offset_;
    rests_from_ = kLongAgo;
  }
  if (count_ == std::ssize(entries_)) {
    refuse("it has fallen behind its trajectories");
    return true;
  }
  offered_.from = std::max({command.start, played(), entries_[count_ - 1].from});
  offered_.trajectory.start = command.start;
  offered_.trajectory.points.resize(command.point_count);
  std::transform(command.points.begin(), command.points.begin() + command.point_count,
                 offered_.trajectory.points.begin(), padded);
  offered_.trajectory.compliance = command.compliance;
  offered_.trajectory.payload = command.payload;
  fits_ = command.start <= command.sent_at + kTickNanoseconds && offer_fits();
  return fits_ || !following_;
}

bool Timeline::offer_fits() const {
  const Trajectory::State old = entries_[count_ - 1].trajectory.at(offered_.from);
  const Trajectory::State next = offered_.trajectory.at(offered_.from);
  if (resting() && still(next)) {
    return within(next.position - old.position, kSamePose) || within(next.position - padded(measured_), kSamePose);
  }
  return within(next.position - old.position, kRounding) && within(next.velocity - old.velocity, kRounding) &&
         within(next.acceleration - old.acceleration, kRounding);
}

void Timeline::accept() {
  if (!fits_) return;
  if (resting()) count_ = 0;
  if (const Stamp end = offered_.trajectory.end(); end > offered_.trajectory.start) {
    rests_from_ = end;
  } else {
    rests_from_ = std::min(rests_from_, offered_.from);
  }
  std::swap(entries_[count_++], offered_);
  following_ = true;
}

void Timeline::refuse(const char* cause) {
  if (!following_) return;
  following_ = false;
  fault_ = cause;
  entries_[count_ - 1].trajectory.compliance.may_return = false;
  ++refused_count_;
}

Playback::Playback(int command_socket) : socket_(command_socket) {
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
  pthread_mutex_init(&mutex_, &attributes);
  pthread_mutexattr_destroy(&attributes);
}

Playback::~Playback() { pthread_mutex_destroy(&mutex_); }

void Playback::hold(int arm, int session, const Joints& position) {
  const Lock lock(mutex_);
  timelines_[arm].hold(session, position);
}

void Playback::withdraw(int arm) { hold(arm, 0, Joints::Zero()); }

Setpoint Playback::advance(int arm, Stamp robot_time, const Joints& measured) {
  const Lock lock(mutex_);
  receive();
  return timelines_[arm].advance(robot_time, measured);
}

void Playback::close() {
  const Lock lock(mutex_);
  receive();
  closed_ = true;
  for (Timeline& timeline : timelines_) timeline.refuse("its driver was told to stop");
}

void Playback::receive() {
  while (!closed_) {
    const ssize_t size = recv(socket_, commands_.data(), commands_.size() * sizeof(ArmCommand), MSG_DONTWAIT);
    if (size <= 0) return;
    const std::size_t count = size / sizeof(ArmCommand);
    bool all_fit = true;
    for (std::size_t arm = 0; arm < count; ++arm) all_fit &= timelines_[arm].offer(commands_[arm]);
    for (std::size_t arm = 0; arm < count; ++arm) {
      if (all_fit) {
        timelines_[arm].accept();
      } else {
        timelines_[arm].refuse("a tick's trajectories came too late, or did not continue those before them");
      }
    }
  }
}

}  // namespace duomind::fr3
