find_package(Vulkan QUIET)
find_program(FEWBITS_GLSLANG glslangValidator)
if(NOT Vulkan_FOUND OR NOT FEWBITS_GLSLANG)
  leave_out_example(vulkan "Vulkan and glslangValidator")
  return()
endif()

# Compiled while configuring, so that tools which read the sources without building them find these headers.
foreach(shader quantize dequantize)
  set(source ${CMAKE_CURRENT_SOURCE_DIR}/${shader}.comp)
  set(header ${CMAKE_CURRENT_BINARY_DIR}/${shader}.spv.h)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  if(${source} IS_NEWER_THAN ${header})
    execute_process(COMMAND ${FEWBITS_GLSLANG} --quiet -V --vn ${shader}_spirv -o ${header} ${source}
                    COMMAND_ERROR_IS_FATAL ANY)
  endif()
endforeach()

add_example(vulkan main.cpp delegate.cpp device.cpp)
target_include_directories(example_vulkan SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(example_vulkan PRIVATE Vulkan::Vulkan)
add_example_test(vulkan example_vulkan)
