# Install rules and the CPack archive. Nothing installed names an absolute path, so the prefix can be moved.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(fewbits_config_dir ${CMAKE_INSTALL_DATADIR}/cmake/fewbits)

install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/fewbits DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/fewbits)
install(TARGETS fewbits EXPORT fewbits INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT fewbits NAMESPACE fewbits:: FILE fewbits-targets.cmake DESTINATION ${fewbits_config_dir})

# A program keeps working in every later release.
write_basic_package_version_file(${PROJECT_BINARY_DIR}/fewbits-config-version.cmake
                                 COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
install(FILES ${CMAKE_CURRENT_LIST_DIR}/fewbits-config.cmake ${CMAKE_CURRENT_LIST_DIR}/runtime.cmake
              ${CMAKE_CURRENT_LIST_DIR}/runtime.cpp ${PROJECT_BINARY_DIR}/fewbits-config-version.cmake
        DESTINATION ${fewbits_config_dir})

file(RELATIVE_PATH fewbits_pc_to_include ${CMAKE_INSTALL_FULL_DATADIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(${CMAKE_CURRENT_LIST_DIR}/fewbits.pc.in ${PROJECT_BINARY_DIR}/fewbits.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/fewbits.pc DESTINATION ${CMAKE_INSTALL_DATADIR}/pkgconfig)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_FILE_NAME fewbits-${PROJECT_VERSION})
  set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
  set(CPACK_SOURCE_GENERATOR TGZ)
  string(REGEX REPLACE "[][+*?.^$()|\\]" "\\\\\\0" fewbits_source_pattern "${PROJECT_SOURCE_DIR}")
  set(CPACK_SOURCE_IGNORE_FILES /\\.git/ "^${fewbits_source_pattern}/build/" /__pycache__/)
  set(CPACK_VERBATIM_VARIABLES ON)
  include(CPack)
endif()
