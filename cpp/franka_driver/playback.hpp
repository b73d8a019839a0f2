#pragma once

#include <pthread.h>

#include <array>
#include <vector>

#include "franka/link.hpp"

namespace duomind::fr3 {

/// What one arm is to do at one instant.
struct Setpoint {
  Joints position, velocity, acceleration;
  Compliance compliance;
  Payload payload;
  bool resting;  ///< It has come to rest, and has been given no more to do.
  bool following;
  const char* fault;  ///< Why it takes no more trajectories, or null.
  int refused_count;
};

/// The trajectories that one arm plays, each from the moment at which it joins the one before.
class Timeline {
 public:
  Timeline();

  /// Forgets all but the load, and stands at `position` until it is given a trajectory that starts there.
  void hold(int session, const Joints& position);
  Setpoint advance(Stamp robot_time, const Joints& measured);

  /// Takes in a command. False if the arm follows the client's trajectories, and cannot go on to this one.
  bool offer(const ArmCommand& command);
  /// Plays what was offered, if that fits.
  void accept();
  /// Plays what it has to rest, and takes no more in this session.
  void refuse(const char* cause);

 private:
  struct Entry {
    Stamp from = 0;
    Trajectory trajectory{};
  };

  [[nodiscard]] Stamp played() const { return robot_time_ + clock_offset_ - kPlaybackDelay; }
  [[nodiscard]] bool resting() const { return played() >= rests_from_; }
  [[nodiscard]] bool offer_fits() const;

  std::array<Entry, 8> entries_;  ///< The one that plays is first.
  int count_ = 1;
  Entry offered_;
  bool fits_ = false, following_ = false;
  const char* fault_ = nullptr;
  int session_ = 0, refused_count_ = 0;
  Stamp robot_time_ = 0, clock_offset_ = 0, wanted_offset_ = 0, rests_from_ = 0;
  Joints measured_ = Joints::Zero();
};

/// Every arm's timeline. The guard checked a tick's trajectories together, so they are played all or none.
/// Any thread may call it, and none allocates.
class Playback {
 public:
  explicit Playback(int command_socket);
  Playback(const Playback&) = delete;
  Playback& operator=(const Playback&) = delete;
  ~Playback();

  void hold(int arm, int session, const Joints& position);
  /// Ends an arm's session, so that it has no say in what the others play.
  void withdraw(int arm);
  Setpoint advance(int arm, Stamp robot_time, const Joints& measured);
  /// Takes what the client has sent by now, and then no more.
  void close();

 private:
  /// It lends a waiting thread's priority to its owner.
  struct Lock {
    explicit Lock(pthread_mutex_t& mutex) : mutex(mutex) { pthread_mutex_lock(&mutex); }
    Lock(const Lock&) = delete;
    Lock& operator=(const Lock&) = delete;
    ~Lock() { pthread_mutex_unlock(&mutex); }
    pthread_mutex_t& mutex;
  };

  void receive();

  int socket_;
  bool closed_ = false;
  pthread_mutex_t mutex_{};
  std::vector<ArmCommand> commands_{kMaxRobots};
  std::vector<Timeline> timelines_{kMaxRobots};
};

}  // namespace duomind::fr3
