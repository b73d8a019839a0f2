#include "duomind/control/detour_sampler.hpp"

#include <utility>

namespace duomind {
namespace {

constexpr int kMaxSteps = 48;
constexpr double kStepLength = 0.12, kTrailSpacing = 0.15;  // rad

}  // namespace

DetourSampler::DetourSampler(const ArmState& arm, const Config& home)
    : arm_(&arm), home_(home), line_(arm.limits.arm(), kMaxSteps), standing_(arm.limits.arm()), random_(arm.index) {
  trail_.fill(home);
}

void DetourSampler::follow(const Config& position) {
  if ((position - trail_[newest_]).square().sum() < kTrailSpacing * kTrailSpacing) return;
  newest_ = (newest_ + 1) % kTrailLength;
  trail_[newest_] = position;
}

SweptArm DetourSampler::traced(Sweep& sweep, int& load, const Config& from, const Config& to) {
  if (std::exchange(load, arm_->load_changes) != arm_->load_changes) sweep.carry(arm_->load.body);
  sweep.trace_line(from, to, std::min(kMaxSteps, 1 + static_cast<int>((to - from).abs().sum() / kStepLength)));
  return {{&sweep, sweep.all()}, arm_->load.object, arm_->touches};
}

SweptArm DetourSampler::line(const Config& from, const Config& to) { return traced(line_, line_load_, from, to); }

SweptArm DetourSampler::standing(const Config& config) { return traced(standing_, standing_load_, config, config); }

bool DetourSampler::is_free(const Config& from, const Config& to, const Guard& guard, bool to_target) {
  SweptArm there = standing(to);
  if (!to_target) there.touches = {};
  if (guard.objection(arm_->index, there)) return false;
  SweptArm mover = line(from, to);
  mover.claim.now = 0;
  mover.touches = there.touches;
  return !guard.objection(arm_->index, mover);
}

Config DetourSampler::scattered(Config around, double spread, double width) {
  for (int joint = 0; joint < arm_->limits.arm().joint_count(); ++joint)
    around[joint] += random_.uniform(-spread, spread);
  around[kWidth] = width;
  // The speed envelope makes the last of a joint's range slow.
  constexpr double kEndRoom = 0.1;
  Config room = ((arm_->limits.upper() - arm_->limits.lower()) / 4).min(kEndRoom);
  room[kWidth] = 0;
  return around.max(arm_->limits.lower() + room).min(arm_->limits.upper() - room);
}

Config DetourSampler::tucked(const Config& config) const {
  Config posture = home_from(config);
  posture[0] = config[0];
  return posture;
}

Config DetourSampler::aside(const Config& position, int count) {
  constexpr std::array kTrailAges{1, 2, 3, 5, 8, 12, 18, 27};
  if (count < std::ssize(kTrailAges)) {
    Config earlier = trail_[(newest_ + kTrailLength - kTrailAges[count]) % kTrailLength];
    earlier[kWidth] = position[kWidth];
    return arm_->limits.nearest_turn(earlier, position);
  }
  const std::array anchors{home_from(position), tucked(position), position};
  const Config centre = position + (anchors[count % 3] - position) * random_.uniform(0.3, 1.1);
  return scattered(centre, random_.uniform(0, std::min(0.3 + 0.02 * count, 1.2)), position[kWidth]);
}

Config DetourSampler::via(const Config& position, const Config& goal) {
  const Config between = position + (goal - position) * random_.uniform(0.1, 0.9);
  const Config anchor = random_.below(2) == 0 ? home_from(between) : tucked(between);
  return scattered(between + (anchor - between) * random_.uniform(0, 1), random_.uniform(0, 0.9), position[kWidth]);
}

Config DetourSampler::homeward(const Config& position) {
  const double share = random_.uniform(0.15, 1);
  return scattered(position + (home_from(position) - position) * share, share * random_.uniform(0, 0.6),
                   position[kWidth]);
}

}  // namespace duomind
