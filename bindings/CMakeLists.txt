find_package(pybind11 3 CONFIG REQUIRED)

python_add_library(_cpu MODULE WITH_SOABI cpu/cpu.cpp)
install(TARGETS _cpu DESTINATION duomind_core/_core)
add_custom_target(extension DEPENDS _cpu)

# The whole extension is built once per instruction set, and the import picks one. A single module with both would
# let the linker merge their inline functions.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(variant IN LISTS DUOMIND_VARIANTS)
  pybind11_add_module(_${variant} NO_EXTRAS ${sources})
  target_compile_definitions(_${variant} PRIVATE DUOMIND_MODULE=_${variant})
  target_compile_options(_${variant} PRIVATE -O2)
  target_link_libraries(_${variant} PRIVATE duomind_${variant})
  target_precompile_headers(_${variant} PRIVATE <pybind11/pybind11.h> <Eigen/Geometry>)
  install(TARGETS _${variant} DESTINATION duomind_core/_core)
  add_dependencies(extension _${variant})
endforeach()
