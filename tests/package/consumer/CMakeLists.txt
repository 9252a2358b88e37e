# A user's project, which also checks that it inherits nothing but an include path and C++17.
cmake_minimum_required(VERSION 3.21...3.25)
project(consumer LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 14)  # The target must raise it.
set(flags_before "${CMAKE_CXX_FLAGS}|${CMAKE_BUILD_TYPE}|${CMAKE_CXX_COMPILER_LAUNCHER}")

# A small build of fewbits::runtime.
set(FEWBITS_RUNTIME_TYPES fp32 int8)
set(FEWBITS_RUNTIME_NO_WEIGHTS ON)

if(WAY STREQUAL "find_package")
  find_package(fewbits ${VERSION} REQUIRED)
  find_package(fewbits REQUIRED)  # As a dependency might.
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
if(NOT "${CMAKE_PROJECT_VERSION}${CMAKE_PROJECT_VERSION_MINOR}" STREQUAL "")
  message(FATAL_ERROR "fewbits gave its consumer the version ${CMAKE_PROJECT_VERSION}")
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

if(WITH_RUNTIME)
  add_executable(runtime_consumer runtime.cpp)
  target_link_libraries(runtime_consumer PRIVATE fewbits::runtime)
  add_test(NAME runtime_consumer COMMAND runtime_consumer)
endif()
