set(FEWBITS_TEST_SUITES "unit;interop;fuzz;compat;docs;misuse;package;portability" CACHE STRING
    "The suites to build. Beside the default ones: thorough (slow) and threads (unit/threads_test.cpp alone)")
set(FEWBITS_EXTERNAL_VECTORS_DIR ${CMAKE_CURRENT_BINARY_DIR} CACHE PATH
    "The folder of onnx.txt, which tests/run writes; its cases are skipped without it")

find_package(Threads REQUIRED)
fewbits_require(GTest)
include(GoogleTest)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(fewbits_test_support STATIC EXCLUDE_FROM_ALL ${support_sources})
target_include_directories(fewbits_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(fewbits_test_support PUBLIC FEWBITS_VECTORS_DIR="${CMAKE_CURRENT_SOURCE_DIR}/vectors"
                                                       FEWBITS_EXTERNAL_VECTORS_DIR="${FEWBITS_EXTERNAL_VECTORS_DIR}")
target_link_libraries(fewbits_test_support PUBLIC fewbits::fewbits GTest::gtest Threads::Threads)
fewbits_strict(fewbits_test_support)

# One GoogleTest binary from the files that match `pattern`, with one CTest test for each of its tests.
function(add_google_suite suite pattern)
  file(GLOB sources CONFIGURE_DEPENDS ${pattern})
  add_executable(fewbits_${suite}_tests ${sources})
  target_link_libraries(fewbits_${suite}_tests PRIVATE fewbits_test_support GTest::gtest_main)
  fewbits_strict(fewbits_${suite}_tests)
  gtest_discover_tests(fewbits_${suite}_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 120 NO_PRETTY_VALUES
                       PROPERTIES LABELS ${suite})
endfunction()

if(NOT MSVC)
  # These instantiate much and compute little. The other files hold the optimised kernels to the references.
  foreach(name arguments cases promises shard temporaries vectors)
    set_source_files_properties(unit/${name}_test.cpp PROPERTIES COMPILE_OPTIONS -O0)
  endforeach()
endif()

foreach(suite IN LISTS FEWBITS_TEST_SUITES)
  if(suite STREQUAL "unit" OR suite STREQUAL "thorough")
    add_google_suite(${suite} ${suite}/*.cpp)
  elseif(suite STREQUAL "threads")
    add_google_suite(threads unit/threads_test.cpp)
  elseif(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${suite}/CMakeLists.txt)
    add_subdirectory(${suite})
  else()
    message(WARNING "FEWBITS_TEST_SUITES names ${suite}, which does not exist")
  endif()
endforeach()
