// The turns about z that closed-form inverse kinematics is made of, eight at a time.
#pragma once

#include <array>
#include <numbers>

#include "common/lanes.hpp"
#include "duomind/kinematics/rigid.hpp"

namespace duomind {

/// An angle about z.
struct Turn {
  Float8 cosine, sine;

  template <class T>
  [[nodiscard]] Vec3<Float8> rotate(const Vec3<T>& v) const {
    return {cosine * v.x - sine * v.y, sine * v.x + cosine * v.y, v.z - Float8{}};
  }
  template <class T>
  [[nodiscard]] Vec3<Float8> unrotate(const Vec3<T>& v) const {
    return Turn{cosine, -sine}.rotate(v);
  }

  /// From -pi to pi, to 3e-7.
  [[nodiscard, gnu::always_inline]] Float8 angle() const {
    // A least-squares fit of atan(t) / t, in powers of t squared, for t up to 1.
    constexpr std::array kFit{0.999999249F, -0.33329538F,   0.199430812F,  -0.138920412F,
                              0.096016564F, -0.0553816979F, 0.0215092542F, -0.00396025723F};
    constexpr float kHalfTurn = std::numbers::pi_v<float>;
    const Float8 x = abs(cosine), y = abs(sine);
    const Float8 ratio = min(x, y) / max(x, y);
    const Float8 square = ratio * ratio, fourth = square * square;
    const auto pair = [&](int first) { return kFit[first] + kFit[first + 1] * square; };
    Float8 angle = ratio * (pair(0) + fourth * pair(2) + fourth * fourth * (pair(4) + fourth * pair(6)));
    angle = y > x ? kHalfTurn / 2 - angle : angle;
    angle = cosine < 0 ? kHalfTurn - angle : angle;
    return sine < 0 ? -angle : angle;
  }
};

/// The turn that makes `from` point the way of `to`, seen along z. If they lie on z, any will do, and it is
/// `otherwise`.
template <class A, class B>
[[gnu::always_inline]] inline Turn turn_onto(const Vec3<A>& from, const Vec3<B>& to, const Turn& otherwise) {
  constexpr float kOnAxis = 1e-12F;
  const Float8 along = from.x * to.x + from.y * to.y, across = from.x * to.y - from.y * to.x;
  const Float8 square = along * along + across * across;
  const Float8 scale = 1 / sqrt(square);
  return {square > kOnAxis ? along * scale : otherwise.cosine, square > kOnAxis ? across * scale : otherwise.sine};
}

/// The two turns after which a vector has a given dot product with a fixed one.
class TurnsToProjection {
 public:
  template <class A, class B>
  [[gnu::always_inline]] TurnsToProjection(const Vec3<A>& turned, const Vec3<B>& fixed, Float8 product) {
    const Float8 along = turned.x * fixed.x + turned.y * fixed.y - Float8{};
    const Float8 across = turned.x * fixed.y - turned.y * fixed.x - Float8{};
    const Float8 scale = 1 / sqrt(along * along + across * across);
    middle_ = {along * scale, across * scale};
    const Float8 cosine = (product - turned.z * fixed.z) * scale;
    miss_ = max(abs(cosine) - 1, Float8{});
    spread_ = {min(max(cosine, splat(-1)), splat(1)), sqrt(max((1 - cosine) * (1 + cosine), Float8{}))};
  }

  /// By how much the product is out of reach, as a share of its swing. Both turns then come as near as they can.
  [[nodiscard]] Float8 miss() const { return miss_; }
  /// `side` is 1 or -1.
  [[nodiscard]] Turn operator[](Float8 side) const {
    const Float8 sine = side * spread_.sine;
    return {middle_.cosine * spread_.cosine - middle_.sine * sine,
            middle_.sine * spread_.cosine + middle_.cosine * sine};
  }

 private:
  Turn middle_, spread_;
  Float8 miss_;
};

}  // namespace duomind
