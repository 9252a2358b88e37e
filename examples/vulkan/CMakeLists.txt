find_package(Vulkan QUIET)
find_program(FEWBITS_GLSLANG glslangValidator)
if(NOT Vulkan_FOUND OR NOT FEWBITS_GLSLANG)
  leave_out_example(vulkan "Vulkan and glslangValidator")
  return()
endif()

# Compiled while configuring, so that tools which read the sources without building them find these headers.
set(common ${CMAKE_CURRENT_SOURCE_DIR}/common.glsl)
foreach(shader quantize dequantize)
  set(source ${CMAKE_CURRENT_SOURCE_DIR}/${shader}.comp)
  set(header ${CMAKE_CURRENT_BINARY_DIR}/${shader}.spv.h)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source} ${common})
  if(${source} IS_NEWER_THAN ${header} OR ${common} IS_NEWER_THAN ${header})
    execute_process(COMMAND ${FEWBITS_GLSLANG} --quiet -V --vn ${shader}_spirv -o ${header} ${source}
                    COMMAND_ERROR_IS_FATAL ANY)
  endif()
endforeach()

add_library(vulkan_example OBJECT main.cpp delegate.cpp device.cpp discovery.cpp)
target_include_directories(vulkan_example PRIVATE ${PROJECT_SOURCE_DIR}/examples)
target_include_directories(vulkan_example SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(vulkan_example PUBLIC fewbits::fewbits Vulkan::Vulkan)
fewbits_strict(vulkan_example)

add_executable(example_vulkan)
target_link_libraries(example_vulkan PRIVATE vulkan_example)
add_example_test(vulkan example_vulkan)

if(FEWBITS_BUILD_TESTS AND CMAKE_SYSTEM_NAME STREQUAL "Linux")
  add_example(vulkan_least_device tests/least_device.cpp)
  target_link_libraries(example_vulkan_least_device PRIVATE vulkan_example ${CMAKE_DL_LIBS})
  add_example_test(vulkan_least_device example_vulkan_least_device)
endif()
