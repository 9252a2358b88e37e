# Each mistake in cases.cpp must fail to compile with one error: the message written above it.
if(MSVC)
  message(STATUS "Skipping the misuse tests: they read GCC's and Clang's messages")
  return()
endif()

add_test(NAME misuse.one_message_each
         COMMAND ${CMAKE_COMMAND} -DCOMPILER=${CMAKE_CXX_COMPILER} -DCOMPILER_ID=${CMAKE_CXX_COMPILER_ID}
                 -DINCLUDE=${PROJECT_SOURCE_DIR}/include -P ${CMAKE_CURRENT_SOURCE_DIR}/expect_errors.cmake)
set_tests_properties(misuse.one_message_each PROPERTIES LABELS misuse)

# Without the mistakes the file compiles, so they fail for their own reasons.
add_library(fewbits_misuse_control OBJECT cases.cpp)
target_link_libraries(fewbits_misuse_control PRIVATE fewbits::fewbits)
fewbits_strict(fewbits_misuse_control)
