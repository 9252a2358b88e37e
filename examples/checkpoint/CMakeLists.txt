if(NOT UNIX)
  leave_out_example(checkpoint "POSIX files")
  return()
endif()

fewbits_require(fmt)
fewbits_require(nlohmann_json)
fewbits_require(CLI11)

# Everything that reads or writes a header. It needs no kernel, so the fuzzer builds it alone.
add_library(checkpoint_format STATIC json_text.cpp model.cpp plan.cpp safetensors.cpp)
target_include_directories(checkpoint_format PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(checkpoint_format PUBLIC fmt::fmt nlohmann_json::nlohmann_json)

add_library(checkpoint_program STATIC
            quantized_codecs.cpp plain_codecs.cpp atomic_file.cpp builtin_model.cpp command_line.cpp convert_tensor.cpp
            deviation.cpp jobs.cpp mapped_file.cpp progress.cpp table.cpp)
target_link_libraries(checkpoint_program PUBLIC checkpoint_format fewbits::fewbits PRIVATE CLI11::CLI11)

add_executable(convert_checkpoint main.cpp)
target_link_libraries(convert_checkpoint PRIVATE checkpoint_program)

foreach(target checkpoint_format checkpoint_program convert_checkpoint)
  fewbits_strict(${target})
endforeach()

add_example_test(checkpoint convert_checkpoint --compare)
if(FEWBITS_BUILD_TESTS)
  add_subdirectory(tests)
endif()
