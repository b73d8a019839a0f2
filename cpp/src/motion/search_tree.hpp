#pragma once

#include <vector>

#include "duomind/geometry/arm_model.hpp"

namespace duomind {

/// Postures joined to a root by straight lines. A node comes after its parent.
class SearchTree {
 public:
  struct Node {
    Config config;
    int parent;
    bool proved;  ///< The line from its parent.
  };

  SearchTree(const Config& root, int joint_count);

  [[nodiscard]] int size() const { return static_cast<int>(nodes_.size()); }
  Node& operator[](int index) { return nodes_[index]; }

  int add(const Config& config, int parent);
  [[nodiscard]] int nearest(const Config& target) const;
  /// Takes a node, and all that grew from it, out of `nearest`.
  void cut(int index);
  /// From the root to this node.
  [[nodiscard]] std::vector<int> branch(int index) const;

 private:
  /// The first joint of a node, among `lanes_`.
  [[nodiscard]] int block_of(int index) const { return index / kLanes * joint_count_; }

  int joint_count_;
  std::vector<Node> nodes_;
  std::vector<Float8> lanes_;  ///< For each eight nodes, each joint. Infinite for a node that is cut or yet to come.
};

}  // namespace duomind
