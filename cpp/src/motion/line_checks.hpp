#pragma once

#include "duomind/motion/free_space.hpp"
#include "motion/discrete_checker.hpp"

namespace duomind {

/// Judges straight lines for one search from `start` to a free `goal`, and counts the work that takes.
class LineChecks {
 public:
  LineChecks(FreeSpace& space, const Config& start, const Config& goal);

  /// Quick, but it may pass a line that is not free.
  bool looks_free(const Config& from, const Config& to);
  /// The same, from memory where it can: so it also refuses a line that `proved` has.
  bool may_be_free(const Config& from, const Config& to);
  /// A chain of proved lines from the start or from the goal comes no nearer to anything than the rule allows.
  bool proved(const Config& from, const Config& to);
  void forget() { lines_.clear(); }

  /// In batches of the discrete checker.
  [[nodiscard]] int work() const { return checker_.batches() + proof_work_; }

 private:
  enum class Validity : std::uint8_t { kUnknown, kLooksFree, kProved, kBlocked };
  struct Line {
    Config from, to;
    Validity validity;
  };

  Validity& remembered(const Config& from, const Config& to);
  bool prove(const Config& from, const Config& to);

  FreeSpace& space_;
  DiscreteChecker checker_;
  Config start_, goal_;
  bool tight_start_;
  int proof_work_ = 0;
  std::vector<Line> lines_;
};

}  // namespace duomind
