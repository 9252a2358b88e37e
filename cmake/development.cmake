# Settings of the tests, examples and benchmarks. None of them reaches a consumer.

if(PROJECT_IS_TOP_LEVEL)
  # -O2 is what most users build with, and a user's own choice of build type wins.
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES AND NOT MSVC AND NOT CMAKE_CXX_FLAGS MATCHES "(^| )-O")
    string(APPEND CMAKE_CXX_FLAGS " -O2")
  endif()
  if(NOT DEFINED CMAKE_CXX_STANDARD)
    set(CMAKE_CXX_STANDARD 17)
  endif()
  set(CMAKE_CXX_EXTENSIONS OFF)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

  find_program(FEWBITS_CCACHE ccache)
  if(FEWBITS_CCACHE AND NOT DEFINED CMAKE_CXX_COMPILER_LAUNCHER)
    set(CMAKE_CXX_COMPILER_LAUNCHER ${FEWBITS_CCACHE})
  endif()
endif()

# Turns on the warnings that the library is silent under; they are errors with FEWBITS_WERROR.
function(fewbits_strict target)
  if(MSVC)
    set(flags /W4 $<$<BOOL:${FEWBITS_WERROR}>:/WX>)
  else()
    set(flags -Wall -Wextra -Wpedantic -Wconversion -Wshadow $<$<BOOL:${FEWBITS_WERROR}>:-Werror>)
  endif()
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${flags}>")
endfunction()

# For code that takes longer to optimise than to run.
function(fewbits_unoptimised target)
  if(NOT MSVC)
    target_compile_options(${target} PRIVATE -O0)
  endif()
endfunction()
