#pragma once

#include <span>
#include <string>
#include <utility>
#include <vector>

#include "duomind/coordination/scheduler.hpp"

namespace duomind::scheduling {

inline constexpr int kNone = -1;

using Edges = std::vector<std::pair<int, int>>;
/// All steps, in an order that keeps precedence and never interrupts a job. Arms and zones are granted in this order.
using Sequence = std::vector<int>;

/// For each source, the list of its targets.
class Lists {
 public:
  Lists() = default;
  Lists(int sources, const Edges& edges, bool reversed = false);
  std::span<const int> operator[](int source) const {
    return {targets_.data() + bounds_[source], targets_.data() + bounds_[source + 1]};
  }
  [[nodiscard]] bool empty() const { return targets_.empty(); }

 private:
  std::vector<int> bounds_, targets_;
};

/// Checked steps, in the form that the searches read. A job is a run of steps joined by `follows`, and is known by its
/// first step. A resource is an arm or a zone: arms are numbered from 0, and zones after them.
struct Problem {
  explicit Problem(std::span<const Step> steps);

  /// Adds the precedence that follows from an arm's doing one job at a time. The problem must be feasible.
  void add_implied_precedence();

  template <class Visit>
  void for_each_resource(int step, Visit visit) const {
    visit(arm[step]);
    for (const int zone : zones[step]) visit(zone);
  }

  int size = 0, arm_count = 0, resource_count = 0;
  std::vector<double> duration;
  std::vector<int> arm;
  Lists zones;
  /// Of the step's job. `next` is kNone for the last.
  std::vector<int> first, last, next;
  /// Precedence between different jobs.
  Lists before, after;
  /// The longest chain of steps that must end before this one starts, and that cannot start until it ends.
  std::vector<double> head, tail;
  /// The step's place in a breadth-first order that keeps precedence.
  std::vector<int> depth;
  double total_duration = 0;

 private:
  void read_resources(std::span<const Step> steps);
  void read_jobs(std::span<const Step> steps);
  void link();

  Edges precedence_;
};

/// "3, 4, 7", cut short if there are many.
std::string list_steps(std::span<const int> steps, const char* separator = ", ");

}  // namespace duomind::scheduling
