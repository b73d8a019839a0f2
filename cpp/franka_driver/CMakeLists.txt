# The FR3 driver, which is built apart from the package since only it needs libfranka.
cmake_minimum_required(VERSION 3.22)
project(duomind_franka_driver LANGUAGES CXX)

set(FRANKA_LIBRARY "" CACHE FILEPATH "A libfranka that has no CMake package; left empty, the package is looked for")
set(FRANKA_INCLUDE_DIR "" CACHE PATH "That library's headers")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

find_package(Eigen3 3.4 REQUIRED NO_MODULE)
find_package(Threads REQUIRED)
if(FRANKA_LIBRARY)
  add_library(Franka::Franka SHARED IMPORTED)
  set_target_properties(Franka::Franka PROPERTIES IMPORTED_LOCATION "${FRANKA_LIBRARY}"
                                                  INTERFACE_INCLUDE_DIRECTORIES "${FRANKA_INCLUDE_DIR}")
  # The linker does not look where that library says that its own dependencies are. The loader does.
  target_link_options(Franka::Franka INTERFACE LINKER:--allow-shlib-undefined)
else()
  find_package(Franka REQUIRED)
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(duomind-franka-driver ${sources} ../src/motion/trajectory.cpp)
target_include_directories(duomind-franka-driver PRIVATE ../include ../src)
target_compile_options(duomind-franka-driver PRIVATE -O2 -Wall -Wextra -Wno-psabi)
target_link_libraries(duomind-franka-driver PRIVATE Eigen3::Eigen Franka::Franka Threads::Threads)
# Reading Eigen is most of the work, and so it is done once.
set_target_properties(duomind-franka-driver PROPERTIES UNITY_BUILD ON)
install(TARGETS duomind-franka-driver)
