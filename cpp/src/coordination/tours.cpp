// Simulated annealing over all arms' tours.
#include "duomind/coordination/tours.hpp"

#include <algorithm>
#include <cmath>

#include "coordination/tour_timing.hpp"
#include "duomind/common/random.hpp"
#include "duomind/motion/checks.hpp"

namespace duomind {
namespace {

/// Timing a change takes longer the more visits there are, so many visits get fewer changes.
constexpr double kChangesTimesVisits = 1e7, kLeastChangesPerVisit = 200;
/// Shares of a typical move's duration.
constexpr double kFirstTemperature = 0.2, kLastTemperature = 0.03;
/// What a second of any arm's time costs, beside one of the makespan.
constexpr double kPerSecondOfWork = 0.12;

/// Visits that one change takes out and puts back.
constexpr int kMaxMoved = 3;
/// By up to how many typical moves an insertion is misjudged, so that changes differ.
constexpr double kNoise = 3;

class TourSearch {
 public:
  TourSearch(const Surroundings& surroundings, std::span<const TourStart> starts, std::span<const Visit> visits)
      : starts_(starts),
        postures_(surroundings, starts, visits),
        timing_(postures_, starts),
        tours_(starts.size()),
        unhindered_(starts.size()) {
    for (int visit = 0; visit < std::ssize(visits); ++visit) {
      if (!postures_.choices(visit).empty()) possible_.push_back(visit);
    }
  }

  std::vector<TourStep> run() {
    if (possible_.empty()) return {};
    const int count = static_cast<int>(possible_.size());
    const int changes = static_cast<int>(
        std::min(std::max(kChangesTimesVisits / count, kLeastChangesPerVisit * count), 16 * std::pow(count, 3)));
    const double cooling = std::pow(kLastTemperature / kFirstTemperature, 1.0 / changes);
    for (int tour = 0; tour < std::ssize(tours_); ++tour) unhindered_[tour] = unhindered_end(tour);
    for (const int visit : possible_) insert(visit);
    for (int tour = 0; tour < std::ssize(tours_); ++tour) {
      for (std::size_t place = 0; place < tours_[tour].size(); ++place) {
        typical_seconds_ +=
            postures_.seconds(tour, place > 0 ? tours_[tour][place - 1] : 0, tours_[tour][place]) / count;
      }
    }
    double temperature = kFirstTemperature * typical_seconds_;
    double cost = cost_of(timing_.ends(tours_));
    double least = cost;
    Tours best = tours_;
    for (int change = 0; change < changes; ++change, temperature *= cooling) {
      cost = try_change(cost - temperature * std::log(random_.uniform(1e-12, 1))).value_or(cost);
      if (cost < least) {
        least = cost;
        best = tours_;
      }
    }
    std::vector<TourStep> steps;
    timing_.ends(best, &steps);
    return steps;
  }

 private:
  using Choice = TourPostures::Choice;

  [[nodiscard]] double unhindered_end(int tour) {
    double time = starts_[tour].free_at;
    int before = 0;
    for (const int posture : tours_[tour]) {
      time += postures_.seconds(tour, std::exchange(before, posture), posture) + postures_.at({tour, posture}).dwell;
    }
    return time;
  }

  [[nodiscard]] double cost_of(const std::vector<double>& ends) const {
    double makespan = 0;
    double work = 0;
    for (std::size_t tour = 0; tour < ends.size(); ++tour) {
      makespan = std::max(makespan, ends[tour] + starts_[tour].other_work);
      work += ends[tour];
    }
    return makespan + kPerSecondOfWork * work;
  }

  int below(std::size_t count) { return random_.below(static_cast<int>(count)); }

  /// Puts the visit where it seems to add least, which is more on a tour that ends late.
  void insert(int visit) {
    const double latest = std::ranges::max(unhindered_);
    double least = std::numeric_limits<double>::infinity();
    Choice best{};
    std::size_t best_place = 0;
    for (const Choice choice : postures_.choices(visit)) {
      const std::vector<int>& tour = tours_[choice.tour];
      for (std::size_t place = 0; place <= tour.size(); ++place) {
        const int before = place > 0 ? tour[place - 1] : 0;
        double added = postures_.seconds(choice.tour, choice.posture, before);
        if (place < tour.size()) {
          added += postures_.seconds(choice.tour, choice.posture, tour[place]) -
                   postures_.seconds(choice.tour, before, tour[place]);
        }
        added += kPerSecondOfWork * std::max(unhindered_[choice.tour] + added - latest, 0.0);
        added += random_.uniform(0, kNoise * typical_seconds_);
        if (added >= least) continue;
        least = added;
        best = choice;
        best_place = place;
      }
    }
    tours_[best.tour].insert(tours_[best.tour].begin() + static_cast<int>(best_place), best.posture);
    unhindered_[best.tour] = unhindered_end(best.tour);
  }

  /// Turns part of one tour round, or takes a few visits out of it and of a neighbour's, and puts them back.
  void change() {
    int tour = below(tours_.size());
    while (tours_[tour].empty()) tour = below(tours_.size());
    if (const int kind = random_.below(4); kind < 2) {
      const auto [from, to] = std::minmax({below(tours_[tour].size()), below(tours_[tour].size())});
      const auto first = tours_[tour].begin() + from;
      const auto end = tours_[tour].begin() + to + 1;
      if (kind == 0) {
        std::reverse(first, end);
      } else {
        std::rotate(first, first + below(end - first), end);
      }
      unhindered_[tour] = unhindered_end(tour);
      return;
    }
    moved_.clear();
    int place = below(tours_[tour].size());
    for (int count = random_.below(kMaxMoved); count >= 0 && place < std::ssize(tours_[tour]); --count) {
      moved_.push_back(postures_.at({tour, tours_[tour][place]}).visit);
      tours_[tour].erase(tours_[tour].begin() + place);
      unhindered_[tour] = unhindered_end(tour);
      if (random_.below(2) == 0) continue;
      const std::vector<Choice>& others = postures_.choices(moved_.back());
      tour = others[below(others.size())].tour;
      place = below(tours_[tour].size());
    }
    for (std::size_t left = moved_.size(); left > 0; --left) {
      std::swap(moved_[below(left)], moved_[left - 1]);
      insert(moved_[left - 1]);
    }
  }

  /// Makes one random change and returns the new cost, unless that would be over `most`.
  std::optional<double> try_change(double most) {
    saved_tours_ = tours_;
    saved_ends_ = unhindered_;
    change();
    // Most changes are too costly even if no arm waits.
    if (cost_of(unhindered_) <= most && tours_ != saved_tours_) {
      if (const double cost = cost_of(timing_.ends(tours_)); cost <= most) return cost;
    }
    std::swap(tours_, saved_tours_);
    std::swap(unhindered_, saved_ends_);
    return std::nullopt;
  }

  std::span<const TourStart> starts_;
  TourPostures postures_;
  TourTiming timing_;
  Tours tours_;
  std::vector<double> unhindered_;  ///< When each tour would end if its arm never waited [s].
  Tours saved_tours_;
  std::vector<double> saved_ends_;
  std::vector<int> possible_;   ///< The visits that some arm can make.
  std::vector<int> moved_;      ///< Those that a change has taken out.
  double typical_seconds_ = 0;  ///< Of a move.
  Random random_{0};
};

}  // namespace

std::vector<TourStep> plan_tours(const Surroundings& surroundings, std::span<const TourStart> starts,
                                 std::span<const Visit> visits) {
  for (const TourStart& start : starts) checked_arm(*surroundings.scene, start.arm);
  return TourSearch(surroundings, starts, visits).run();
}

}  // namespace duomind
