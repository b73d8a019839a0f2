find_package(pybind11 3 CONFIG REQUIRED)

# The whole extension is built once per instruction set, and the import picks one. A single module with both would
# let the linker merge their inline functions.
if(NOT DUOMIND_VARIANTS)
  set(DUOMIND_VARIANTS baseline)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    list(APPEND DUOMIND_VARIANTS avx2)
  endif()
endif()
set(avx2_flags -mavx2 -mfma)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 12)
  # Otherwise GCC copies structs of vectors in 16-byte halves, and each whole load that follows stalls.
  list(APPEND avx2_flags -mmove-max=256 -mstore-max=256)
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(variant IN LISTS DUOMIND_VARIANTS)
  duomind_add_core(duomind_${variant} ${${variant}_flags})
  pybind11_add_module(_${variant} NO_EXTRAS ${sources})
  target_compile_definitions(_${variant} PRIVATE DUOMIND_MODULE=_${variant})
  target_compile_options(_${variant} PRIVATE -O2)
  target_link_libraries(_${variant} PRIVATE duomind_${variant})
  install(TARGETS _${variant} DESTINATION duomind_core/_core)
endforeach()

python_add_library(_cpu MODULE WITH_SOABI cpu/cpu.cpp)
install(TARGETS _cpu DESTINATION duomind_core/_core)
