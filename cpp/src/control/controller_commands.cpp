// What callers ask of the controller between ticks.
#include "duomind/common/errors.hpp"
#include "duomind/control/controller.hpp"
#include "kinematics/forward.hpp"

namespace duomind {
namespace {

/// Two poses that differ by less than this take the same points out of a cloud [m, or about as many radians].
constexpr double kUnmoved = 0.002;

std::deque<ArmState> make_arms(const Scene* scene, std::span<const Config> configs) {
  if (scene == nullptr) throw InputError("a controller needs a scene");
  if (configs.size() != scene->arms.size()) {
    throw InputError("a controller needs one configuration for each of the " + std::to_string(scene->arms.size()) +
                     " arms, not " + std::to_string(configs.size()));
  }
  for (std::size_t arm = 0; arm < configs.size(); ++arm) check_target(scene->arms[arm], configs[arm]);
  std::deque<ArmState> arms;
  for (const ArmModel& model : scene->arms) arms.emplace_back(model, static_cast<int>(arms.size()));
  return arms;
}

/// The arm's measured configurations from the last one before `from` to the first after `to`. The command that it is
/// now on its way to stands in for the next.
std::vector<Config> path_between(const ArmState& arm, Stamp from, Stamp to, const Config& command) {
  std::vector<Config> path;
  for (const TrackingMonitor::Record& record : arm.monitor.records()) {
    Config config = record.measured;
    if (std::isnan(config[kWidth])) config[kWidth] = record.commanded[kWidth];
    if (!config.allFinite()) continue;
    if (record.stamp <= from) path.clear();
    path.push_back(config);
    if (record.stamp >= to) return path;
  }
  path.push_back(command);
  return path;
}

}  // namespace

Controller::Controller(std::shared_ptr<const Scene> scene, std::span<const Config> configs)
    : first_scene_(scene),
      scene_(std::move(scene)),
      arms_(make_arms(scene_.get(), configs)),
      guard_(*scene_),
      right_of_way_(arms_, guard_, configs),
      measured_(arms_.size()) {
  for (ArmState& arm : arms_) adopt(arm, configs[arm.index]);
}

Trajectory Controller::trajectory(int arm, std::vector<Config> storage) const {
  const ArmState& state = this->arm(arm);
  Trajectory made{stamp_,
                  state.committed->points_from(now_ - 1, std::move(storage)),
                  scene_->arms[arm].joint_count(),
                  state.squeezing,
                  state.compliance,
                  payload(state)};
  if (state.stepwise_fingers()) {
    made.squeezing = state.stroke.sent.squeezing;
    for (Config& point : made.points) point[kWidth] = state.stroke.sent.width;
  }
  return made;
}

void Controller::set_speed(double share) {
  if (!(share >= 0 && share <= 1)) throw InputError("the speed is a share of the cell's own, from 0 to 1");
  wanted_speed_.store(share);
}

Stream& Controller::stream(int arm) {
  if (tickets_.first_open(checked_arm(*scene_, arm)) != nullptr) {
    throw InputError(scene_->arms[arm].name() + " has planned moves to make; cancel them before streaming to it");
  }
  return arms_[arm].stream;
}

Stream& Controller::stream_of_free_arm(int arm) {
  const int object = this->arm(arm).load.object;
  for (const ArmState& other : arms_) {
    if (other.index == arm || object < 0 || other.load.object != object) continue;
    throw InputError(scene_->arms[arm].name() + " shares its load with " + scene_->arms[other.index].name() +
                     "; they move only together, or once one has let go");
  }
  return stream(arm);
}

void Controller::allow_contact(int arm, std::vector<Touch> touches, double max_force) {
  stream(arm);
  check_touches(*scene_, touches);
  if (!(max_force >= 0)) throw InputError("a bound on force cannot be negative");
  arms_[arm].wanted_force = max_force;
  arms_[arm].touches = std::move(touches);
  guard_.publish(arms_[arm], now_);
}

void Controller::move_obstacle(int obstacle, const Pose& pose) {
  check_pose(pose);
  guard_.move_obstacle(checked_obstacle(*scene_, obstacle), pose);
}

KnownGeometry Controller::known_geometry(Stamp from, Stamp to, std::span<const std::vector<Pose>> object_poses) const {
  KnownGeometry known{scene_, {}, {}};
  for (const ArmState& arm : arms_)
    known.arms.push_back({path_between(arm, from, to, command(arm.index)), arm.load.body});
  const Surroundings& surroundings = guard_.surroundings();
  const auto count = std::ssize(surroundings.obstacles);
  for (int obstacle = 0; obstacle < count; ++obstacle) {
    if (surroundings.held[obstacle] != 0) continue;
    const Shape& shape = surroundings.obstacles[obstacle];
    known.obstacles.push_back(shape);
    for (const std::vector<Pose>& poses : object_poses) {
      const auto index = obstacle - (count - std::ssize(poses));
      if (index < 0 || (poses[index].matrix() - known.obstacles.back().pose().matrix()).norm() < kUnmoved) continue;
      known.obstacles.emplace_back(shape).move_to(poses[index]);
    }
  }
  return known;
}

PointClouds Controller::exchange_clouds(PointClouds clouds) {
  if (std::ranges::count(clouds, nullptr) != 0) throw InputError("a cloud cannot be null");
  guard_.swap_clouds(clouds);
  return clouds;
}

void Controller::carry(int arm, const Load& load) {
  check_load(*scene_, load.object);
  halt(arms_[checked_arm(*scene_, arm)]);
  set_load(arms_[arm], load);
  arms_[arm].squeezing = load.object >= 0;
  const auto holds_it = [&](const ArmState& other) { return load.object >= 0 && other.load.object == load.object; };
  if (std::ranges::count_if(arms_, holds_it) < 2) return;
  for (ArmState& other : arms_) {
    if (holds_it(other)) other.stream.drop_target();
  }
}

void Controller::assume_load(int arm, const std::optional<Solid>& envelope, double mass) {
  stream(arm);
  ArmState& state = arms_[arm];
  if (state.load.object >= 0) throw InputError(scene_->arms[arm].name() + " holds a known object");
  if (!(mass >= 0 && std::isfinite(mass))) throw InputError("a load's mass must be finite, and zero or more");
  set_load(state, envelope ? scene_->arms[arm].grip(-1, *envelope, mass, envelope->pose()) : Load{});
}

Pose Controller::commanded_tool_pose(const ArmState& arm) const {
  return tool_pose(arm.limits.arm().chain(), arm.committed->command(now_).data());
}

Load Controller::grip_of(int arm, int object) const {
  checked_arm(*scene_, arm);
  const Shape& shape = guard_.surroundings().obstacles[checked_obstacle(*scene_, object)];
  Pose X_world_object = shape.pose();
  for (const ArmState& other : arms_) {
    if (other.index != arm && other.load.object == object)
      X_world_object = commanded_tool_pose(other) * other.load.X_tool_object;
  }
  return scene_->arms[arm].grip(object, shape, scene_->obstacles[object].mass,
                                commanded_tool_pose(arms_[arm]).inverse() * X_world_object);
}

void Controller::set_load(ArmState& arm, const Load& load) {
  if (arm.load.object >= 0 && load.object != arm.load.object) {
    guard_.move_obstacle(arm.load.object, commanded_tool_pose(arm) * arm.load.X_tool_object);
  }
  arm.load = load;
  ++arm.load_changes;
  arm.committed->carry(load.body);
  arm.proposal->carry(load.body);
  arm.way.carry(load.body);
  guard_.publish(arm, now_);
  guard_.occupy(arm, now_);
}

std::vector<std::shared_ptr<Ticket>> Controller::submit(std::vector<Move> moves) {
  const bool in_step =
      moves.size() == 2 && moves[0].arm != moves[1].arm && moves[0].points.size() == moves[1].points.size();
  if (moves.size() != 1 && !in_step) throw InputError("submit takes one move, or two of equal length for two arms");
  const Surroundings padded = admit(moves);
  return tickets_.issue(std::move(moves), padded);
}

std::vector<std::shared_ptr<Ticket>> Controller::submit_group(MoveGroup group) {
  const Surroundings padded = admit(group.moves);
  return tickets_.issue(std::move(group), padded);
}

Surroundings Controller::admit(std::span<const Move> moves) {
  for (const Move& move : moves) {
    check_move(*scene_, move);
    const std::string& name = scene_->arms[move.arm].name();
    if (arms_[move.arm].fault) throw InputError(name + " is in a fault, and takes no move until it has recovered");
    if ((move.points.front() != destination(move.arm)).any() || move.load.object != final_load(move.arm).object) {
      throw InputError("the move was planned from another state than " + name + " will be in");
    }
  }
  for (const Move& move : moves) {
    ArmState& arm = arms_[move.arm];
    arm.stream.drop();
    arm.touches.reserve(move.leaving.size() + move.arriving.size());
    guard_.publish(arm, now_);
  }
  Surroundings padded(*first_scene_);
  padded.pad = kTicketPad;
  return padded;
}

void Controller::cancel(Ticket& ticket) {
  if (!ticket.open()) return;
  tickets_.cancel(ticket);
  // In a group, a move may be blocked by one that is listed after it.
  while (cancel_blocked()) {
  }
  for (ArmState& arm : arms_) arm.on_path &= tickets_.first_open(arm.index) != nullptr;
}

bool Controller::cancel_blocked() {
  // Walk the order again, keeping track of where each arm will rest by then.
  std::array<SweptArm, kMaxArms> resting;
  const auto rest_of = [](const Sweep& sweep, int load) {
    return SweptArm{{&sweep, {sweep.all().to - 1, sweep.all().to}}, load, {}};
  };
  for (const ArmState& arm : arms_) resting[arm.index] = rest_of(*arm.committed->at_rest().sweep, arm.load.object);
  const Surroundings& surroundings = guard_.surroundings();
  ArmMask halted = 0;
  bool found = false;
  for (const auto& later : tickets_.all()) {
    for (const auto& other : tickets_.all()) {
      if (other->place == later->place && other->state == Ticket::State::kCancelled) halted |= bit(other->move.arm);
    }
    for (int other = 0; other < std::ssize(arms_) && later->open(); ++other) {
      if ((halted & bit(other)) == 0 || other == later->move.arm) continue;
      if (later->blocked_by(surroundings, other, resting[other]) ||
          surroundings.zones_entered(resting[other].claim, later->zones_ahead()) != 0) {
        tickets_.cancel(*later);
        found |= !later->open();
      }
    }
    if (later->open()) resting[later->move.arm] = rest_of(later->sweep, later->move.load.object);
  }
  return found;
}

void Controller::halt(ArmState& arm) {
  Ticket* ticket = tickets_.first_open(arm.index);
  if (ticket == nullptr) return;
  cancel(*ticket);
  // The fingers stop where they are, but the load has changed hands.
  if (ticket->open()) finish(arm, *ticket);
}

const Config& Controller::destination(int arm) const {
  const Ticket* last = tickets_.last_open(arm);
  return last != nullptr ? last->move.points.back() : this->arm(arm).committed->end();
}

const Load& Controller::final_load(int arm) const {
  const Ticket* last = tickets_.last_open(arm);
  return last != nullptr ? last->move.load_after : this->arm(arm).load;
}

}  // namespace duomind
