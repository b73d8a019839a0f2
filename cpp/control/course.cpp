#include "control/course.hpp"

namespace duomind {

Course::Course(const ArmModel& arm) : sweep_(arm, kCapacity) { points_.reserve(kCapacity); }

void Course::rest_at(const Config& config, Tick now) {
  first_ = now;
  points_.assign(2, config);
  trace();
}

void Course::branch_from(const Course& old, Tick tail, Tick now) {
  first_ = tail;
  points_.clear();
  for (Tick tick = tail - 1; tick <= now + 1; ++tick) points_.push_back(old.point(tick));
}

bool Course::push(const Config& point) {
  if (points_.size() == kCapacity) return false;
  points_.push_back(point);
  return true;
}

void Course::trace() { sweep_.trace_spline(points_.front(), std::span(points_).subspan(1)); }

void Course::carry(const Body& load) {
  sweep_.carry(load);
  if (!points_.empty()) trace();
}

std::vector<Config> Course::points_from(Tick tick) const {
  std::vector<Config> points{point(tick)};
  while (++tick < rest_tick()) points.push_back(point(tick));
  return points;
}

}  // namespace duomind
