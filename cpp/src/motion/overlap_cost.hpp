#pragma once

#include <vector>

#include "duomind/geometry/surroundings.hpp"
#include "motion/spline_path.hpp"

namespace duomind {

/// How much arms that move on one clock overlap each other, the obstacles and themselves, by spheres that go straight
/// past sampled times.
/// It is smooth and quick, and only guides a search: what it favours has still to be proved.
class OverlapCost {
 public:
  static constexpr int kSamples = 2 * SplinePath::kSpans, kBatches = kSamples / kLanes;
  using BySample = std::array<Float8, kBatches>;

  /// Each arm stands where its claim in `surroundings` ends, until it is given a path. They must outlive this.
  explicit OverlapCost(const Surroundings& surroundings);

  /// A claim reaches ahead of its arm, so arms should also be apart at times that differ by this share of the duration.
  void set_lead(double share);
  /// The cost of that path for the arm, among the others' last accepted ones. Above `enough` it may be too low.
  double evaluate(int arm, const SplinePath& path, double enough);
  /// The same in full, with its gradient by the control points and its parts by time.
  double evaluate(int index, const SplinePath& path, SplinePath::Points& gradient, BySample& parts);
  /// Makes the path that arm's own.
  void accept(int index, const SplinePath& path);
  /// Charges more, and from further off, where these two have met at that share of the duration. If they are one arm,
  /// it has met an obstacle or itself.
  void insist(int arm, int other, double share);

 private:
  static constexpr int kMostLead = 4, kPadding = kMostLead + 1, kMostSpheres = 4;

  /// A point at each sample, between copies of the first and last.
  struct Track {
    std::array<std::array<float, kSamples + 2 * kPadding>, 3> axes;

    [[nodiscard]] Vec3<Float8> at(int sample) const;
    /// From half a sample before to half a sample after.
    [[nodiscard]] Vec3<Float8> motion(int sample) const { return scaled(at(sample + 1) - at(sample - 1), 0.5F); }
    void set(int batch, const Vec3<Float8>& points);
    void extend();
  };
  /// One of an arm's bodies.
  struct Part {
    const Body* body;
    int index, frame;
    std::vector<std::pair<Vec3<float>, float>> spheres;  ///< A few that roughly fill it.
    std::vector<const Solid*> solids;                    ///< That it could reach.
    std::vector<int> own;                                ///< Earlier parts that it could fold onto.
  };
  struct PlacedPart {
    Track centre;
    std::array<Track, kMostSpheres> spheres;
  };
  /// Around each part, over one batch of samples and the lead to either side.
  struct Boxes {
    std::array<Vec3<Float8>, 2> low, high;
  };
  struct Placement {
    std::vector<PlacedPart> parts;
    std::array<Boxes, kBatches> boxes;
  };
  struct Arm {
    const ArmModel* model;
    std::vector<Part> parts;
    std::vector<int> neighbours;
    Placement accepted, tried;
  };
  /// The cost's derivative by the motion of a part.
  struct Wrench {
    Vec3<Float8> force, moment;
  };
  struct Batch;

  void add_arm(const Surroundings& surroundings, int index);
  void place(Arm& arm, const SplinePath& path);
  void bound(Arm& arm) const;
  template <bool kWithGradient>
  Float8 cost_of_batch(int index, int batch, std::span<Wrench> wrenches) const;
  [[nodiscard]] const Float8& insistence(int arm, int other, int batch) const {
    return insistence_[arm * arms_.size() + other][batch];
  }

  std::vector<Arm> arms_;
  std::vector<BySample> insistence_;  ///< For each two arms.
  float arm_distance_, obstacle_distance_;
  int lead_ = 1;
  std::array<ArmFrames<Float8>, kBatches> frames_;  ///< Of the path that was placed last.
};

}  // namespace duomind
