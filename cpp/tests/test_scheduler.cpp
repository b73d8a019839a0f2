#include <doctest/doctest.h>

#include <algorithm>

#include "coordination/schedule_searches.hpp"
#include "duomind/common/random.hpp"

using namespace duomind;
using namespace duomind::scheduling;

namespace {

/// The order of the list always works. Jobs overlap in it, so they often wait for each other.
std::vector<Step> random_steps(Random& random, int count, int arms) {
  std::vector<Step> steps;
  std::vector<std::optional<int>> in_hand(arms);
  for (int index = 0; index < count; ++index) {
    Step step{random.below(arms), random.below(8) == 0 ? 0 : random.uniform(0.5, 3)};
    step.follows = std::exchange(in_hand[step.arm], random.below(2) == 0 ? std::optional(index) : std::nullopt);
    for (int left = random.below(3); left > 0; --left) step.zones.push_back(random.below(4));
    if (index > 0 && random.below(2) == 0) step.after.push_back(index - 1 - random.below(std::min(index, 6)));
    steps.push_back(step);
  }
  return steps;
}

bool is_valid(const std::vector<Step>& steps, const Sequence& sequence) {
  std::vector<bool> done(steps.size());
  std::vector<int> last_on_arm(kMaxScheduleArms, kNone);
  for (const int index : sequence) {
    const Step& step = steps[index];
    const int previous = std::exchange(last_on_arm[step.arm], index);
    if (done[index] || step.follows.value_or(previous) != previous) return false;
    if (!std::ranges::all_of(step.after, [&](int earlier) -> bool { return done[earlier]; })) return false;
    done[index] = true;
  }
  return sequence.size() == steps.size();
}

}  // namespace

TEST_CASE("each search gives a valid sequence, no longer than the last and no shorter than the bound") {
  Random random(1);
  int improved = 0, enumerated = 0;
  for (int trial = 0; trial < 300; ++trial) {
    CAPTURE(trial);
    const std::vector<Step> steps = random_steps(random, 1 + random.below(40), 1 + random.below(5));
    Problem problem(steps);
    const std::vector<Sequence> groups = group_steps(problem);
    problem.add_implied_precedence();
    const auto checked_makespan = [&](const Sequence& sequence) {
      REQUIRE(is_valid(steps, sequence));
      std::vector<double> starts;
      return earliest_starts(problem, sequence, starts);
    };

    Sequence sequence = beam_search(problem, Bundles(problem, groups), {random.below(100), 2, 1.1});
    const double built = checked_makespan(sequence);
    sequence = improve(problem, sequence, 0, 10);
    const double moved = checked_makespan(sequence);
    exhaust(problem, sequence, 500);
    const double best = checked_makespan(sequence);

    CHECK(moved <= built);
    CHECK(best <= moved);
    CHECK(lower_bound(problem) <= best + 1e-9);
    improved += moved < built ? 1 : 0;
    enumerated += best < moved ? 1 : 0;
  }
  CHECK(improved > 30);
  CHECK(enumerated > 3);
}

TEST_CASE("the bound counts the lead-in and lead-out of a shared zone") {
  std::vector<Step> steps;
  for (int arm = 0; arm < 3; ++arm) {
    steps.push_back({arm, 2});
    steps.push_back({.arm = arm, .duration = 5, .zones = {0}, .follows = 3 * arm});
    steps.push_back({.arm = arm, .duration = 3, .follows = 3 * arm + 1});
  }
  Problem problem(steps);
  problem.add_implied_precedence();
  CHECK(lower_bound(problem) == 2 + 3 * 5 + 3);
  CHECK(schedule(steps).makespan == 2 + 3 * 5 + 3);
}
