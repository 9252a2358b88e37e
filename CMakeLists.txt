cmake_minimum_required(VERSION 3.21...3.25)

include(${CMAKE_CURRENT_LIST_DIR}/cmake/version.cmake)
fewbits_read_version(${CMAKE_CURRENT_LIST_DIR}/include/fewbits/version.hpp fewbits_header_version)

set(fewbits_top_version "${CMAKE_PROJECT_VERSION}")
project(fewbits VERSION ${fewbits_header_version} LANGUAGES CXX
        DESCRIPTION "Rounding, narrowing and quantization of tensors, with the same bits everywhere")

# project() gives its version to a top project that has none, from where CPack would take it.
if(fewbits_top_version STREQUAL "" AND NOT PROJECT_IS_TOP_LEVEL)
  foreach(part "" _MAJOR _MINOR _PATCH _TWEAK)
    unset(CMAKE_PROJECT_VERSION${part} CACHE)
  endforeach()
endif()

option(FEWBITS_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(FEWBITS_BUILD_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(FEWBITS_BUILD_BENCHMARKS "Build the benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(FEWBITS_INSTALL "Add the install rules" ${PROJECT_IS_TOP_LEVEL})
option(FEWBITS_WERROR "Make warnings errors in the tests, examples and benchmarks" OFF)

add_library(fewbits INTERFACE)
add_library(fewbits::fewbits ALIAS fewbits)
target_include_directories(fewbits INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(fewbits INTERFACE cxx_std_17)

include(cmake/runtime.cmake)

if(FEWBITS_INSTALL)
  include(cmake/install.cmake)
endif()

if(FEWBITS_BUILD_TESTS OR FEWBITS_BUILD_EXAMPLES OR FEWBITS_BUILD_BENCHMARKS)
  include(cmake/development.cmake)
  include(cmake/dependencies.cmake)
  fewbits_strict(fewbits_runtime)
  set_target_properties(fewbits_runtime PROPERTIES EXPORT_COMPILE_COMMANDS "${CMAKE_EXPORT_COMPILE_COMMANDS}")
endif()
if(FEWBITS_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(FEWBITS_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(FEWBITS_BUILD_BENCHMARKS)
  add_subdirectory(bench)
endif()
