// Planning for arms that set off at once.
#include <utility>

#include "duomind/common/errors.hpp"
#include "duomind/control/planning_scene.hpp"
#include "motion/group_planner.hpp"

namespace duomind {
namespace {

/// Whether any free path and timing will do.
bool is_plain(const MoveRequest& request) {
  const Transfer& transfer = request.transfer;
  const auto is_none = [](const Corridor& way) { return way.length == 0 && way.touches.empty() && !way.width; };
  return request.grip == MoveRequest::Grip::kKeep && request.dwell == 0 && request.max_force == 0 &&
         request.until_force == 0 && !transfer.straight && transfer.X_world_path.empty() && transfer.pace == 1 &&
         !transfer.width && !transfer.final_width && is_none(transfer.departure) && is_none(transfer.approach);
}

}  // namespace

std::optional<MoveGroup> PlanningScene::plan_group(std::vector<MoveRequest> requests) const {
  // Each is first planned as if only the bases of the others were there.
  PlanningScene apart(*this);
  for (const MoveRequest& request : requests) {
    check(request);
    BodyMask& absent = apart.surroundings_.arms[request.arm].absent;
    if (std::exchange(absent, kMovingBodies) != 0) throw InputError("a group has at most one move for each arm");
  }
  if (!std::ranges::all_of(requests, is_plain)) return {};
  std::vector<Move> moves;
  for (MoveRequest& request : requests) {
    std::optional<Move> alone = apart.plan(std::move(request)).move;
    if (!alone) return {};
    moves.push_back(std::move(*alone));
  }
  if (!coordinate(moves, surroundings_)) return {};
  Surroundings padded(*scene_);
  padded.pad = kTicketPad;
  return MoveGroup(std::move(moves), padded);
}

}  // namespace duomind
