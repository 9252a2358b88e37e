# Checks the ```stack blocks of PAGE: each line names a function or a class, and the header under INCLUDE that has it.
cmake_minimum_required(VERSION 3.21)

file(READ ${PAGE} text)
string(REGEX MATCHALL "```stack\n[^`]*" blocks "${text}")
string(REGEX MATCHALL "[a-z_:]+ +[a-z_/]+\\.[a-z]+" frames "${blocks}")
if(NOT frames)
  message(FATAL_ERROR "${PAGE} has no call stack.")
endif()
foreach(frame IN LISTS frames)
  string(REGEX MATCH "([^ ]+) +(.+)" frame "${frame}")
  set(name ${CMAKE_MATCH_1})
  set(header ${CMAKE_MATCH_2})
  # Definitions start in the first column, and calls do not.
  file(STRINGS ${INCLUDE}/${header} definitions REGEX "^[a-zA-Z][^(=]* ${name}(\\(| {)")
  if(NOT definitions)
    message(SEND_ERROR "${PAGE}: ${header} does not define ${name}")
  endif()
endforeach()
