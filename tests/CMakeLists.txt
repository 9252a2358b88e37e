find_package(Threads REQUIRED)
fewbits_require(GTest)
include(GoogleTest)

foreach(folder interop fuzz)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()
