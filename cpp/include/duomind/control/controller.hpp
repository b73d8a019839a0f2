#pragma once

#include <atomic>
#include <deque>
#include <memory>

#include "duomind/control/path_driver.hpp"
#include "duomind/control/right_of_way.hpp"
#include "duomind/control/tick_mutex.hpp"
#include "duomind/geometry/cloud_filter.hpp"
#include "duomind/motion/checks.hpp"

namespace duomind {

/// What was measured of one arm.
struct Measured {
  Config config;            ///< A width of NaN means that the fingers were not measured.
  std::optional<Stamp> at;  ///< Without it, the best match in the last 100 ms is assumed.
  /// The estimated external force on the tool, in the world and without the load's weight [N].
  Eigen::Vector3d force = Eigen::Vector3d::Zero();
};

enum class TickResult : std::uint8_t {
  kOk,          ///< The tick ran. Each arm's status tells of any fault.
  kNotStarted,  ///< Nothing was done.
  kWrongSize,   ///< There was not one measurement for each arm. Every arm is in a fault, and brakes.
};

/// Decides, 50 times a second, what may move. Every command for a cell's arms passes through `tick`.
///
/// `stop`, `recover` and `set_speed` may be called from any thread. All else belongs to one thread at a time,
/// and threads that share a controller take turns by its `mutex()`.
/// A malformed argument, such as an unknown index, throws InputError, except in `tick`.
class Controller {
 public:
  /// Until `start`, the arms are taken to rest at `configs`, one for each.
  Controller(std::shared_ptr<const Scene> scene, std::span<const Config> configs);

  /// Adopts the measured state, one for each arm. Throws InputError if it is not one that the arms can be in.
  void start(Stamp stamp, std::span<const Measured> measured);
  [[nodiscard]] bool started() const { return started_; }
  /// Stamps are rounded to the 20 ms grid that `start` set. It allocates nothing and takes no lock.
  /// A continuous joint may be measured on any turn. Its command never jumps.
  TickResult tick(Stamp stamp, std::span<const Measured> measured) noexcept;
  /// For the last tick's stamp plus 20 ms.
  [[nodiscard]] const Config& command(int arm) const { return this->arm(arm).committed->command(now_ + 1); }
  /// Its points go into `storage`, so that a caller who keeps that need not allocate.
  [[nodiscard]] Trajectory trajectory(int arm, std::vector<Config> storage = {}) const;

  /// Where streamed targets go. Throws InputError if the arm has planned moves to make.
  Stream& stream(int arm);
  /// The same for a target that moves the arm. Also throws if another arm holds its load too.
  Stream& stream_of_free_arm(int arm);
  /// Declares what a streamed arm may touch, in place of what it could before.
  /// With a `max_force` [N] the arm is compliant even if that is nothing.
  void allow_contact(int arm, std::vector<Touch> touches, double max_force = 0);
  /// The highest bound on force that the robots can keep [N]. At zero, as at first, no arm is ever compliant.
  void set_force_limit(double newtons);
  [[nodiscard]] double force_limit() const { return force_limit_; }
  /// Makes an object part of the arm, or with an empty load, lets it go. The arm's planned moves are cancelled.
  void carry(int arm, const Load& load);
  /// Claims a solid in the tool frame for whatever unseen thing the fingers may hold, until the grip next changes.
  void assume_load(int arm, const std::optional<Solid>& envelope, double mass);
  /// The object as a load, from where it and the arm are now.
  [[nodiscard]] Load grip_of(int arm, int object) const;
  void move_obstacle(int obstacle, const Pose& pose);
  /// Makes it the last obstacle from the next tick on, and returns its index. Planned moves that would run into it are
  /// cancelled. Throws InputError if it is within the margin of an arm or of that arm's committed trajectory.
  int add_object(Obstacle object);
  /// Later objects move up by one index. Planned moves that would grasp it are cancelled, and any that has no ticket
  /// yet must be planned again. Throws InputError if an arm holds it or is closing on it.
  void remove_object(int object);
  /// What to take out of a cloud that was taken between these stamps: the arms as measured then, or at the nearest time
  /// in the last second, and the obstacles. Each of `object_poses` is where the last so many of those stood meanwhile.
  [[nodiscard]] KnownGeometry known_geometry(Stamp from, Stamp to,
                                             std::span<const std::vector<Pose>> object_poses = {}) const;
  /// Makes these clouds obstacles from the next tick on. It only swaps pointers, and returns the old clouds so that
  /// they can be freed without holding up a tick.
  [[nodiscard]] PointClouds exchange_clouds(PointClouds clouds);
  /// That of the last tick, on the grid.
  [[nodiscard]] Stamp stamp() const { return stamp_; }

  /// Gives one move, or two that keep in step, the next place in the order. Each must start at its arm's destination.
  std::vector<std::shared_ptr<Ticket>> submit(std::vector<Move> moves);
  /// The same for what `PlanningScene::plan_group` has made.
  std::vector<std::shared_ptr<Ticket>> submit_group(MoveGroup group);
  /// The arm brakes on its path. Other tickets that it will now stand in the way of are cancelled too.
  /// Fingers that have begun to close or open finish doing so.
  void cancel(Ticket& ticket);
  /// The other arms whose playing chunks the move would hold up. A chunk that the move's arm blocks already, by
  /// standing where it is, is left out.
  [[nodiscard]] std::vector<int> chunks_in_the_way(const Move& move) const;
  /// Where the arm comes to rest, and with what load, once its tickets are done.
  [[nodiscard]] const Config& destination(int arm) const;
  [[nodiscard]] const Load& final_load(int arm) const;

