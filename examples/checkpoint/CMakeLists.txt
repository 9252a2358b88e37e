if(NOT UNIX)
  leave_out_example(checkpoint "POSIX files")
  return()
endif()

fewbits_require(fmt)
fewbits_require(nlohmann_json)
fewbits_require(CLI11)

find_package(Iconv REQUIRED)
find_package(Threads REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp folder/*.cpp)
list(FILTER sources EXCLUDE REGEX "/main.cpp$")
add_library(checkpoint_program STATIC ${sources})
# Nearly every file parses the JSON library, so a unity build gains most from a single batch.
set_target_properties(checkpoint_program PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
target_include_directories(checkpoint_program PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(checkpoint_program PUBLIC fewbits::runtime fmt::fmt nlohmann_json::nlohmann_json
                      PRIVATE CLI11::CLI11 Iconv::Iconv Threads::Threads)
# Decoding has a product and a sum, which must round alike on every machine.
target_compile_options(checkpoint_program PRIVATE -ffp-contract=off)

add_executable(convert_checkpoint main.cpp)
target_link_libraries(convert_checkpoint PRIVATE checkpoint_program)

foreach(target checkpoint_program convert_checkpoint)
  fewbits_strict(${target})
endforeach()

add_example_test(checkpoint convert_checkpoint --compare)
if(FEWBITS_BUILD_TESTS)
  add_subdirectory(tests)
endif()
