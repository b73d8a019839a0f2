// A libFuzzer entry for TransformCache::ingest. docs/frames.md has the command.
#include <cstdlib>

#include "../tf_message_checks.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace duomind::testing;
  // Starting from a tree lets one message reach resets, changes of parent and cycles.
  duomind::TransformCache cache(kTightLimits);
  cache.set({"a", "b", 0, {}}, true);
  for (const duomind::Stamp stamp : {99'000'000'000, 100'000'000'000}) cache.set({"b", "c", stamp, {}});

  // Random bytes are almost never a message, so the input is read as a list of edits to a valid one.
  static const std::string valid = encode_tf_message(
      {{"b", "c", 99'500'000'000, {}}, {"c", "d", 100'000'000'000, {}}, {"d", "Würfel", 100'000'000'000, {}}});
  std::string cdr = valid;
  // Each four bytes are a place, the bits to flip there, and sometimes a new length.
  for (; size >= 4 && !cdr.empty(); data += 4, size -= 4) {
    char& byte = cdr[(data[0] + 256U * data[1]) % cdr.size()];
    byte = static_cast<char>(byte ^ data[2]);
    if (data[3] > 240) cdr.resize(cdr.size() * (data[3] - 240U) / 16 + data[0] % 16U);
  }
  // The header's options are otherwise unread.
  const bool is_static = cdr.size() > 2 && cdr[2] == 1;
  if (try_ingest(cache, cdr, is_static) == Outcome::kBroken) std::abort();
  return 0;
}
