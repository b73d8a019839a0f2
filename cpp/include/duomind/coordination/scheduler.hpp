#pragma once

#include <optional>
#include <span>
#include <vector>

namespace duomind {

inline constexpr int kMaxScheduleSteps = 10'000;
/// Entries of `after` and `zones`, over all steps.
inline constexpr int kMaxScheduleLinks = 200'000;
inline constexpr int kMaxScheduleArms = 256;
inline constexpr int kMaxScheduleZones = 1024;

/// Work for one arm. Arms and zones are any numbers that are not negative; steps are indices into the list of steps.
struct Step {
  int arm = 0;
  double duration = 0;
  /// Held alone for the whole step.
  std::vector<int> zones = {};
  /// Steps that must have ended.
  std::vector<int> after = {};
  /// The arm does nothing else between that step and this one, though it may wait.
  std::optional<int> follows = {};
};

struct Schedule {
  std::vector<double> starts = {};
  /// By start. Each step comes after all that it waits for.
  std::vector<int> order = {};
  double makespan = 0;
  /// No schedule is shorter.
  double lower_bound = 0;
  bool optimal = false;
};

/// The shortest schedule found within a fixed budget of work. The same steps always give the same schedule.
/// Throws InputError, naming the steps, if they are malformed or cannot all be done.
Schedule schedule(std::span<const Step> steps);

}  // namespace duomind
