#pragma once

#include <deque>
#include <vector>

#include "duomind/coordination/tours.hpp"

namespace duomind {

/// The postures in which arms could make the visits, and which of them rule each other out.
/// A tour's number is that of its start. Its posture 0 is that start.
class TourPostures {
 public:
  struct Posture {
    int visit, pose;
    double dwell;
    Config config;
  };
  struct Choice {
    int tour, posture;
  };

  TourPostures(const Surroundings& surroundings, std::span<const TourStart> starts, std::span<const Visit> visits);

  [[nodiscard]] const Posture& at(Choice choice) const { return postures_[choice.tour][choice.posture]; }
  /// In the order of the tours.
  [[nodiscard]] const std::vector<Choice>& choices(int visit) const { return choices_[visit]; }
  /// The other tours whose arms can come near this one's.
  [[nodiscard]] const std::vector<int>& neighbours(int tour) const { return neighbours_[tour]; }
  /// Whether two neighbours would be too near to work at once. Each pair is worked out when it is first asked for.
  bool meet(Choice first, Choice second) {
    if (first.tour > second.tour) std::swap(first, second);
    std::vector<Meeting>& pairs = meetings_[first.tour * postures_.size() + second.tour];
    Meeting& meeting = pairs[first.posture * postures_[second.tour].size() + second.posture];
    if (meeting == Meeting::kUnknown) meeting = test(first, second);
    return meeting == Meeting::kMeet;
  }
  /// About how long the move between two of a tour's postures takes.
  double seconds(int tour, int from, int to) {
    float& known = seconds_[tour][from * postures_[tour].size() + to];
    if (known == 0) known = estimate(tour, from, to);
    return known;
  }

 private:
  enum class Meeting : std::uint8_t { kUnknown, kApart, kMeet };

  [[nodiscard]] Meeting test(Choice first, Choice second) const;
  [[nodiscard]] float estimate(int tour, int from, int to) const;

  Surroundings roomy_;
  std::vector<std::vector<Posture>> postures_;
  std::vector<std::deque<Sweep>> resting_;
  std::vector<std::vector<Choice>> choices_;
  std::vector<std::vector<int>> neighbours_;
  std::vector<std::vector<float>> seconds_;
  std::vector<std::vector<Meeting>> meetings_;  ///< For each pair of tours, by their two postures.
};

}  // namespace duomind
