# Narrows the build to FEWBITS_TEST_FILE, for `tests/run FILE`. The file keeps the flags and libraries that its suite
# gives it. The target `one_file` builds the programs that hold it, and programs.txt lists their paths.

get_filename_component(folder ${FEWBITS_TEST_FILE} DIRECTORY)
if(NOT EXISTS ${folder}/CMakeLists.txt)
  set(folder ${CMAKE_CURRENT_SOURCE_DIR})
endif()
get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)

set(programs "")
foreach(target IN LISTS targets)
  get_target_property(sources ${target} SOURCES)
  if(NOT sources)
    continue()
  endif()
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${folder})
    if(source STREQUAL FEWBITS_TEST_FILE)
      # add_google_suite names a program's object libraries after it.
      string(REGEX REPLACE "_(objects|unoptimised)$" "" program ${target})
      list(APPEND programs ${program})
    elseif(source MATCHES "_test\\.cpp$")
      set_source_files_properties(${source} DIRECTORY ${folder} PROPERTIES HEADER_FILE_ONLY ON)
    endif()
  endforeach()
endforeach()

add_custom_target(one_file)
set(paths "")
foreach(program IN LISTS programs)
  add_dependencies(one_file ${program})
  string(APPEND paths "$<TARGET_FILE:${program}>\n")
endforeach()
file(GENERATE OUTPUT ${PROJECT_BINARY_DIR}/programs.txt CONTENT "${paths}")
