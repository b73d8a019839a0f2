# What `cmake --install` gives: the library, the headers under duomind/, and the files for find_package(duomind).
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# The library is shared, and calls only its own copies of inline functions. A program's copies may have been compiled
# with other CPU flags, which pass vectors in other registers.
set(interface_version ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
set_target_properties(duomind PROPERTIES CXX_VISIBILITY_PRESET default VISIBILITY_INLINES_HIDDEN ON
                                         VERSION ${PROJECT_VERSION} SOVERSION ${interface_version})
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  target_compile_options(duomind PRIVATE -fno-semantic-interposition)
  target_link_options(duomind PRIVATE LINKER:-Bsymbolic-functions)
  # Ruckig stays inside. Its wheel names, but never uses, a symbol that only a newer libstdc++ has.
  target_link_options(duomind PRIVATE LINKER:--exclude-libs,ALL LINKER:--gc-sections)
endif()

set(config_dir ${CMAKE_INSTALL_LIBDIR}/cmake/duomind)
install(TARGETS duomind EXPORT duomind-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/duomind TYPE INCLUDE)
install(EXPORT duomind-targets NAMESPACE duomind:: DESTINATION ${config_dir})
configure_file(duomind-config.cmake.in duomind-config.cmake @ONLY)
write_basic_package_version_file(duomind-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/duomind-config.cmake"
              "${CMAKE_CURRENT_BINARY_DIR}/duomind-config-version.cmake" DESTINATION ${config_dir})
