#include "duomind/control/planning_scene.hpp"

#include "duomind/common/errors.hpp"
#include "duomind/motion/checks.hpp"
#include "kinematics/forward.hpp"

namespace duomind {
namespace {

/// An arm that makes room leaves this much more again [m]: the other will pass at speed.
constexpr float kRoomPad = 0.02F;
/// From the fingers' contact until they hold firmly.
constexpr int kGripTicks = 3;
/// Stepwise fingers let go this much wider where there is room [m], which saves a stroke before the next grasp.
constexpr double kWiderRelease = 0.006;

Pose carried_pose(const ArmModel& arm, const Config& config, const Load& load) {
  return tool_pose(arm.chain(), config.data()) * load.X_tool_object;
}

void move_fingers(Move& move, const ArmModel& arm, double width) {
  const Config start = move.points.back();
  if (arm.tracking().stepwise_fingers) {
    // The curve trails its points, so it takes two more to arrive.
    move.points.insert(move.points.end(), 2, start);
    move.finger_stops.push_back(static_cast<int>(move.points.size()) - 1);
    move.points.emplace_back(start)[kWidth] = width;
    return;
  }
  const double stroke = width - start[kWidth];
  const int ticks =
      std::max(1, static_cast<int>(std::ceil(std::abs(stroke) / (arm.width_speed() * kTickSeconds) + 1e-6)));
  for (int tick = 1; tick <= ticks; ++tick) move.points.emplace_back(start)[kWidth] += stroke * tick / ticks;
}

/// How far stepwise fingers open to let go: `width`, or more if that takes them no nearer to anything.
double release_width(FreeSpace& space, Config config, double width) {
  config[kWidth] = width;
  Config wider = config;
  wider[kWidth] = std::min(width + kWiderRelease, space.arm().max_width());
  return space.blocker_between(config, wider) ? width : wider[kWidth];
}

/// A search that fails names nothing. If there is a way but for the clouds, this is where they block it.
std::optional<Blocker> cloud_on_the_way(const Move& move, FreeSpace& space, const Transfer& transfer) {
  if (space.surroundings().clouds.empty()) return std::nullopt;
  Surroundings unseen = space.surroundings();
  unseen.clouds.clear();
  FreeSpace open(unseen, move.arm, move.load, 0);
  const TransferPlan plan = plan_transfer(open, transfer);
  if (plan.points.empty()) return std::nullopt;
  space.trace(plan.points);
  return space.surroundings().cloud_blocker(space.traced({}, 0).claim);
}

/// Goes on from the move's end, which is the transfer's start.
std::optional<MovePlan> append_transfer(Move& move, FreeSpace& space, const Transfer& transfer) {
  const TransferPlan plan = plan_transfer(space, transfer);
  if (plan.points.empty()) {
    const bool unexplained = plan.failure == PlanFailure::kNoPath && !plan.blocker;
    return MovePlan{std::nullopt, unexplained ? cloud_on_the_way(move, space, transfer) : plan.blocker, plan.failure,
                    move.arm, plan.pose};
  }
  const int offset = static_cast<int>(move.points.size()) - 1;
  move.points.insert(move.points.end(), plan.points.begin() + 1, plan.points.end());
  move.untouched = {plan.untouched.from + offset, plan.untouched.to + offset};
  move.reserved = {plan.reserved.from + offset, plan.reserved.to + offset};
  return std::nullopt;
}

/// Sets stepwise fingers to the one width that they keep all through the transfer: where the arm stands or, if they
/// have no room there, once it has left its corridor.
std::optional<MovePlan> set_fingers_first(Move& move, FreeSpace& space, Transfer& transfer) {
  const double width = transfer.approach.width.value_or(
      transfer.width.value_or(transfer.departure.width.value_or(transfer.start[kWidth])));
  const auto no_room = [&] {
    Config opened = move.points.back();
    opened[kWidth] = width;
    return space.blocker_between(move.points.back(), opened, move.leaving);
  };
  if (width != transfer.start[kWidth]) {
    const bool closes_on_something = width < transfer.start[kWidth];
    if (transfer.departure.length > 0 && (closes_on_something || no_room())) {
      Transfer out;
      out.start = transfer.start;
      out.load = transfer.load;
      out.approach.touches = move.leaving;
      out.straight = true;
      out.X_world_tool = {Eigen::Translation3d(transfer.departure.direction * transfer.departure.length) *
                          tool_pose(space.arm().chain(), transfer.start.data())};
      if (auto failure = append_transfer(move, space, out)) return failure;
      transfer.departure.length = 0;
    }
    if (const auto found = no_room()) return MovePlan{std::nullopt, found, PlanFailure::kFingersBlocked};
    move_fingers(move, space.arm(), width);
  }
  transfer.start = move.points.back();
  transfer.width = transfer.departure.width = transfer.approach.width = std::nullopt;
  return std::nullopt;
}

/// Each stroke of stepwise fingers costs a second, so they stay as they are if that is wide enough and there is a way.
std::optional<MovePlan> append_stepwise_transfer(Move& move, FreeSpace& space, Transfer transfer, bool grasps) {
  const double width = transfer.start[kWidth];
  if (transfer.width ? grasps && width >= *transfer.width : transfer.departure.width && !transfer.approach.width) {
    Transfer kept = transfer;
    kept.width = kept.departure.width = kept.approach.width = std::nullopt;
    if (!append_transfer(move, space, kept)) return std::nullopt;
  }
  if (auto failure = set_fingers_first(move, space, transfer)) return failure;
  return append_transfer(move, space, transfer);
}

}  // namespace

PlanningScene::PlanningScene(const Controller& controller)
    : scene_(controller.scene()), surroundings_(controller.guard().surroundings()) {
  for (const auto& ticket : controller.tickets().all()) {
    if (ticket->open()) carry_to(ticket->move.arm, ticket->move.points.back(), ticket->move.load, ticket->move.drop);
  }
  for (int arm = 0; arm < std::ssize(scene_->arms); ++arm) {
    configs_.push_back(controller.destination(arm));
    loads_.push_back(controller.final_load(arm));
    carry_to(arm, configs_[arm], loads_[arm]);
    resting_.emplace_back(scene_->arms[arm]);
    const bool stays = controller.tickets().first_open(arm) == nullptr;
    rest_at(arm, stays ? Config(configs_[arm] + controller.arm(arm).committed->offset()) : configs_[arm]);
  }
  surroundings_.update_held();
  surroundings_.pad = move_pad(*scene_);
  surroundings_.max_cloud_proofs = std::numeric_limits<int>::max();
}

PlanningScene::PlanningScene(const PlanningScene& other)
    : scene_(other.scene_),
      configs_(other.configs_),
      loads_(other.loads_),
      resting_(other.resting_),
      surroundings_(other.surroundings_) {
  for (int arm = 0; arm < std::ssize(resting_); ++arm) surroundings_.arms[arm].claim.sweep = &resting_[arm];
}

void PlanningScene::apply(const Move& move) {
  check_move(*scene_, move);
  const int arm = move.arm;
  configs_[arm] = move.points.back();
  loads_[arm] = move.load_after;
  carry_to(arm, configs_[arm], move.load, move.drop);
  rest_at(arm, configs_[arm]);
  surroundings_.update_held();
}

void PlanningScene::move_obstacle(int obstacle, const Pose& X_world) {
  check_pose(X_world);
  surroundings_.obstacles[checked_obstacle(*scene_, obstacle)].move_to(X_world);
}

void PlanningScene::carry_to(int arm, const Config& config, const Load& load, double drop) {
  if (load.object < 0) return;
  surroundings_.obstacles[load.object].move_to(Eigen::Translation3d(0, 0, -drop) *
                                               carried_pose(scene_->arms[arm], config, load));
}

void PlanningScene::rest_at(int arm, const Config& config) {
  Sweep& sweep = resting_[arm];
  sweep.carry(loads_[arm].body);
  sweep.rest_at(config);
  surroundings_.arms[arm] = {Stretch{&sweep, sweep.all(), 0}.with_stops(), loads_[arm].object, {}};
}

void PlanningScene::check(const MoveRequest& request) const {
  check_transfer(*scene_, scene_->arms[checked_arm(*scene_, request.arm)], request.transfer);
  check_load(*scene_, request.object);
  if (!(request.dwell >= 0 && request.dwell <= kLongestSeconds)) {
    throw InputError("a dwell is from 0 to " + std::to_string(kLongestSeconds) + " s");
  }
  for (const Move& move : request.make_room_for) check_move(*scene_, move);
}

ZoneMask PlanningScene::zones_of_others(int arm) const {
  ZoneMask zones = 0;
  for (int other = 0; other < std::ssize(configs_); ++other) {
    if (other != arm) zones |= surroundings_.zones_entered(surroundings_.arms[other].claim);
  }
  return zones;
}

std::optional<Blocker> PlanningScene::crowding(int arm, float slack) const {
  Surroundings surroundings = surroundings_;
  surroundings.pad = slack;
  return FreeSpace(surroundings, arm, load(arm), zones_of_others(arm)).blocker_at(configs_[arm]);
}

Surroundings PlanningScene::without_arms(ArmMask except_arms) const {
  Surroundings surroundings = surroundings_;
  // An arm can make room, but not with its base or the link that turns on it.
  for (int arm = 0; arm < std::ssize(configs_); ++arm) {
    if ((except_arms & bit(arm)) == 0) surroundings.arms[arm].absent = kAllBodies & ~0b11U;
  }
  return surroundings;
}

MovePlan PlanningScene::plan(MoveRequest request) const {
  check(request);
  const ArmModel& arm = scene_->arms[request.arm];
  Surroundings surroundings = request.through_arms ? without_arms(request.except_arms) : surroundings_;
  FreeSpace space(surroundings, request.arm, loads_[request.arm],
                  request.through_arms ? 0 : zones_of_others(request.arm));
  surroundings.pad = kPlanningPad;

  Transfer& transfer = request.transfer;
  transfer.start = configs_[request.arm];
  transfer.load = loads_[request.arm].inertia;
  std::deque<Ticket> passing;
  for (const Move& move : request.make_room_for) {
    const Ticket& ticket = passing.emplace_back(move, scene_->arms[move.arm]);
    transfer.make_room_for.push_back(ticket.remaining());
    if (const auto reserved = ticket.reserved()) transfer.make_room_for.push_back(*reserved);
  }
  transfer.room = kRoomPad;

  Move move{.arm = request.arm,
            .points = {transfer.start},
            .load = loads_[request.arm],
            .load_after = loads_[request.arm],
            .leaving = transfer.departure.touches,
            .arriving = transfer.approach.touches,
            .max_force = request.max_force,
            .until_force = request.until_force};
  move.scene_removals = scene_->removals;
  const bool stepwise = arm.tracking().stepwise_fingers;
  if (!transfer.X_world_tool.empty() || !transfer.configs.empty() || !transfer.X_world_path.empty()) {
    const bool grasps = request.grip == MoveRequest::Grip::kGrasp;
    const auto append = [&] {
      move.points.resize(1);
      move.finger_stops.clear();
      return stepwise ? append_stepwise_transfer(move, space, transfer, grasps)
                      : append_transfer(move, space, transfer);
    };
    auto failure = append();
    if (failure && failure->failure == PlanFailure::kGoalNotFree && surroundings_.pad < kPlanningPad) {
      surroundings.pad = surroundings_.pad;
      failure = append();
    }
    if (failure) return *failure;
    if (stepwise && request.grip == MoveRequest::Grip::kRelease && transfer.final_width) {
      transfer.final_width = release_width(space, move.points.back(), *transfer.final_width);
    }
  }

  const Config arrival = move.points.back();
  if (request.grip != MoveRequest::Grip::kKeep) {
    // The curve trails its points by a tick, and the grip must not change before the hand has arrived.
    move.grip_changes_at = static_cast<int>(move.points.size());
    move.squeezes = request.grip == MoveRequest::Grip::kGrasp;
    move.load_after = {};
    move.drop = request.drop;
  }
  if (transfer.final_width || request.grip != MoveRequest::Grip::kKeep || move.points.size() == 1) {
    move_fingers(move, arm, transfer.final_width.value_or(arrival[kWidth]));
    if (const auto found = space.blocker_between(arrival, move.points.back(), move.arriving)) {
      return {std::nullopt, found, PlanFailure::kFingersBlocked};
    }
  }
  if (move.squeezes) {
    move.points.insert(move.points.end(), kGripTicks, Config(move.points.back()));
    if (request.object >= 0) {
      const Shape& shape = obstacle(request.object);
      move.load_after = arm.grip(request.object, shape, scene_->obstacles[request.object].mass,
                                 tool_pose(arm.chain(), arrival.data()).inverse() * shape.pose());
    }
  }
  if (request.dwell > 0) {
    // The curve reaches its last point a tick late, and leaves for the next move a tick early.
    const auto ticks = static_cast<std::size_t>(std::ceil(request.dwell / kTickSeconds - 1e-9)) + 2;
    move.points.insert(move.points.end(), ticks, Config(move.points.back()));
  }
  return {std::move(move), std::nullopt, {}};
}

std::vector<int> PlanningScene::arms_in_the_way(const Move& move) const {
  check_move(*scene_, move);
  const Ticket ticket(move, scene_->arms[move.arm]);
  ZoneMask zones = surroundings_.zones_entered(ticket.remaining().claim);
  if (const auto reserved = ticket.reserved()) zones |= surroundings_.zones_entered(reserved->claim);
  // Contact is declared in the corridors only, so between them the move must keep clear of a load that it may touch.
  const auto [from, to] = move.untouched;
  const SweptArm between{{&ticket.sweep, {from + 1, to + 1}, from + 1}, move.load.object, {}};
  std::vector<int> arms;
  for (int other = 0; other < std::ssize(configs_); ++other) {
    const SweptArm& resting = surroundings_.arms[other];
    const bool shares_load = move.load.object >= 0 && resting.load == move.load.object;
    const bool meets_its_load = from < to && touching(ticket.touches, resting.load) != 0;
    if (other != move.arm && !shares_load &&
        (ticket.blocked_by(surroundings_, other, resting) ||
         (meets_its_load && surroundings_.arm_blocker(between, other, resting)) ||
         surroundings_.zones_entered(resting.claim, zones) != 0)) {
      arms.push_back(other);
    }
  }
  return arms;
}

}  // namespace duomind
