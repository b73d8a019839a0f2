#include <doctest/doctest.h>

#include "layouts.hpp"

using namespace duomind::testing;

TEST_CASE("the public types are laid out alike under any CPU flags") {
  constexpr Layouts kOurs = PublicTypes::table();
  for (const Layouts& theirs : {kLayoutsWithoutAvx, kLayoutsWithAvx512}) {
    for (std::size_t index = 0; index < kOurs.size(); ++index) {
      INFO(std::string(PublicTypes::names()[index]));
      CHECK(theirs[index].size == kOurs[index].size);
      CHECK(theirs[index].alignment == kOurs[index].alignment);
    }
  }
}
