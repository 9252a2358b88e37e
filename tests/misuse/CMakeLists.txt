# Each `#ifdef CASE  // message` of cases.cpp must fail to compile with that message as its only error.
if(MSVC)
  message(STATUS "Skipping the misuse tests: they read GCC's and Clang's messages")
  return()
endif()

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS cases.cpp)
file(STRINGS cases.cpp cases REGEX "^#ifdef ")
foreach(case IN LISTS cases)
  if(NOT case MATCHES "^#ifdef ([A-Z0-9_]+) +// (.+)$")
    message(FATAL_ERROR "cases.cpp: no message follows ${case}")
  endif()
  string(TOLOWER misuse.${CMAKE_MATCH_1} name)
  add_test(NAME ${name}
           COMMAND ${CMAKE_COMMAND} -DCASE=${CMAKE_MATCH_1} -DEXPECTED=${CMAKE_MATCH_2} -DCOMPILER=${CMAKE_CXX_COMPILER}
                   -DINCLUDE=${PROJECT_SOURCE_DIR}/include -P ${CMAKE_CURRENT_SOURCE_DIR}/expect_error.cmake)
  set_tests_properties(${name} PROPERTIES LABELS misuse)
endforeach()

# With no case chosen the file compiles, so a case fails for its own reason.
add_library(fewbits_misuse_control OBJECT cases.cpp)
target_link_libraries(fewbits_misuse_control PRIVATE fewbits::fewbits)
fewbits_strict(fewbits_misuse_control)
