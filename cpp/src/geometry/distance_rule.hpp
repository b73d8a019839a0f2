// What the proofs for a trajectory and for its stops share.
#pragma once

#include "duomind/geometry/separation.hpp"

namespace duomind {

/// The rule for one pair of things.
struct Rule {
  float margin, allowance, allowance_at_rest;

  [[nodiscard]] float full() const { return margin + allowance; }
  [[nodiscard]] float given(float gap_now) const {
    const float relaxed = std::min(full(), gap_now);
    // However close the pair is already, speed may not let tracking error reach across the gap.
    return allowance > margin + allowance_at_rest ? std::max(relaxed, allowance) : relaxed;
  }
};

/// The present gap of each pair of bodies, worked out when first needed.
class GapsNow {
 public:
  GapsNow() {}  // NOLINT(modernize-use-equals-default): a defaulted one would zero the whole table

  /// Exact if it is under `enough`. `measure` is held to the same.
  template <class Measure>
  float get(int a, int b, float enough, Measure&& measure) {
    Entry& entry = entries_[a][b];
    if ((known_[a] >> b & 1U) == 0 || (!entry.exact && entry.gap < enough)) {
      entry.gap = measure();
      entry.exact = entry.gap < enough;
      known_[a] |= 1U << b;
    }
    return entry.gap;
  }

 private:
  struct Entry {
    float gap;
    bool exact;
  };

  BodyPairs known_{};
  std::array<std::array<Entry, kBodyCount>, kBodyCount> entries_;
};

/// Between a link and a body further out on the same arm, in the link's frame.
inline float own_gap_now(const Stretch& mover, int link, int body, float enough, float waived) {
  MovingBody near = mover.sweep->still(link, mover.now), far = mover.sweep->still(body, mover.now);
  far.start = far.end = relative(near.start, far.start);
  near.start = near.end = kIdentity;
  return gap_at_start(far, near, enough, {&mover.sweep->arm().link_rules(), waived});
}

/// Those of `bodies` for which `near(half)` sets a bit.
template <class Near>
BodyMask sifted(BodyMask bodies, Near&& near) {
  const auto in_half = [&](int half) { return (bodies >> (half * kLanes) & 0xFFU) == 0 ? 0U : near(half); };
  return (in_half(0) | in_half(1) << kLanes) & bodies;
}

inline std::optional<int> first_body(const BodyPairs& pairs) {
  const auto* found = std::ranges::find_if(pairs, [](unsigned others) { return others != 0; });
  return found == pairs.end() ? std::nullopt : std::optional(static_cast<int>(found - pairs.begin()));
}

}  // namespace duomind
