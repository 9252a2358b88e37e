# Builds and runs a consumer by each way of taking the library, and checks the rules for versions and archives.
set(ways find_package archive fetch_content add_subdirectory exported later_version source_archive altered_download)
if(NOT MSVC)
  list(APPEND ways include_path pkg_config)
endif()

foreach(way IN LISTS ways)
  add_test(NAME package.${way}
           COMMAND ${CMAKE_COMMAND} -DWAY=${way} -DSOURCE=${PROJECT_SOURCE_DIR} -DVERSION=${PROJECT_VERSION}
                   -DWORK=${CMAKE_CURRENT_BINARY_DIR}/${way} -DCOMPILER=${CMAKE_CXX_COMPILER}
                   -DGENERATOR=${CMAKE_GENERATOR} -P ${CMAKE_CURRENT_SOURCE_DIR}/consume.cmake)
  set_tests_properties(package.${way} PROPERTIES LABELS package SKIP_REGULAR_EXPRESSION "SKIPPED: ")
endforeach()
