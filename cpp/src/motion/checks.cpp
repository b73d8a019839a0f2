#include "duomind/motion/checks.hpp"

#include <sstream>

#include "duomind/common/errors.hpp"

namespace duomind {
namespace {

template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  throw InputError(text.str());
}

int checked_index(const char* kind, int index, std::size_t count) {
  if (index < 0 || static_cast<std::size_t>(index) >= count) {
    refuse("there is no ", kind, " ", index, "; the scene has ", count);
  }
  return index;
}

}  // namespace

int checked_arm(const Scene& scene, int arm) { return checked_index("arm", arm, scene.arms.size()); }

int checked_obstacle(const Scene& scene, int obstacle) {
  return checked_index("obstacle", obstacle, scene.obstacles.size());
}

void check_target(const ArmModel& arm, const Config& target) {
  constexpr double kTolerance = 1e-3;
  for (int index = 0; index < arm.joint_count(); ++index) {
    const Joint& joint = arm.chain().joint(index);
    const double position = target[index];
    if (!std::isfinite(position) || position < joint.limits.lower - kTolerance ||
        position > joint.limits.upper + kTolerance) {
      refuse(arm.name(), ": ", joint.name, " cannot go to ", position, "; its range is ", joint.limits.lower, " to ",
             joint.limits.upper);
    }
  }
  if (!target.allFinite()) refuse(arm.name(), ": a target's entries past its joints must be finite too");
}

void check_width(const ArmModel& arm, double width) {
  if (!(width >= 0 && width <= arm.max_width())) {
    refuse(arm.name(), ": the fingers open from 0 to ", arm.max_width(), " m, not ", width);
  }
}

void check_pose(const Pose& pose) {
  if (!pose.matrix().allFinite()) refuse("a pose must be finite");
}

void check_load(const Scene& scene, int object) {
  if (object != -1) checked_obstacle(scene, object);
}

void check_touches(const Scene& scene, std::span<const Touch> touches) {
  for (const Touch& touch : touches) checked_obstacle(scene, touch.obstacle);
}

void check_move(const Scene& scene, const Move& move) {
  checked_arm(scene, move.arm);
  if (move.scene_removals != scene.removals) refuse("an object has been removed since the move was planned");
  if (move.points.empty() || !std::ranges::all_of(move.points, [](const Config& point) { return point.allFinite(); })) {
    refuse("a move needs at least one point, and only finite ones");
  }
  check_load(scene, move.load.object);
  check_load(scene, move.load_after.object);
  check_touches(scene, move.leaving);
  check_touches(scene, move.arriving);
  const auto inside = [&](int point) { return point >= 0 && point < std::ssize(move.points) - 1; };
  if (!std::ranges::all_of(move.finger_stops, inside) || move.untouched.to > std::ssize(move.points) ||
      move.untouched.from < 0 || move.reserved.from < 0 || move.reserved.to >= std::ssize(move.points)) {
    refuse("a move's finger stops, untouched steps and reserved steps must lie among its points");
  }
}

}  // namespace duomind
