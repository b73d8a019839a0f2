// Whether a planned move would hold up a chunk that is already playing.
#include "duomind/control/controller.hpp"

namespace duomind {
namespace {

/// A streamed arm trails its chunk and claims room to brake, so a move keeps this much further from it [m].
constexpr float kChunkPad = 0.015F;
/// Of all joints together, between the samples of a line [rad].
constexpr double kSampleSpacing = 0.08;

/// Whether the arm, on straight lines through the points, comes too near the other or enters one of its zones.
/// `now` is as in `Stretch`, for each line.
bool path_meets(const Surroundings& surroundings, const ArmState& arm, std::span<const Config> points, int now,
                const SweptArm& other) {
  const ZoneMask zones = surroundings.zones_entered(other.claim);
  Sweep sweep(arm.limits.arm());
  sweep.carry(arm.load.body);
  for (std::size_t index = 1; index < points.size(); ++index) {
    const Config &from = points[index - 1], &to = points[index];
    sweep.trace_line(from, to, 1 + static_cast<int>((to - from).abs().sum() / kSampleSpacing));
    const SweptArm line{{&sweep, sweep.all(), now}, arm.load.object, arm.touches};
    if (surroundings.arm_blocker(line, 0, other) || surroundings.zone_blocker(line.claim, zones)) return true;
  }
  return false;
}

}  // namespace

std::vector<int> Controller::chunks_in_the_way(const Move& move) const {
  check_move(*scene_, move);
  std::vector<int> arms;
  for (const ArmState& arm : arms_) {
    if (arm.index != move.arm && arm.stream.chunk_state() == Stream::ChunkState::kPlaying) arms.push_back(arm.index);
  }
  if (arms.empty()) return arms;

  const Ticket ticket(move, scene_->arms[move.arm]);
  Sweep start(scene_->arms[move.arm]);
  start.carry(move.load.body);
  start.rest_at(move.points.front());
  const SweptArm standing{{&start, start.all()}, move.load.object, move.leaving};
  const Surroundings& exact = guard_.surroundings();
  Surroundings padded(*scene_);
  padded.pad = kChunkPad;
  std::erase_if(arms, [&](int index) {
    const ArmState& arm = arms_[index];
    const std::vector<Config> points = arm.stream.rest_of_chunk(arm.committed->point(now_));
    return !path_meets(padded, arm, points, Stretch::kNever, ticket.remaining()) ||
           path_meets(exact, arm, points, 0, standing);
  });
  return arms;
}

}  // namespace duomind
