// A libFuzzer entry for TransformCache::ingest. docs/frames.md has the command.
#include <cstdlib>

#include "tests/tf_message_checks.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace duomind::testing;
  // Starting from a tree lets one message reach resets, changes of parent and cycles.
  duomind::TransformCache cache(kTightLimits);
  cache.set({"a", "b", 0, {}}, true);
  for (const duomind::Stamp stamp : {99'000'000'000, 100'000'000'000}) cache.set({"b", "c", stamp, {}});

  const std::string_view cdr(reinterpret_cast<const char*>(data), size);
  // The header's options are otherwise unread.
  const bool is_static = size > 2 && cdr[2] == 1;
  if (try_ingest(cache, cdr, is_static) == Outcome::kBroken) std::abort();
  return 0;
}
