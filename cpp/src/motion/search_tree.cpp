#include "motion/search_tree.hpp"

#include <bit>

namespace duomind {

SearchTree::SearchTree(const Config& root, int joint_count) : joint_count_(joint_count) {
  constexpr int kUsualSize = 64;
  nodes_.reserve(kUsualSize);
  add(root, -1);
}

int SearchTree::add(const Config& config, int parent) {
  const int index = size();
  nodes_.push_back({config, parent, parent < 0});
  if (index % kLanes == 0) lanes_.insert(lanes_.end(), joint_count_, splat(kInfinity));
  for (int joint = 0; joint < joint_count_; ++joint) {
    lanes_[block_of(index) + joint][index % kLanes] = static_cast<float>(config[joint]);
  }
  return index;
}

int SearchTree::nearest(const Config& target) const {
  const Eigen::Array<float, kConfigSize, 1> at = target.cast<float>();
  Float8 best = splat(kInfinity);
  Int8 best_first{};
  for (int first = 0; first < size(); first += kLanes) {
    Float8 squared{};
    for (int joint = 0; joint < joint_count_; ++joint) {
      const Float8 apart = lanes_[block_of(first) + joint] - at[joint];
      squared += apart * apart;
    }
    best_first = squared < best ? first - Int8{} : best_first;
    best = min(squared, best);
  }
  const int lane = std::countr_zero(lane_bits(best == least(best)));
  return best_first[lane] + lane;
}

void SearchTree::cut(int index) {
  const auto is_cut = [&](int node) { return lanes_[block_of(node)][node % kLanes] == kInfinity; };
  for (int node = index; node < size(); ++node) {
    if (node == index || is_cut(nodes_[node].parent)) lanes_[block_of(node)][node % kLanes] = kInfinity;
  }
}

std::vector<int> SearchTree::branch(int index) const {
  std::vector<int> nodes;
  for (; index >= 0; index = nodes_[index].parent) nodes.push_back(index);
  std::ranges::reverse(nodes);
  return nodes;
}

}  // namespace duomind
