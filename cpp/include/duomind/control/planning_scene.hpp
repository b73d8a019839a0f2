#pragma once

#include "duomind/control/controller.hpp"
#include "duomind/motion/transfer.hpp"

namespace duomind {

/// A transfer, and what the gripper does at its end.
struct MoveRequest {
  enum class Grip : std::uint8_t { kKeep, kGrasp, kRelease };

  int arm = 0;
  Transfer transfer;  ///< Its start is filled in. Without a goal, only the fingers move.
  Grip grip = Grip::kKeep;
  double drop = 0;            ///< How far a released load will fall [m].
  int object = -1;            ///< What a grasp takes.
  bool through_arms = false;  ///< Plans as if only the bases of the other arms were there,
  ArmMask except_arms = 0;    ///< and the whole of these.
  std::vector<Move> make_room_for;
  double max_force = 0, until_force = 0;  ///< As in `Move`.
  double dwell = 0;                       ///< How long the arm then stays at rest, as part of the move [s].
};

struct MovePlan {
  std::optional<Move> move;
  std::optional<Blocker> blocker;
  PlanFailure failure = PlanFailure::kNone;
  int arm = 0;    ///< Of two that plan together, the one that the failure and the blocker are about.
  int pose = -1;  ///< The pose of the tool path at or before which it failed.
};

/// The cell as it will stand once all open tickets are done. New moves are planned in it.
/// It is a copy, so planning may go on in another thread while the controller ticks.
/// A malformed argument throws InputError. A move that cannot be made is a `PlanFailure`.
class PlanningScene {
 public:
  explicit PlanningScene(const Controller& controller);
  PlanningScene(const PlanningScene& other);
  PlanningScene& operator=(const PlanningScene&) = delete;

  [[nodiscard]] const Scene& scene() const { return *scene_; }
  [[nodiscard]] const Config& config(int arm) const { return configs_[checked_arm(*scene_, arm)]; }
  [[nodiscard]] const Load& load(int arm) const { return loads_[checked_arm(*scene_, arm)]; }
  [[nodiscard]] const Shape& obstacle(int obstacle) const {
    return surroundings_.obstacles[checked_obstacle(*scene_, obstacle)];
  }

  /// With only the bases of the arms, and the whole of `except_arms`. It must not outlive this.
  [[nodiscard]] Surroundings without_arms(ArmMask except_arms = 0) const;

  /// Looks further ahead, to when this move is done too.
  void apply(const Move& move);
  /// For what a move shifts without holding it, such as the contents of its load.
  void move_obstacle(int obstacle, const Pose& X_world);
  /// What a sensor sees now may be gone by then.
  void forget_clouds() { surroundings_.clouds.clear(); }

  /// What the arm is nearer to than `slack` above the margins [m]; a negative one finds only deeper overlaps.
  [[nodiscard]] std::optional<Blocker> crowding(int arm, float slack) const;
  [[nodiscard]] MovePlan plan(MoveRequest request) const;
  /// Two arms carry the load that both hold along a straight line, to where the first request's pose puts it. Third
  /// arms are left to `arms_in_the_way`. A failure is the one plan returned.
  [[nodiscard]] std::vector<MovePlan> plan_together(const std::array<MoveRequest, 2>& requests) const;
  /// Moves for several arms that set off at once, on one clock, for `Controller::submit_group`. Each may pass where
  /// another starts or ends. Nothing if none are found within a fixed budget, or a request asks for more than a goal.
  [[nodiscard]] std::optional<MoveGroup> plan_group(std::vector<MoveRequest> requests) const;
  /// The other arms that will rest on the move's path, or in a zone that it needs.
  [[nodiscard]] std::vector<int> arms_in_the_way(const Move& move) const;

 private:
  void check(const MoveRequest& request) const;
  void carry_to(int arm, const Config& config, const Load& load, double drop = 0);
  void rest_at(int arm, const Config& config);
  [[nodiscard]] ZoneMask zones_of_others(int arm) const;

  std::shared_ptr<const Scene> scene_;
  std::vector<Config> configs_;
  std::vector<Load> loads_;
  std::deque<Sweep> resting_;
  Surroundings surroundings_;
};

}  // namespace duomind
