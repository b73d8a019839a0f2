#include <doctest/doctest.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <map>
#include <thread>

#include "duomind/common/random.hpp"
#include "tf_message_checks.hpp"

using namespace duomind;
using namespace duomind::testing;

namespace {

/// Every number in it follows from `amount`, so a pose pieced together from two samples shows.
Transform screw(double amount) {
  return {{amount, amount, amount}, {0, 0, std::sin(amount / 2), std::cos(amount / 2)}};
}

std::string random_message(Random& random, Stamp stamp) {
  constexpr std::array<std::string_view, 5> kNames{"world", "a", "hand", "Würfel", "fr3_link0"};
  std::vector<StampedTransform> transforms;
  for (int left = random.below(4); left >= 0; --left) {
    const int child = 1 + random.below(4);
    const int parent = random.below(random.below(10) == 0 ? 5 : child);
    transforms.push_back({kNames[parent], kNames[child], stamp + random.below(1000), screw(random.uniform(-9, 9))});
  }
  return encode_tf_message(transforms);
}

void mutate(Random& random, std::string& bytes) {
  if (bytes.empty()) return;
  const int at = random.below(static_cast<int>(bytes.size()));
  switch (random.below(6)) {
    case 0:
      bytes.resize(at);
      break;
    case 1:
      bytes.erase(at, random.below(9));
      break;
    case 2:
      bytes.insert(at, random.below(9), static_cast<char>(random.next()));
      break;
    case 3:
      bytes.replace(at & ~3, 4, 4, random.below(2) == 0 ? '\0' : '\xff');
      break;
    default:
      bytes[at] = static_cast<char>(bytes[at] ^ (1 << random.below(8)));
  }
}

}  // namespace

TEST_CASE("an edge's history matches a sorted map under late, repeated and surplus samples") {
  Random random(1);
  for (const std::size_t most : {2, 7, 64, 1000}) {
    constexpr Stamp kSpan = 600;
    EdgeHistory history;
    std::map<Stamp, FrameId> expected;
    Stamp now = 0;
    for (int serial = 0; serial < 3000; ++serial) {
      now += random.below(50) == 0 ? 200 : random.below(6);
      const Stamp stamp = now - (random.below(4) == 0 ? random.below(700) : 0);
      history.insert({stamp, serial, {}}, kSpan, most);
      expected[stamp] = serial;
      while (expected.size() > most ||
             (expected.size() > 1 && expected.rbegin()->first - std::next(expected.begin())->first >= kSpan)) {
        expected.erase(expected.begin());
      }
      REQUIRE(history.size() == expected.size());
      const Stamp wanted = std::max(now - random.below(700), expected.begin()->first);
      REQUIRE(history.parent_at(wanted) == std::prev(expected.upper_bound(wanted))->second);
    }
  }
}

TEST_CASE("a damaged TFMessage leaves the cache sound, and no trace if it cannot be decoded") {
  const char* setting = std::getenv("DUOMIND_FUZZ_CASES");  // NOLINT(concurrency-mt-unsafe)
  const int cases = setting == nullptr ? 3000 : std::stoi(setting);
  Random random(2);
  TransformCache cache(kTightLimits);
  std::map<Outcome, int> outcomes;
  for (int serial = 0; serial < cases; ++serial) {
    if (serial % 100 == 0) cache.clear();
    std::string bytes = random_message(random, serial % 70 * Stamp{200'000'000});
    for (int left = random.below(4); left > 0; --left) mutate(random, bytes);
    const Outcome outcome = try_ingest(cache, bytes, random.below(20) == 0);
    REQUIRE_MESSAGE(outcome != Outcome::kBroken, "case ", serial);
    ++outcomes[outcome];
  }
  CHECK(outcomes[Outcome::kStored] >= cases / 10);
  CHECK(outcomes[Outcome::kRefused] >= cases / 10);
}

TEST_CASE("four writers and eight readers see no torn pose or half a message" * doctest::test_suite("threads")) {
  constexpr int kWriters = 4, kReaders = 8, kMessages = 2000;
  constexpr Stamp kMillisecond = 1'000'000;
  TransformCache cache({.history = 0.1});
  const auto publish = [&](int writer, int tick) {
    const std::string name = std::to_string(writer);
    const Transform X = screw(tick * 1e-3);
    cache.ingest(encode_tf_message(
        {{"world", "hand" + name, tick * kMillisecond, X}, {"world", "load" + name, tick * kMillisecond, X}}));
    // New frames make the tree's own storage move.
    if (tick % 50 == 0) cache.set({"world", name + "/" + std::to_string(tick), 0, X}, true);
  };
  for (int writer = 0; writer < kWriters; ++writer) publish(writer, 0);

  std::atomic<int> writing = kWriters, faults = 0;
  const auto write = [&](int writer) {
    for (int tick = 1; tick < kMessages; ++tick) publish(writer, tick);
    --writing;
  };
  const auto read = [&](int writer) {
    const std::string hand = "hand" + std::to_string(writer), load = "load" + std::to_string(writer);
    double latest = 0;
    for (bool last_look = false; !last_look;) {
      last_look = writing == 0;
      const std::vector<Transform> poses = cache.lookup_many("world", std::array<std::string_view, 2>{hand, load});
      const auto& [p, q] = poses[0];
      const bool is_whole = p.x == p.z && std::abs(q.z - std::sin(p.x / 2)) < 1e-12 && p.x == poses[1].translation.x;
      if (!is_whole || p.x < latest || cache.epoch() != 0) ++faults;
      latest = p.x;
    }
    if (latest != (kMessages - 1) * 1e-3) ++faults;
  };
  std::vector<std::thread> threads;
  threads.reserve(kReaders + kWriters);
  for (int reader = 0; reader < kReaders; ++reader) threads.emplace_back(read, reader % kWriters);
  for (int writer = 0; writer < kWriters; ++writer) threads.emplace_back(write, writer);
  for (std::thread& thread : threads) thread.join();

  CHECK(faults == 0);
  CHECK_THROWS_AS((void)cache.lookup("world", "hand0", {.stamp = (kMessages - 102) * kMillisecond}), TransformError);
}
