#pragma once

#include <optional>
#include <span>
#include <vector>

#include "duomind/motion/step_limits.hpp"

namespace duomind {

/// What a streaming source wants of one arm, turned into one step a tick.
/// Continuous joints take the short way. The setters throw InputError for what the arm cannot reach or is not finite.
class Stream {
 public:
  /// A target lapses this long after it was last set.
  static constexpr Tick kLease = 15;
  static constexpr int kMaxChunkSteps = 512;

  /// What has become of the last chunk. It is finished once it has played to its end and the arm is at its last action.
  enum class ChunkState : std::uint8_t { kNone, kPlaying, kFinished, kCutShort };

  explicit Stream(const StepLimits& limits);

  void set_joints(const Config& target);
  void set_pose(const Pose& X_world_tool);
  /// Action k is due (k + 1) x `period` seconds after the motion so far has been played. If `widths` is set, the
  /// actions also move the fingers. It lapses as a target does, counted from its last step or from when it was held up.
  void set_chunk(std::span<const Config> actions, double period, bool widths);
  /// Throws InputError for a chunk that is too long, too fast or too slow.
  static void check_chunk(std::size_t steps, double period);
  void set_width(double width);
  /// Ends the lease of a target that was not set since the last tick.
  void expire() { renewed_at_ -= kLease; }
  void drop_target() {
    cut_chunk_short();
    kind_ = Kind::kNone;
  }
  void drop() {
    drop_target();
    width_.reset();
  }

  /// Takes in what was set since the last tick, and lets the lease run down. `position` is the newest settled point.
  /// A chunk plays at the share `speed` of its own pace.
  void update(Tick now, const Config& position, bool held_up, double speed);

  [[nodiscard]] bool has_target() const { return kind_ != Kind::kNone; }
  [[nodiscard]] const Pose* pose_target() const { return kind_ == Kind::kPose ? &X_world_target_ : nullptr; }
  [[nodiscard]] const std::optional<double>& width() const { return width_; }
  /// Whether a chunk set that width, as a policy's does.
  [[nodiscard]] bool width_from_chunk() const { return width_from_chunk_; }
  /// Where it is heading, as of the last update.
  [[nodiscard]] const Config& goal() const { return goal_; }
  /// The configuration in which it would end. For a pose, that is the one found from `seed`.
  [[nodiscard]] Config final_goal(Config seed) const;
  /// Where it wants the tool point.
  [[nodiscard]] Eigen::Vector3d target_point() const;
  /// The step that it would like next, leaving the fingers and the arm's present motion aside.
  [[nodiscard]] Config wanted_step(const Config& position, double brake_share) const;
  /// The same for an arm that makes this displacement in place of the one to its goal.
  [[nodiscard]] Config step_instead(const Config& position, const Config& displacement, double brake_share);
  /// How far the tool is from a pose target [m, or rad x 0.1]; zero for the other kinds.
  [[nodiscard]] double residual(const Config& position) const;
  /// How many of the last chunk's actions have been played.
  [[nodiscard]] int actions_played() const { return static_cast<int>(progress_ + 1e-9); }
  /// The same, with the share of the next one.
  [[nodiscard]] double chunk_progress() const { return progress_; }
  [[nodiscard]] ChunkState chunk_state() const { return chunk_state_; }
  /// How many chunks have been set, which tells one from the next.
  [[nodiscard]] std::uint64_t chunk_count() const { return chunk_count_; }
  /// `position`, and then the actions that a playing chunk has yet to reach. It allocates.
  [[nodiscard]] std::vector<Config> rest_of_chunk(const Config& position) const;

 private:
  enum class Kind : std::uint8_t { kNone, kJoints, kPose, kChunk };

  void renew(Kind kind, bool changed);
  void cut_chunk_short() {
    if (chunk_state_ == ChunkState::kPlaying) chunk_state_ = ChunkState::kCutShort;
  }
  /// Makes each point the short way from the one before.
  void unwrap(std::span<Config> points) const;
  void pace(Tick now, const Config& position);
  void pace_over(const Config& displacement);
  [[nodiscard]] Config paced_step(const Config& position, const Config& displacement, double brake_share) const;
  void play(Tick now, const Config& position, bool held_up);
  [[nodiscard]] Config chunk_at(double ticks) const;

  const StepLimits* limits_;
  Kind kind_ = Kind::kNone;
  bool renewed_ = false, changed_ = false;
  Tick renewed_at_ = 0;
  std::optional<Tick> changed_at_;
  Config joint_target_ = Config::Zero();  ///< As it was given.
  Config goal_ = Config::Zero();
  Pose X_world_target_ = Pose::Identity();
  std::optional<double> width_;
  bool width_from_chunk_ = false;

  double period_ = 0;    ///< Between samples, in ticks; zero until two have come.
  double pace_ = 0;      ///< The longest step that does not arrive before the next sample.
  int paced_ticks_ = 0;  ///< How much longer that holds.
  bool just_paced_ = false;

  std::vector<Config> chunk_;                  ///< Where the arm was, then the actions.
  double chunk_period_ = 1, chunk_clock_ = 0;  ///< In ticks.
  double chunk_speed_ = 1;
  bool chunk_widths_ = false;
  double progress_ = 0;
  ChunkState chunk_state_ = ChunkState::kNone;
  std::uint64_t chunk_count_ = 0;
};

}  // namespace duomind
