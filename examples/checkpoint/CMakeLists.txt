if(NOT UNIX)
  leave_out_example(checkpoint "POSIX files")
  return()
endif()

fewbits_require(fmt)
fewbits_require(nlohmann_json)
fewbits_require(CLI11)

add_library(checkpoint_program STATIC
            quantized_codecs.cpp plain_codecs.cpp atomic_file.cpp builtin_model.cpp command_line.cpp convert_tensor.cpp
            deviation.cpp file_kind.cpp foreign.cpp foreign_names.cpp jobs.cpp json_text.cpp mapped_file.cpp model.cpp
            plan.cpp progress.cpp safetensors.cpp scaled_fp8.cpp table.cpp twins.cpp)
target_include_directories(checkpoint_program PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(checkpoint_program PUBLIC fewbits::fewbits fmt::fmt nlohmann_json::nlohmann_json
                      PRIVATE CLI11::CLI11)

add_executable(convert_checkpoint main.cpp)
target_link_libraries(convert_checkpoint PRIVATE checkpoint_program)

foreach(target checkpoint_program convert_checkpoint)
  fewbits_strict(${target})
endforeach()

add_example_test(checkpoint convert_checkpoint --compare)
if(FEWBITS_BUILD_TESTS)
  add_subdirectory(tests)
endif()
