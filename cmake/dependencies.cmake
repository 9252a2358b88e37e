# The packages that the tests, examples and benchmarks use. The library itself has none.
include(FetchContent)

# A tag can be moved, so each archive has its SHA-256 too.
set(fewbits_pin_GTest https://github.com/google/googletest/archive/refs/tags/v1.14.0.tar.gz
    8ad598c73ad796e0d8280b082cebd82a630d73e73cd3c70057938a6501bba5d7)
set(fewbits_pin_benchmark https://github.com/google/benchmark/archive/refs/tags/v1.8.3.tar.gz
    6bc180a57d23d4d9515519f92b0c83d61b05b5bab188961f36ac7b06b0d9e9ce)
set(fewbits_pin_fmt https://github.com/fmtlib/fmt/archive/refs/tags/10.2.1.tar.gz
    1250e4cc58bf06ee631567523f48848dc4596133e163f02615c97f78bab6c811)
set(fewbits_pin_nlohmann_json https://github.com/nlohmann/json/archive/refs/tags/v3.11.3.tar.gz
    0d8ef5af7f9794e3263480193c491549b2ba6cc74bb018906202ada498a79406)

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

  list(GET fewbits_pin_${package} 0 address)
  list(GET fewbits_pin_${package} 1 hash)
  message(STATUS "${package} is not installed: building it from source")
  set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)  # Lets the plain variables below set the packages' options.
  set(INSTALL_GTEST OFF)
  set(BENCHMARK_ENABLE_TESTING OFF)
  set(BENCHMARK_ENABLE_INSTALL OFF)
  set(BENCHMARK_ENABLE_WERROR OFF)
  set(FMT_INSTALL OFF)
  set(FMT_SYSTEM_HEADERS ON)
  set(JSON_SystemInclude ON)
  # SYSTEM keeps our warnings out of their headers. It goes first, or CMake 3.25 reads it as a part of the hash.
  if(CMAKE_VERSION VERSION_GREATER_EQUAL 3.25)
    set(system SYSTEM)
  endif()
  FetchContent_Declare(${package} ${system} URL ${address} URL_HASH SHA256=${hash})
  FetchContent_MakeAvailable(${package})
endfunction()