  /// Brakes all arms and drops their commands, until `recover`.
  void stop() noexcept { requests_.store(kStop); }
  /// Clears faults once the arms are at rest and their state is fresh. They then hold the measured pose.
  void recover() noexcept { requests_.fetch_or(kRecover); }
  /// Slows all motion to this share of its own pace, from the next tick on. At 0 the arms brake and stand, but keep
  /// their moves and chunks. Throws InputError outside 0 to 1.
  void set_speed(double share);
  [[nodiscard]] double speed() const { return wanted_speed_.load(); }
  /// While paused, the arms behave as at speed 0.
  void pause(bool paused) { paused_ = paused; }
  [[nodiscard]] TickMutex& mutex() const { return mutex_; }

  [[nodiscard]] bool moving(int arm) const { return this->arm(arm).committed->moving(now_); }
  [[nodiscard]] bool faulted() const {
    return std::ranges::any_of(arms_, [](const ArmState& arm) { return arm.fault.has_value(); });
  }
  /// Another one after each object that is added or removed.
  [[nodiscard]] const std::shared_ptr<const Scene>& scene() const { return scene_; }
  /// The one that it was made with, whose arms and zones all later ones have. Any thread may read it.
  [[nodiscard]] const Scene& first_scene() const { return *first_scene_; }
  [[nodiscard]] const ArmState& arm(int arm) const { return arms_[checked_arm(*first_scene_, arm)]; }
  [[nodiscard]] const Guard& guard() const { return guard_; }
  [[nodiscard]] const TicketQueue& tickets() const { return tickets_; }

 private:
  static constexpr unsigned kStop = 1, kRecover = 2;

  // controller_faults.cpp
  /// Fills `measured_`.
  void take_in(std::span<const Measured> measured);
  Tick advance_clock(Stamp stamp, std::span<const Measured> measured);
  void check_state(ArmState& arm, Stamp stamp, const Measured& measured);
  [[nodiscard]] std::optional<Fault> unusable(const ArmState& arm, Stamp stamp, const Measured& measured) const;
  void raise(ArmState& arm, const Fault& fault);
  void raise_everywhere(const Fault& fault);
  void try_recovery(Stamp stamp, std::span<const Measured> measured);
  void adopt(ArmState& arm, const Config& config);

  // controller_compliance.cpp
  /// Moves a compliant arm's claim to its measured pose, if that is free.
  void follow_yield(ArmState& arm, const Config& measured, std::optional<double> age);
  /// Shifts the committed trajectory, and says whether it is then clear of the other arms and their zones.
  bool shift_is_free(ArmState& arm, const Config& offset);
  /// Cancels a guarded move that has met its force, and any move that presses in too far.
  void stop_at_force(ArmState& arm, const Config& measured);
  /// A streamed step, less what would press in too fast or too far.
  [[nodiscard]] Config limit_press(const ArmState& arm, const Config& step) const;
  void bound_force(ArmState& arm);
  [[nodiscard]] Payload payload(const ArmState& arm) const;
  /// Has an arm with stepwise fingers stand once its load has changed, since an FR3 takes a load only out of control.
  void pause_for_load(ArmState& arm) const;

  // controller_fingers.cpp
  /// How far along its path the arm may go; nothing once it stands where stepwise fingers make a stroke.
  std::optional<double> finger_line(ArmState& arm, Ticket& ticket);
  /// The step of streamed fingers. Stepwise ones take none but to follow what they grip.
  double finger_step(ArmState& arm, const Measured& measured) const;
  /// Claims the stroke that a stream, or a change of load, asks of stepwise fingers. Returns what is in its way.
  std::optional<Blocker> claim_wanted_stroke(ArmState& arm);
  /// Sends a claimed stroke once the arm stands, and ends it once the fingers do.
  void watch_stroke(ArmState& arm, const Measured& measured);
  /// Whether stepwise fingers have been sent a stroke, and still have time to make it.
  [[nodiscard]] bool awaits_fingers(const ArmState& arm) const;

  void decide(Stamp stamp, std::span<const Measured> measured);
  /// Checks the moves and takes their arms off their streams. Returns the clearance that their tickets keep.
  Surroundings admit(std::span<const Move> moves);
  /// Cancels the tickets that a halted arm stands in the way of, and says whether there were any.
  bool cancel_blocked();
  void settle_tickets(ArmState& arm);
  void finish(ArmState& arm, Ticket& ticket);
  void halt(ArmState& arm);
  void drive(ArmState& arm, const Measured& measured);
  void follow(ArmState& arm, Ticket& ticket);
  void steer(ArmState& arm, const Measured& measured);
  void report(ArmState& arm) const;
  [[nodiscard]] Pose commanded_tool_pose(const ArmState& arm) const;
  void set_load(ArmState& arm, const Load& load);

  std::shared_ptr<const Scene> first_scene_;  ///< Sweeps that outlast a call point to its arms.
  std::shared_ptr<const Scene> scene_;
  std::deque<ArmState> arms_;
  Guard guard_;
  TicketQueue tickets_;
  PathDriver path_driver_;
  RightOfWay right_of_way_;
  std::vector<Measured> measured_;  ///< On the same turns as the commands.
  bool started_ = false;
  double force_limit_ = 0;
  Stamp stamp_ = 0;  ///< That of this tick, on the grid.
  Tick now_ = -1;
  std::atomic<unsigned> requests_ = 0;
  std::atomic<double> wanted_speed_ = 1;
  double speed_ = 1;  ///< As it was when this tick began.
  bool paused_ = false;
  mutable TickMutex mutex_;
};

}  // namespace duomind
