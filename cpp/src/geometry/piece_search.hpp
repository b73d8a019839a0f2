// Visits the convex parts of two things that may be near each other. The proofs differ only in how they test a pair.
#pragma once

#include <algorithm>

#include "duomind/geometry/exact_gap.hpp"
#include "geometry/gjk.hpp"

namespace duomind {

/// Triangles that are nearer than this [m] touch, as far as single precision can tell.
inline constexpr double kTouching = 1e-5;

/// A piece, or a part of its mesh.
struct MovingConvex {
  PlacedConvex start;
  Rigid<double> end;
  double drift, bow;
  bool still;
  const Mesh* mesh;  ///< Null unless it has parts that lie inside this bound.

  [[nodiscard]] PlacedConvex at(int side) const { return {start.shape, side == 0 ? start.pose : end}; }
};

MovingConvex piece_of(const MovingPieces& pieces, std::size_t index, bool hulls_only);

/// A sphere around all that one piece passes through.
inline std::pair<Vec3<double>, double> swept_sphere(const MovingPieces& pieces, std::size_t index) {
  const Solid& solid = pieces.solids[index];
  const Vec3<double> from = pieces.start.apply(solid.frame().origin), to = pieces.end.apply(solid.frame().origin);
  return {scaled(from + to, 0.5), solid.radius() + length(to - from) / 2 + pieces.drift + pieces.bow / 4 + kTouching};
}

/// Whether `holds(a, b)` for each pair of pieces that counts and may come `within` that distance, which it may lower.
template <class Holds>
bool all_piece_pairs(const MovingPieces& a, const MovingPieces& b, const double& within, const GapOptions& options,
                     Holds&& holds) {
  const bool single = a.solids.size() == 1 && b.solids.size() == 1;
  for (std::size_t theirs = 0; theirs < b.solids.size(); ++theirs) {
    if (!b.tags[theirs].widths.overlaps(b.widths)) continue;
    const auto [centre, radius] = single ? std::pair(Vec3<double>{}, 0.0) : swept_sphere(b, theirs);
    for (std::size_t ours = 0; ours < a.solids.size(); ++ours) {
      if (!a.tags[ours].widths.overlaps(a.widths)) continue;
      const auto rule = options.rules != nullptr ? options.rules->between(a.tags[ours].link, b.tags[theirs].link)
                                                 : LinkRules::Rule::kGuarded;
      if (rule == LinkRules::Rule::kExempt) continue;
      if (!single) {
        const auto [our_centre, our_radius] = swept_sphere(a, ours);
        if (length(our_centre - centre) - our_radius - radius >= within) continue;
      }
      MovingConvex piece = piece_of(a, ours, options.hulls_only);
      if (rule == LinkRules::Rule::kTight) piece.start.shape.rounding -= options.waived;
      if (!holds(piece, piece_of(b, theirs, options.hulls_only))) return false;
    }
  }
  return true;
}

/// The least gap at which a triangle of one does not touch the other. A waiver shows as a negative rounding.
inline double untouched(const MovingConvex& a) { return kTouching - std::min(a.start.shape.rounding, 0.0F); }

/// Whether the mesh of `outer` holds `inner`, or one of its shells, at the start. Their surfaces must be apart.
bool holds_inside(const MovingConvex& outer, const MovingConvex& inner, int& budget);

/// Descends the meshes of two pieces, of which at least one has a mesh.
///
/// `apart(a, b, normal)` tests two convex parts. Where one still has a `mesh`, a failure leads on to its parts.
/// `normal` holds the direction that served the parents best, and takes the same for the children.
template <class Apart>
class MeshSearch {
 public:
  MeshSearch(int& budget, Apart apart, bool insides = true) : budget_(&budget), apart_(apart), insides_(insides) {}

  /// Whether all parts are apart, and neither piece lies inside the other. False if the budget runs out.
  bool finds_apart(const MovingConvex& a, const MovingConvex& b, const Vec3<double>& normal) {
    // Surfaces that stay apart cannot change sides, so one moment settles that for the whole way.
    return descend({&a, &b}, {}, normal) &&
           !(insides_ && (holds_inside(a, b, *budget_) || holds_inside(b, a, *budget_))) && *budget_ >= 0;
  }

 private:
  bool descend(std::array<const MovingConvex*, 2> pair, std::array<Mesh::Part, 2> parts, const Vec3<double>& normal) {
    const bool first = pair[1]->mesh == nullptr ||
                       (pair[0]->mesh != nullptr && pair[0]->start.shape.radius >= pair[1]->start.shape.radius);
    const int side = first ? 0 : 1;
    const MovingConvex &whole = *pair[side], &other = *pair[1 - side];
    Mesh::Parts room;
    const std::span<Mesh::Part> children = whole.mesh->parts_of(parts[side], room);
    // The nearest go first, since they end a search soonest.
    std::array<std::pair<double, int>, kLanes> order;
    const int count = static_cast<int>(children.size());
    for (int index = 0; index < count; ++index) {
      const Vec3<double> apart = offset_from(other.start, whole.start.pose.apply(children[index].centre));
      int place = index;
      for (; place > 0 && order[place - 1].first > dot(apart, apart); --place) order[place] = order[place - 1];
      order[place] = {dot(apart, apart), index};
    }
    MovingConvex child = whole;
    pair[side] = &child;
    Vec3<Float8> corners;
    for (const auto& entry : std::span(order).first(count)) {
      if (--*budget_ < 0) return false;
      parts[side] = children[entry.second];
      child.start.shape = whole.mesh->convex(parts[side], corners);
      child.start.shape.rounding = whole.start.shape.rounding;
      child.mesh = parts[side].triangle < 0 ? whole.mesh : nullptr;
      Vec3<double> direction = normal;
      if (apart_(*pair[0], *pair[1], direction)) continue;
      if ((child.mesh == nullptr && other.mesh == nullptr) || !descend(pair, parts, direction)) return false;
    }
    return true;
  }

  int* budget_;
  Apart apart_;
  bool insides_;
};

inline bool is_bound(const MovingConvex& a, const MovingConvex& b) { return a.mesh != nullptr || b.mesh != nullptr; }

/// Whether `apart(a, b, needed, normal)` holds for all convex parts: for a piece's hull, or else for its triangles.
template <class Apart>
bool all_apart(const MovingPieces& a, const MovingPieces& b, double needed, double within, const GapOptions& options,
               Apart&& apart) {
  int budget = options.budget;
  return all_piece_pairs(a, b, within, options, [&](const MovingConvex& ours, const MovingConvex& theirs) {
    Vec3<double> normal = first_direction(ours.start, theirs.start);
    if (apart(ours, theirs, needed, normal)) return true;
    const double off_surface = std::max(needed, untouched(ours));
    const auto parts_apart = [&](const MovingConvex& one, const MovingConvex& other, Vec3<double>& direction) {
      return apart(one, other, off_surface, direction);
    };
    return is_bound(ours, theirs) && MeshSearch(budget, parts_apart, options.insides).finds_apart(ours, theirs, normal);
  });
}

/// Whether some plane shows that two shapes which stand still are `needed` apart. The search starts at `normal`.
inline bool plane_between(const PlacedConvex& a, const PlacedConvex& b, double needed, Vec3<double>& normal) {
  const GjkResult found = gjk([&](const Vec3<double>& direction) { return probe(a, b, direction); }, normal,
                              static_cast<double>(a.shape.rounding) + b.shape.rounding,
                              [&](double lower, double upper) { return lower >= needed || upper < needed; });
  normal = found.normal;
  return found.lower >= needed;
}

}  // namespace duomind
