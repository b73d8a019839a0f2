#include "duomind/control/committed_trajectory.hpp"

namespace duomind {

CommittedTrajectory::CommittedTrajectory(const ArmModel& arm) : sweep_(arm, kCapacity) {
  points_.reserve(kCapacity);
  shifted_points_.reserve(kCapacity);
}

void CommittedTrajectory::rest_at(const Config& config, Tick now) {
  first_ = now;
  points_.assign(2, config);
  offset_.setZero();
  trace();
}

void CommittedTrajectory::branch_from(const CommittedTrajectory& old, Tick tail, Tick now) {
  first_ = tail;
  offset_ = old.offset_;
  points_.clear();
  for (Tick tick = tail - 1; tick <= now + 1; ++tick) points_.push_back(old.point(tick));
}

bool CommittedTrajectory::push(const Config& point) {
  if (points_.size() == kCapacity) return false;
  points_.push_back(point);
  return true;
}

void CommittedTrajectory::trace() {
  shifted_points_.clear();
  for (const Config& point : points_) shifted_points_.emplace_back(point + offset_);
  sweep_.trace_spline(shifted_points_.front(), std::span(shifted_points_).subspan(1));
}

void CommittedTrajectory::shift(const Config& offset) {
  offset_ = offset;
  trace();
}

void CommittedTrajectory::carry(const Body& load) {
  sweep_.carry(load);
  if (!points_.empty()) trace();
}

std::vector<Config> CommittedTrajectory::points_from(Tick tick, std::vector<Config> storage) const {
  storage.assign(1, point(tick));
  while (++tick < rest_tick()) storage.push_back(point(tick));
  return storage;
}

}  // namespace duomind
