# The packages that the tests, examples and benchmarks use. The library itself has none.
include(FetchContent)

set(fewbits_pin_GTest google/googletest v1.14.0)
set(fewbits_pin_benchmark google/benchmark v1.8.3)
set(fewbits_pin_fmt fmtlib/fmt 10.2.1)
set(fewbits_pin_nlohmann_json nlohmann/json v3.11.3)
set(fewbits_pin_CLI11 CLIUtils/CLI11 v2.4.2)

# Makes the targets of `package` usable in the calling directory: the installed package, or else a pinned download.
# FETCHCONTENT_SOURCE_DIR_<PACKAGE> names a source tree to build in place of the download.
function(fewbits_require package)
  if(NOT DEFINED fewbits_pin_${package})
    message(FATAL_ERROR "fewbits_require: ${package} has no pinned version in cmake/dependencies.cmake")
  endif()
  find_package(${package} CONFIG QUIET)
  if(${package}_FOUND)
    return()
  endif()

  list(GET fewbits_pin_${package} 0 repository)
  list(GET fewbits_pin_${package} 1 tag)
  message(STATUS "${package} is not installed: building it from source")
  set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)  # Lets the plain variables below set the packages' options.
  set(INSTALL_GTEST OFF)
  set(BENCHMARK_ENABLE_TESTING OFF)
  set(BENCHMARK_ENABLE_INSTALL OFF)
  set(BENCHMARK_ENABLE_WERROR OFF)
  set(FMT_INSTALL OFF)
  set(FMT_SYSTEM_HEADERS ON)
  set(JSON_SystemInclude ON)
  # SYSTEM keeps our warnings out of their headers.
  if(CMAKE_VERSION VERSION_GREATER_EQUAL 3.25)
    set(system SYSTEM)
  endif()
  FetchContent_Declare(${package} GIT_REPOSITORY https://github.com/${repository}.git GIT_TAG ${tag} GIT_SHALLOW ON
                       ${system})
  FetchContent_MakeAvailable(${package})
endfunction()
