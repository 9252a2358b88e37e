# cmake -P script: compiles cases.cpp with CASE defined, and requires one error, a static_assert that holds EXPECTED.
cmake_minimum_required(VERSION 3.21)

set(ENV{LC_ALL} C)
execute_process(COMMAND ${COMPILER} -std=c++17 -fsyntax-only -I${INCLUDE} -D${CASE} ${CMAKE_CURRENT_LIST_DIR}/cases.cpp
                ERROR_VARIABLE output)

string(REGEX MATCHALL ": (fatal )?error: " errors "${output}")
list(LENGTH errors count)
string(REGEX MATCH ": error: static.assert[^\n]*" assertion "${output}")
string(FIND "${assertion}" "${EXPECTED}" position)
if(NOT count EQUAL 1 OR position EQUAL -1)
  message("${output}")
  message(FATAL_ERROR "Expected one error, a static_assert with \"${EXPECTED}\"; the compiler gave the ${count} above.")
endif()
