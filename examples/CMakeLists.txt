# A project of its own, which uses the installed package. See docs/cpp.md.
cmake_minimum_required(VERSION 3.22)
project(duomind_examples LANGUAGES CXX)

find_package(duomind REQUIRED)
add_executable(two_gantries two_gantries.cpp)
target_link_libraries(two_gantries PRIVATE duomind::duomind)
