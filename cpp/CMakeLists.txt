# Defines the core as static library `name`. Further arguments are instruction-set flags, which its users inherit.
function(duomind_add_core name)
  set(root "${CMAKE_CURRENT_FUNCTION_LIST_DIR}")
  file(GLOB sources CONFIGURE_DEPENDS "${root}/*/*.cpp")
  list(FILTER sources EXCLUDE REGEX "/tests/[^/]*$")
  add_library(${name} STATIC EXCLUDE_FROM_ALL ${sources})
  target_include_directories(${name} PUBLIC "${root}")
  target_compile_features(${name} PUBLIC cxx_std_20)
  target_link_libraries(${name} PUBLIC Eigen3::Eigen Threads::Threads PRIVATE ruckig::ruckig)
  target_compile_options(${name} PUBLIC ${ARGN} -fno-math-errno -Wno-psabi PRIVATE -Wall -Wextra)
endfunction()

duomind_add_core(duomind)
