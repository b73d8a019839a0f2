// Compiled once for each set of CPU flags. It holds only data, so any processor can run the tests.
#include "layouts.hpp"

namespace duomind::testing {

constinit const Layouts DUOMIND_TABLE = PublicTypes::table();

}  // namespace duomind::testing
