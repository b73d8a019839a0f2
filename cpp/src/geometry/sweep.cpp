#include "duomind/geometry/sweep.hpp"

#include <bit>

#include "geometry/region_spread.hpp"

namespace duomind {
namespace {

/// Differences below this are rounding noise, far under what single precision resolves.
constexpr double kNoise = 1e-10;

/// What it held is lost.
template <class T>
void grow(std::vector<T>& items, int size) {
  if (std::ssize(items) < size) items = std::vector<T>(size);
}

}  // namespace

Sweep::Sweep(const ArmModel& arm, int capacity) : arm_(&arm) {
  const int sample_count = capacity + 2;
  points_.reserve(sample_count + 2);
  samples_.reserve(sample_count);
  blocks_.resize(sample_count / kLanes + 1);
  slices_.resize(2L * sample_count);
  ready_.reserve(slices_.size());
  if (arm.tracking().declares_stop()) {
    stops_.resize(sample_count);
    stop_ready_.reserve(sample_count);
  }
  carry({});
}

void Sweep::carry(const Body& load) {
  load_ = load;
  levers_ = arm_->levers(load);
  for (int index = 0; index < kBodyCount; ++index) radii_.set(index, body(index).radius);
}

void Sweep::trace_spline(const Config& before, std::span<const Config> points) {
  points_.assign(1, before);
  points_.insert(points_.end(), points.begin(), points.end());
  points_.insert(points_.end(), 3, points.back());
  samples_.resize(points.size() + 2);
  for (std::size_t index = 0; index < samples_.size(); ++index) {
    const Config& middle = points_[index + 1];
    samples_[index] = middle + ((points_[index] - middle) + (points_[index + 2] - middle)) * (1.0 / 6);
  }
  place_samples();
}

void Sweep::trace_from_rest(std::span<const Config> points) {
  std::vector<Config> led_in{points.front()};
  led_in.insert(led_in.end(), points.begin(), points.end());
  trace_spline(points.front(), led_in);
}

void Sweep::trace_line(const Config& start, const Config& end, int step_count) {
  points_.clear();
  samples_.resize(step_count + 1);
  const Config step = (end - start) / step_count;
  for (int index = 0; index < step_count; ++index) samples_[index] = start + step * index;
  samples_.back() = end;
  place_samples();
}

void Sweep::place_samples() {
  const int count = static_cast<int>(samples_.size());
  const int block_count = (count + kLanes - 1) / kLanes;
  grow(blocks_, block_count);
  grow(slices_, 2 * count);
  ready_.assign(2L * count, 0);
  if (arm_->tracking().declares_stop()) {
    grow(stops_, count);
    stop_ready_.assign(count, 0);
  }
  for (int first = 0; first < count; first += kLanes) {
    Block& block = blocks_[first / kLanes];
    arm_->place(std::span(samples_).subspan(first, std::min(kLanes, count - first)), block.frames);
    // A missing body sits at its frame's origin, where it widens no bounds.
    for (int index = 0; index < kBodyCount; ++index) {
      block.centres[index / kLanes][index % kLanes] = block.frames[arm_->frame_of(index)].apply(body(index).centre);
    }
    for (auto& half : block.centres) transpose(half);
  }
  bounds_ = slice(all()).bounds;
}

JointMotion Sweep::joint_motion(StepRange steps) const {
  const Config& start = samples_[steps.from];
  const Config chord = samples_[steps.to] - start;
  JointMotion motion{chord.abs().cast<float>(), JointMotion::Values::Zero(), JointMotion::Values::Zero()};
  if (points_.empty()) return motion;

  // The curve stays in the hull of its ends and of its control polygon between them, less a third at each end.
  const double chord_squared = chord.square().sum();
  Config drift = Config::Zero();
  const auto include = [&](const Config& point) {
    const Config offset = point - start;
    const double offset_squared = offset.square().sum();
    if (offset_squared < kNoise * kNoise) return;
    const double stretch = std::max(1.0, std::sqrt(chord_squared / offset_squared));
    drift = drift.max((offset * stretch - chord).abs());
  };
  const Config* point = &points_[1];
  include(point[steps.from] + (point[steps.from + 1] - point[steps.from]) / 3);
  for (int index = steps.from + 1; index < steps.to; ++index) include(point[index]);
  include(point[steps.to] + (point[steps.to - 1] - point[steps.to]) / 3);
  motion.drift = (drift - kNoise).max(0.0).cast<float>();
  if (ignores_speed_) return motion;

  Config step = Config::Zero();
  for (int index = steps.from - 1; index <= steps.to; ++index) step = step.max((point[index + 1] - point[index]).abs());
  // The arm stands while stepwise fingers move, and they cannot stray from a stroke that is claimed whole.
  if (arm_->tracking().stepwise_fingers) step[kWidth] = 0;
  motion.speed = (step / kTickSeconds).cast<float>();
  return motion;
}

Sweep::Slack Sweep::slack(const JointMotion& motion, int first_joint, int half) const {
  Slack slack{};
  float turned = 0;  // by the joints nearer the base
  const auto add = [&](int index, float multiplier) {
    const Float8 lever = levers_[index].lanes[half];
    const int entry = arm_->entry_of(index);
    const float change = motion.change[entry], turn = multiplier * change;
    slack.drift += lever * motion.drift[entry];
    // Half of a bound on the second derivative along the line.
    slack.bow += lever * (change * (turn / 2 + turned));
    slack.speed += lever * motion.speed[entry];
    turned += turn;
  };
  for (int link = first_joint; link < arm_->link_count(); ++link)
    add(link, std::abs(static_cast<float>(arm_->chain().coupling(link).multiplier)));
  add(kWidth, 1);
  return slack;
}

void Sweep::fill(StepRange steps, Slice& slice) const {
  slice.joints = joint_motion(steps);
  const auto [narrow, wide] = std::minmax(samples_[steps.from][kWidth], samples_[steps.to][kWidth]);
  slice.widths = {static_cast<float>(narrow) - slice.joints.drift[kWidth],
                  static_cast<float>(wide) + slice.joints.drift[kWidth]};
  slice.moving = 0;
  Vec3<Float8> low = scaled(Vec3<float>{1, 1, 1}, splat(kInfinity));
  Vec3<Float8> high = scaled(low, -1.0F);
  Float8 looseness{}, length{};
  for (int half = 0; half < 2; ++half) {
    const auto centres = [&](int sample) { return blocks_[sample / kLanes].centres[half][sample % kLanes]; };
    const Vec3<Float8> start = centres(steps.from);
    const Vec3<Float8> end = centres(steps.to);
    const Slack bounds = slack(slice.joints, 0, half);
    const Float8 radius = radii_.lanes[half];
    slice.bodies[half] = {start, end - start, radius, bounds.drift, bounds.bow};
    slice.allowances[half] = arm_->tracking().at_rest + arm_->tracking().per_speed * bounds.speed;
    slice.moving |= lane_bits(bounds.drift + bounds.bow > 0) << (half * kLanes);

    const Float8 off_chord = bounds.drift + bounds.bow * 0.25F;
    const Float8 extent = radius + off_chord + slice.allowances[half];
    for (const auto axis : {&Vec3<Float8>::x, &Vec3<Float8>::y, &Vec3<Float8>::z}) {
      low.*axis = min(low.*axis, min(start.*axis, end.*axis) - extent);
      high.*axis = max(high.*axis, max(start.*axis, end.*axis) + extent);
    }
    const Float8 chord = sqrt(dot(end - start, end - start));
    slice.swept[half] = {scaled(start + end, 0.5F), extent + chord * 0.5F};
    looseness = max(looseness, off_chord);
    length = max(length, chord + off_chord);
  }
  slice.moving &= bodies();
  slice.bounds = {{least(low.x), least(low.y), least(low.z)}, {greatest(high.x), greatest(high.y), greatest(high.z)}};
  slice.looseness = greatest(looseness);
  slice.length = greatest(length);
}

JointRegion Sweep::stop_joints(int step) const {
  if (!points_.empty()) return stop_region(*arm_, std::span(points_).subspan(step));
  const Config along = (samples_[step + 1] - samples_[step]) / 2;
  return {samples_[step] + along, along.cast<float>(), JointRegion::Values::Zero(), JointRegion::Values::Zero()};
}

const Stop& Sweep::stop(int step) const {
  Stop& stop = stops_[step];
  if (stop_ready_[step] != 0) return stop;
  stop_ready_[step] = 1;
  stop.next = 0;
  stop.region.joints = stop_joints(step);
  ArmFrames<Float8> frames;
  arm_->place(std::span(&stop.region.joints.centre, 1), frames);
  stop.region.place(*arm_, load_, frames, 0);
  stop.region.speeds = body_speeds(*this, stop.region);
  stop.bounds = bounds_of(*this, stop.region);
  return stop;
}

int Sweep::next_stop(int step) const {
  Stop& stop = stops_[step];
  if (stop.next != 0) return stop.next;
  for (stop.next = step + 1; stop.next < all().to && stop.region.joints.contains(stop_joints(stop.next));) ++stop.next;
  return stop.next;
}

MovingBody Sweep::moving(int body, StepRange steps) const {
  const MovingSpheres& around = slice(steps).bodies[body / kLanes];
  return {&this->body(body),           pose(body, steps.from),    pose(body, steps.to),
          around.drift[body % kLanes], around.bow[body % kLanes], slice(steps).widths};
}

MovingBody Sweep::still(int body, int sample) const {
  const Rigid<float> at = pose(body, sample);
  const auto width = static_cast<float>(samples_[sample][kWidth]);
  return {&this->body(body), at, at, 0, 0, {width, width}};
}

}  // namespace duomind
