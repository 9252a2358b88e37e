# Each mistake in cases.cpp must fail to compile with one error: the message written above it.
if(MSVC)
  message(STATUS "Skipping the misuse tests: they read GCC's and Clang's messages")
  return()
endif()

add_test(NAME misuse.one_message_each
         COMMAND ${CMAKE_COMMAND} -DCOMPILER=${CMAKE_CXX_COMPILER} -DCOMPILER_ID=${CMAKE_CXX_COMPILER_ID}
                 -DINCLUDE=${PROJECT_SOURCE_DIR}/include -P ${CMAKE_CURRENT_SOURCE_DIR}/expect_errors.cmake)
set_tests_properties(misuse.one_message_each PROPERTIES LABELS misuse)

foreach(mistake RANGE 1 6)
  add_test(NAME misuse.temporary_${mistake}
           COMMAND ${CMAKE_CXX_COMPILER} -std=c++17 -fsyntax-only -I${PROJECT_SOURCE_DIR}/include -DMISTAKE=${mistake}
                   ${CMAKE_CURRENT_SOURCE_DIR}/temporaries.cpp)
  set_tests_properties(misuse.temporary_${mistake} PROPERTIES LABELS misuse FAIL_REGULAR_EXPRESSION "error: "
                       PASS_REGULAR_EXPRESSION "temporary container cannot be kept")
endforeach()

# Without the mistakes the files compile, so they fail for their own reasons.
add_library(fewbits_misuse_control OBJECT cases.cpp temporaries.cpp)
target_link_libraries(fewbits_misuse_control PRIVATE fewbits::fewbits)
target_include_directories(fewbits_misuse_control PRIVATE ../cuda/stand_in)
fewbits_strict(fewbits_misuse_control)
