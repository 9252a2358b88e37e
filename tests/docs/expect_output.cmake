# Runs COMMAND, which must succeed. Unless the file EXPECTED is empty, it must also print that file's text.
cmake_minimum_required(VERSION 3.21)

execute_process(COMMAND ${COMMAND} OUTPUT_VARIABLE printed ECHO_OUTPUT_VARIABLE COMMAND_ERROR_IS_FATAL ANY)
file(READ ${EXPECTED} expected)
if(NOT expected STREQUAL "" AND NOT printed STREQUAL expected)
  message(NOTICE "The page says that it prints:\n${expected}")
  message(FATAL_ERROR "The output differs from the page's.")
endif()
