#pragma once

#include "coordination/schedule_problem.hpp"

namespace duomind::scheduling {

/// Splits the steps into groups that can each be done whole, in the order given: single jobs, and knots of jobs that
/// wait for each other. No order of groups that keeps precedence can deadlock. Throws InputError if a knot must.
std::vector<Sequence> group_steps(const Problem& problem);

/// Those groups, numbered from the least urgent to the most, with what the beam search asks about them.
class Bundles {
 public:
  Bundles(const Problem& problem, const std::vector<Sequence>& groups);

  struct Workload {
    int resource;
    double work;
  };
  [[nodiscard]] std::span<const Workload> loads(int bundle) const {
    return {loads_.data() + load_bounds_[bundle], loads_.data() + load_bounds_[bundle + 1]};
  }

  int count;
  Lists steps;
  /// The bundles that wait for each, and how many times each is in those lists.
  Lists after;
  std::vector<int> waits;
  /// For each step, those before it with which it shares no resource. A shared one keeps the order by itself.
  Lists awaited;

 private:
  std::vector<Workload> loads_;
  std::vector<int> load_bounds_{0};
};

}  // namespace duomind::scheduling
