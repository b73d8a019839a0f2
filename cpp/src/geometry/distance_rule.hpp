// What the proofs for a trajectory and for its stops share.
#pragma once

#include "duomind/geometry/separation.hpp"
#include "geometry/filling.hpp"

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

/// Two things where they are now.
struct PairNow {
  MovingPieces a, b;

  [[nodiscard]] float gap(float enough, const GapOptions& options) const { return gap_at_start(a, b, enough, options); }
};

/// A body and a link nearer the base of the same arm, in the link's frame.
inline PairNow own_pair_now(const Stretch& mover, int link, int body) {
  MovingBody near = mover.sweep->still(link, mover.now), far = mover.sweep->still(body, mover.now);
  far.start = far.end = relative(near.start, far.start);
  near.start = near.end = kIdentity;
  return {far, near};
}

/// Whether `keeps(a, b, needed)` holds, where `needed` follows from the gap now, less `room`.
///
/// An overlap excuses only the pieces that have it. Otherwise an arm that starts in the hull around all that a loose
/// link may sweep could go as deep into the rest of that body.
template <class Now, class Keeps>
bool keeps_by_piece(const MovingPieces& a, const MovingPieces& b, float needed, const Rule& rule, float room,
                    const GapOptions& options, Now&& pair_now, Keeps&& keeps) {
  if (needed + room >= 0 || a.solids.size() * b.solids.size() == 1) return keeps(a, b, needed);
  // A hand could not leave a cup if it had to keep the arms' whole margin from the walls.
  constexpr float kMostMargin = 0.003F;
  const float most = std::min(rule.margin, kMostMargin) + rule.allowance;
  PairNow now = pair_now();
  now.a.widths = now.b.widths = {};
  for (std::size_t ours = 0; ours < a.solids.size(); ++ours) {
    if (!a.tags[ours].widths.overlaps(a.widths)) continue;
    for (std::size_t theirs = 0; theirs < b.solids.size(); ++theirs) {
      if (!b.tags[theirs].widths.overlaps(b.widths)) continue;
      const float gap = gap_at_start(now.a.only(ours), now.b.only(theirs), most + room, options);
      if (gap < 0 && (is_filling(a.tags[ours]) || is_filling(b.tags[theirs]))) continue;
      if (!keeps(a.only(ours), b.only(theirs), std::max(needed, std::min(most, rule.given(gap - room))))) return false;
    }
  }
  return true;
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
