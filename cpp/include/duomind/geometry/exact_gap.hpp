// Gaps between the exact pieces of bodies and solids. They decide where spheres cannot.
#pragma once

#include <utility>

#include "duomind/geometry/moving_spheres.hpp"

namespace duomind {

/// Which of an arm's own links are not kept the full distance apart, by the numbers in their pieces' tags.
class LinkRules {
 public:
  enum class Rule : std::uint8_t { kGuarded, kTight, kExempt };
  static constexpr int kMaxLinks = 1024;

  /// Throws InputError for a number that is negative or too large.
  void set(int link, int other, Rule rule);
  [[nodiscard]] Rule between(int link, int other) const {
    const auto [low, high] = std::minmax(link, other);
    return low < 0 || index(low, high) >= rules_.size() ? Rule::kGuarded : rules_[index(low, high)];
  }

 private:
  static std::size_t index(std::size_t low, std::size_t high) { return high * (high + 1) / 2 + low; }

  std::vector<Rule> rules_;
};

struct GapOptions {
  const LinkRules* rules = nullptr;  ///< For two bodies of one arm.
  float waived = 0;                  ///< Added to the gap of a tight pair [m].
  bool thorough = true;              ///< It also tries a plane that turns, at several times the cost.
  bool hulls_only = false;           ///< A mesh counts as its hull.
  /// What lies wholly inside a mesh is not apart from it. A motion from where the arm is need not ask: surfaces that
  /// stay apart cannot change sides, and the inside of a mesh with holes is only a guess.
  bool insides = true;
  int budget = 4000;  ///< Pairs of meshes' parts to look at. It bounds the time of a tick.
};

/// The pieces of a body over one stretch of motion, or one solid that stands still. It must not outlive them.
struct MovingPieces {
  MovingPieces(const MovingBody& moving);  // NOLINT(google-explicit-constructor)
  MovingPieces(const Solid& solid);        // NOLINT(google-explicit-constructor)

  /// Their farthest point along a unit direction, at the start.
  [[nodiscard]] Vec3<double> support(const Vec3<double>& direction) const;
  [[nodiscard]] MovingPieces only(std::size_t index) const {
    MovingPieces one = *this;
    one.solids = solids.subspan(index, 1);
    one.tags = tags.subspan(index, 1);
    return one;
  }

  std::span<const Solid> solids;
  std::span<const PieceTag> tags;
  Rigid<double> start, end;
  double drift = 0, bow = 0;  ///< As for `MovingSpheres`.
  WidthRange widths;
  bool still = true;
};

/// Whether they are proved to stay `needed` apart, wherever each is along its own way. A negative one is a depth.
bool keeps_gap(const MovingPieces& a, const MovingPieces& b, float needed, const GapOptions& options = {});

/// Where they come nearest at the start. The distance is `enough` if nothing nearer was found within the budget.
/// A mesh that touches the other thing, or holds it inside, counts as its hull, which gives the depth.
Proximity nearest(const MovingPieces& a, const MovingPieces& b, float enough, const GapOptions& options = {});

/// That distance, rounded down, so that `keeps_gap` holds for it while nothing moves.
float gap_at_start(const MovingPieces& a, const MovingPieces& b, float enough, const GapOptions& options = {});

}  // namespace duomind
