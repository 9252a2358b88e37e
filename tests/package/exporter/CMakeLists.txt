# A user's static library, which links fewbits::runtime privately and installs itself as a package. With USE_IT, this is
# the project that then uses that package.
cmake_minimum_required(VERSION 3.21...3.25)
project(exporter LANGUAGES CXX)

set(FEWBITS_RUNTIME_TYPES fp32 int8)
set(FEWBITS_RUNTIME_NO_WEIGHTS ON)

if(USE_IT)
  find_package(wrapped REQUIRED)
  file(WRITE ${PROJECT_BINARY_DIR}/main.cpp "int wrapped_main();\nint main() { return wrapped_main(); }\n")
  add_executable(user ${PROJECT_BINARY_DIR}/main.cpp)
  target_link_libraries(user PRIVATE wrapped::wrapped)
  enable_testing()
  add_test(NAME user COMMAND user)
  return()
endif()

if(LOCATION)
  set(FEWBITS_INSTALL ON)
  add_subdirectory(${LOCATION} fewbits)
else()
  find_package(fewbits REQUIRED)
endif()

add_library(wrapped STATIC ../consumer/runtime.cpp)
target_compile_definitions(wrapped PRIVATE main=wrapped_main)
target_link_libraries(wrapped PRIVATE fewbits::runtime)
install(TARGETS wrapped EXPORT wrapped)
install(EXPORT wrapped NAMESPACE wrapped:: FILE wrapped-targets.cmake DESTINATION share/cmake/wrapped)
file(WRITE ${PROJECT_BINARY_DIR}/wrapped-config.cmake [[
include(CMakeFindDependencyMacro)
find_dependency(fewbits)
include(${CMAKE_CURRENT_LIST_DIR}/wrapped-targets.cmake)
]])
install(FILES ${PROJECT_BINARY_DIR}/wrapped-config.cmake DESTINATION share/cmake/wrapped)
