#pragma once

#include <vector>

#include "coordination/tour_postures.hpp"

namespace duomind {

/// Each arm's postures, in order, after its start.
using Tours = std::vector<std::vector<int>>;

/// Predicts how tours run. The arm that is free first sets out, and waits on the way for those that are ahead of it.
/// An arm that stands in its way first makes its own next move or, if it cannot, steps back toward its start.
class TourTiming {
 public:
  TourTiming(TourPostures& postures, std::span<const TourStart> starts) : postures_(&postures), starts_(starts) {}

  /// When each arm ends its tour [s]. `steps`, if given, gets them in the order in which they are booked.
  const std::vector<double>& ends(const Tours& tours, std::vector<TourStep>* steps = nullptr);

 private:
  /// A posture that an arm has left.
  struct Left {
    int posture;
    double clear_at;
    int step;  ///< That took it away; -1 if it stepped back.
  };
  struct Progress {
    std::size_t made;
    int posture;
    double free_at;
    bool waiting;  ///< For another arm's move to be booked.
    std::vector<Left> left;
  };

  void book_next(int tour);
  void leave(int tour, int next, double start, double seconds, int step);
  [[nodiscard]] bool has_next(int tour) const { return arms_[tour].made < (*tours_)[tour].size(); }

  TourPostures* postures_;
  std::span<const TourStart> starts_;
  const Tours* tours_ = nullptr;
  std::vector<TourStep>* steps_ = nullptr;
  std::vector<Progress> arms_;
  std::vector<double> ends_;
};

}  // namespace duomind
