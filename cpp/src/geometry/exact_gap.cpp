// Over a stretch, each point of a piece stays within a known distance of its chord. So the piece's extent along any
// direction is bounded by a quadratic in the share of the way, which needs only its farthest points at the two ends.
#include "duomind/geometry/exact_gap.hpp"

#include "duomind/common/errors.hpp"
#include "geometry/piece_search.hpp"

namespace duomind {
namespace {

using Point = Vec3<double>;

constexpr PieceTag kUntagged;

/// The least value of the quadratic Bezier curve with these control values.
double least_of(double first, double middle, double last) {
  if (middle >= std::min(first, last)) return std::min(first, last);
  return first - (first - middle) * (first - middle) / ((first - middle) + (last - middle));
}

/// The control values of how far a point may be off its chord.
std::array<double, 3> strays(const MovingConvex& moving) { return {0, (moving.drift + moving.bow) / 2, moving.drift}; }

/// The hindmost point at either end, and a bound on how far back any gets on the way.
std::pair<Point, double> hindmost(const MovingConvex& moving, const Point& direction) {
  const Point backward = scaled(direction, -1.0), first = moving.start.support(backward);
  const double at_first = dot(first, direction);
  if (moving.still) return {first, at_first};
  const Point last = moving.end.apply(moving.start.shape.support(moving.end.unrotate(backward)));
  const double at_last = dot(last, direction);
  const auto off = strays(moving);
  return {at_last < at_first ? last : first, least_of(at_first, (at_first + at_last) / 2 - off[1], at_last - off[2])};
}

/// Seeks one plane that stays between the two.
GjkResult fixed_plane(const MovingConvex& a, const MovingConvex& b, double needed, const Point& normal) {
  const double rounding = static_cast<double>(a.start.shape.rounding) + b.start.shape.rounding;
  const auto probe_along = [&](const Point& direction) {
    const auto [on_a, ours] = hindmost(a, direction);
    const auto [on_b, theirs] = hindmost(b, scaled(direction, -1.0));
    return Probe{{on_a - on_b, on_a}, ours + theirs - rounding};
  };
  return gjk(probe_along, normal, rounding,
             [&](double lower, double upper) { return lower >= needed || upper < needed; });
}

/// While the direction turns from `first` to `last`: the middle control value of the hindmost point's place along it,
/// less the mean of the other two. It is of second order in the motion.
double sag(const MovingConvex& moving, const Point& first, const Point& last) {
  if (moving.still) return 0;
  const Rigid<double>&start = moving.start.pose, &end = moving.end;
  const auto least_along = [&](const Point& local) {
    return dot(local, moving.start.shape.support(scaled(local, -1.0)));
  };
  return (least_along(end.unrotate(first) + start.unrotate(last)) - least_along(start.unrotate(first)) -
          least_along(end.unrotate(last)) + dot(first - last, end.origin - start.origin)) /
         2;
}

/// A plane whose normal is blended from the best ones at the ends of both ways. No fixed plane can show that an edge
/// keeps its distance from another as it turns, since one of its ends comes nearer to that plane.
bool turning_plane(const MovingConvex& a, const MovingConvex& b, double needed) {
  // The gap is at least a biquadratic patch over the two shares of the way. These are its control values.
  std::array<std::array<double, 3>, 3> gaps;
  std::array<std::array<Point, 2>, 2> normals;
  const auto off_a = strays(a), off_b = strays(b);
  for (const int i : {1, 0}) {
    for (const int j : {1, 0}) {
      const int same_i = a.still ? 1 : i, same_j = b.still ? 1 : j;
      if (same_i != i || same_j != j) {
        gaps[2L * i][2L * j] = gaps[2L * same_i][2L * same_j];
        normals[i][j] = normals[same_i][same_j];
        continue;
      }
      const double asked = needed + off_a[2L * i] + off_b[2L * j];
      const Proximity found = proximity(a.at(i), b.at(j), kUnbounded, asked);
      if (found.distance < asked) return false;
      gaps[2L * i][2L * j] = found.distance;
      normals[i][j] = found.normal;
    }
  }
  // In an overlap the search for a fixed plane finds none, but the one at the start may do.
  const Point& first = normals[0][0];
  const double rounding = static_cast<double>(a.start.shape.rounding) + b.start.shape.rounding;
  if (hindmost(a, first).second + hindmost(b, scaled(first, -1.0)).second - rounding >= needed) return true;
  double cosine = 1;
  for (int one = 0; one < 4; ++one) {
    for (int other = 0; other < one; ++other)
      cosine = std::min(cosine, dot(normals[one / 2][one % 2], normals[other / 2][other % 2]));
  }
  if (cosine <= 0) return false;
  // A blended normal is shorter than a unit, which would understate a depth.
  const double depth = std::max(-(needed + rounding), 0.0);
  const double shortening = cosine > 1 - 1e-12 ? 0 : depth * (1 - cosine);
  const std::array sags_a{sag(a, normals[0][0], normals[1][0]), sag(a, normals[0][1], normals[1][1])};
  const auto sag_b = [&](int i) { return sag(b, scaled(normals[i][0], -1.0), scaled(normals[i][1], -1.0)); };
  const std::array sags_b{sag_b(0), sag_b(1)};
  // Along the way of one that stands, nothing is blended.
  const double loss_a = a.still ? 0 : shortening, loss_b = b.still ? 0 : shortening;
  for (const int end : {0, 1}) {
    gaps[1][2L * end] = (gaps[0][2L * end] + gaps[2][2L * end]) / 2 + sags_a[end] - loss_a;
    gaps[2L * end][1] = (gaps[2L * end][0] + gaps[2L * end][2]) / 2 + sags_b[end] - loss_b;
  }
  gaps[1][1] = (gaps[1][0] + gaps[1][2]) / 2 + (sags_b[0] + sags_b[1]) / 2 - loss_b;
  const auto least_over_a = [&](int j) {
    return least_of(gaps[0][j], gaps[1][j] - off_a[1], gaps[2][j] - off_a[2]) - off_b[j];
  };
  return least_of(least_over_a(0), least_over_a(1), least_over_a(2)) >= needed;
}

bool same(const Vec3<float>& a, const Vec3<float>& b) { return a.x == b.x && a.y == b.y && a.z == b.z; }

// Out of line: "no closer than now" compares distances at poses that must round alike.
[[gnu::noinline]] Rigid<double> composed(const Rigid<double>& parent, const Rigid<float>& child) {
  return parent * child;
}

}  // namespace

void LinkRules::set(int link, int other, Rule rule) {
  const auto [low, high] = std::minmax(link, other);
  if (low < 0 || high >= kMaxLinks) throw InputError("links are numbered from 0 to " + std::to_string(kMaxLinks - 1));
  rules_.resize(std::max(rules_.size(), index(low, high) + 1), Rule::kGuarded);
  rules_[index(low, high)] = rule;
}

MovingPieces::MovingPieces(const MovingBody& moving)
    : start(composed(cast<double>(moving.start), moving.body->X_body_pieces)),
      drift(moving.drift),
      bow(moving.bow),
      widths(moving.widths),
      still(drift == 0 && bow == 0 && same(moving.start.origin, moving.end.origin) &&
            same(moving.start.x, moving.end.x) && same(moving.start.y, moving.end.y)) {
  end = still ? start : composed(cast<double>(moving.end), moving.body->X_body_pieces);
  if (moving.body->empty()) return;
  solids = moving.body->pieces->solids;
  tags = moving.body->pieces->tags;
}

MovingPieces::MovingPieces(const Solid& solid)
    : solids(&solid, 1), tags(&kUntagged, 1), start(cast<double>(kIdentity)), end(start) {}

Point MovingPieces::support(const Point& direction) const {
  Point farthest = start.origin;
  double most = -kUnbounded;
  for (std::size_t index = 0; index < solids.size(); ++index) {
    if (!tags[index].widths.overlaps(widths)) continue;
    const PlacedConvex piece = piece_of(*this, index, true).start;
    const Point point = piece.support(direction) + scaled(direction, piece.shape.rounding);
    if (dot(point, direction) <= most) continue;
    most = dot(point, direction);
    farthest = point;
  }
  return farthest;
}

MovingConvex piece_of(const MovingPieces& pieces, std::size_t index, bool hulls_only) {
  const Solid& solid = pieces.solids[index];
  const Rigid<double> start = composed(pieces.start, solid.frame());
  return {{solid.convex(), start},
          pieces.still ? start : composed(pieces.end, solid.frame()),
          pieces.drift,
          pieces.bow,
          pieces.still,
          hulls_only ? nullptr : solid.mesh()};
}

bool holds_inside(const MovingConvex& outer, const MovingConvex& inner, int& budget) {
  constexpr int kCost = 8;
  if (outer.mesh == nullptr) return false;
  const auto holds = [&](const Point& point) {
    const Vec3<float> local = cast<float>(outer.start.pose.unapply(point));
    return outer.mesh->box_contains(local) && (budget -= kCost) >= 0 && outer.mesh->contains(local);
  };
  if (inner.mesh == nullptr) return holds(inner.start.support({0, 0, 1}));
  const auto shells = inner.mesh->shell_vertices();
  budget -= static_cast<int>(shells.size() / 64);
  return budget >= 0 &&
         std::ranges::any_of(shells, [&](const Vec3<float>& vertex) { return holds(inner.start.pose.apply(vertex)); });
}

bool keeps_gap(const MovingPieces& a, const MovingPieces& b, float needed, const GapOptions& options) {
  return all_apart(a, b, needed, needed, options,
                   [&](const MovingConvex& ours, const MovingConvex& theirs, double gap, Point& normal) {
                     const GjkResult found = fixed_plane(ours, theirs, gap, normal);
                     normal = found.normal;
                     if (found.lower >= gap) return true;
                     // The hull of a mesh has the last word only on a depth.
                     if (!options.thorough || (is_bound(ours, theirs) && gap >= untouched(ours))) return false;
                     if (ours.still && theirs.still && found.upper < gap - kTouching) return false;
                     return turning_plane(ours, theirs, gap);
                   });
}

Proximity nearest(const MovingPieces& a, const MovingPieces& b, float enough, const GapOptions& options) {
  Proximity best{enough, {0, 0, 1}, {}, {}};
  int budget = options.budget;
  all_piece_pairs(a, b, best.distance, options, [&](const MovingConvex& ours, const MovingConvex& theirs) {
    Proximity found = proximity(ours.start, theirs.start, best.distance);
    if (found.distance < best.distance && is_bound(ours, theirs)) {
      Proximity of_surfaces = best;
      const double touching = untouched(ours);
      const auto apart = [&](const MovingConvex& one, const MovingConvex& other, Point& normal) {
        const double bound = std::max(of_surfaces.distance, touching);
        if (plane_between(one.start, other.start, bound + 4 * kConverged, normal)) return true;
        if (is_bound(one, other)) return false;
        const Proximity leaves = proximity(one.start, other.start, bound, touching);
        if (leaves.distance < of_surfaces.distance) of_surfaces = leaves;
        return leaves.distance >= touching;
      };
      // Too small a gap now would let the pair close in, so a search that was cut short gives what it has seen.
      if (MeshSearch(budget, apart, options.insides).finds_apart(ours, theirs, found.normal) || budget < 0)
        found = of_surfaces;
    }
    if (found.distance < best.distance) best = found;
    return true;
  });
  return best;
}

float gap_at_start(const MovingPieces& a, const MovingPieces& b, float enough, const GapOptions& options) {
  const double distance = nearest(a, b, enough, options).distance;
  const auto rounded = static_cast<float>(distance);
  return rounded > distance ? std::nextafter(rounded, -kInfinity) : rounded;
}

}  // namespace duomind
