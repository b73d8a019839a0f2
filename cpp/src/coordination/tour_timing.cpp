#include "coordination/tour_timing.hpp"

#include <ranges>

namespace duomind {
namespace {

/// An arm is in the way at a posture from this share of the move to it, until that share of the move from it.
constexpr double kNearing = 0.3, kLeaving = 0.6;

}  // namespace

const std::vector<double>& TourTiming::ends(const Tours& tours, std::vector<TourStep>* steps) {
  tours_ = &tours;
  steps_ = steps;
  arms_.resize(tours.size());
  ends_.resize(tours.size());
  for (std::size_t tour = 0; tour < tours.size(); ++tour) {
    Progress& arm = arms_[tour];
    arm.made = 0;
    arm.posture = 0;
    arm.waiting = false;
    arm.left.clear();
    ends_[tour] = arm.free_at = starts_[tour].free_at;
  }
  while (true) {
    int first = -1;
    for (int tour = 0; tour < std::ssize(tours); ++tour) {
      if (has_next(tour) && (first < 0 || arms_[tour].free_at < arms_[first].free_at)) first = tour;
    }
    if (first < 0) return ends_;
    book_next(first);
  }
}

void TourTiming::book_next(int tour) {
  Progress& arm = arms_[tour];
  const TourPostures::Choice next{tour, (*tours_)[tour][arm.made]};
  arm.waiting = true;
  const std::vector<int>& neighbours = postures_->neighbours(tour);
  for (auto other = neighbours.begin(); other != neighbours.end();) {
    const Progress& theirs = arms_[*other];
    if (!postures_->meet(next, {*other, theirs.posture})) {
      ++other;
    } else if (has_next(*other) && !theirs.waiting) {
      book_next(*other);
      other = neighbours.begin();  // Further arms may have moved for it.
    } else {
      leave(*other, 0, theirs.free_at, postures_->seconds(*other, theirs.posture, 0), -1);
      ++other;
    }
  }
  arm.waiting = false;

  const double seconds = postures_->seconds(tour, arm.posture, next.posture);
  double near_at = arm.free_at + kNearing * seconds;
  std::vector<int> after;
  for (const int other : neighbours) {
    for (const Left& left : std::views::reverse(arms_[other].left)) {
      if (left.clear_at <= near_at && steps_ == nullptr) break;
      if (!postures_->meet(next, {other, left.posture})) continue;
      near_at = std::max(near_at, left.clear_at);
      if (left.step >= 0) after.push_back(left.step);
      break;
    }
  }
  const TourPostures::Posture& posture = postures_->at(next);
  leave(tour, next.posture, near_at - kNearing * seconds, seconds, steps_ ? static_cast<int>(steps_->size()) : -1);
  ends_[tour] = arm.free_at += posture.dwell;
  ++arm.made;
  if (steps_) steps_->push_back({posture.visit, starts_[tour].arm, posture.pose, posture.config, std::move(after)});
}

void TourTiming::leave(int tour, int next, double start, double seconds, int step) {
  Progress& arm = arms_[tour];
  arm.left.push_back({arm.posture, start + kLeaving * seconds, step});
  arm.posture = next;
  arm.free_at = start + seconds;
}

}  // namespace duomind
