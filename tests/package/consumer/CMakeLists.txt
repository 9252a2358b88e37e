# A user's project, which also checks that it inherits nothing but an include path and C++17.
cmake_minimum_required(VERSION 3.21...3.25)
project(consumer LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 14)  # The target must raise it.
set(flags_before "${CMAKE_CXX_FLAGS}|${CMAKE_BUILD_TYPE}|${CMAKE_CXX_COMPILER_LAUNCHER}")

if(WAY STREQUAL "find_package")
  find_package(fewbits ${VERSION} REQUIRED)
elseif(WAY STREQUAL "fetch_content")
  include(FetchContent)
  FetchContent_Declare(fewbits URL ${LOCATION})
  FetchContent_MakeAvailable(fewbits)
else()
  add_subdirectory(${LOCATION} fewbits)
endif()

if(NOT flags_before STREQUAL "${CMAKE_CXX_FLAGS}|${CMAKE_BUILD_TYPE}|${CMAKE_CXX_COMPILER_LAUNCHER}")
  message(FATAL_ERROR "fewbits changed its consumer's settings")
endif()
foreach(property COMPILE_DEFINITIONS COMPILE_OPTIONS LINK_LIBRARIES LINK_OPTIONS)
  get_target_property(value fewbits::fewbits INTERFACE_${property})
  if(value)
    message(FATAL_ERROR "fewbits::fewbits passes on ${property}: ${value}")
  endif()
endforeach()
if(FEWBITS_BUILD_TESTS OR FEWBITS_BUILD_EXAMPLES OR FEWBITS_BUILD_BENCHMARKS)
  message(FATAL_ERROR "fewbits builds its own programs inside a consumer")
endif()

add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE fewbits::fewbits)
enable_testing()
add_test(NAME consumer COMMAND consumer)
