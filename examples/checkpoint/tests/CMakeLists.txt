fewbits_require(GTest)
include(GoogleTest)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(checkpoint_tests ${sources})
target_compile_definitions(checkpoint_tests PRIVATE FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
target_link_libraries(checkpoint_tests PRIVATE checkpoint_program GTest::gmock_main)
fewbits_unoptimised(checkpoint_tests)  # The work is in the program.
fewbits_strict(checkpoint_tests)
gtest_discover_tests(checkpoint_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 120 PROPERTIES LABELS examples)
