# The extension module fewbits._native. pip builds this, through scikit-build-core.
cmake_minimum_required(VERSION 3.21...3.25)
project(fewbits_python LANGUAGES CXX)

# An sdist carries its own copy of the library.
set(library ${PROJECT_SOURCE_DIR}/library)
if(NOT EXISTS ${library})
  set(library ${PROJECT_SOURCE_DIR}/../..)
endif()
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
add_subdirectory(${library} library)

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)
nanobind_add_module(_native NB_SUPPRESS_WARNINGS binding/arguments.cpp binding/module.cpp binding/optimizer.cpp)
target_link_libraries(_native PRIVATE fewbits::runtime)
include(${library}/cmake/development.cmake)
fewbits_strict(_native)

# PyTorch's threads are OpenMP's too, so the two share them and do not compete.
find_package(OpenMP)
if(OpenMP_CXX_FOUND)
  target_link_libraries(_native PRIVATE OpenMP::OpenMP_CXX)
endif()

install(TARGETS _native DESTINATION fewbits)
install(FILES ${library}/LICENSE DESTINATION ${SKBUILD_METADATA_DIR}/licenses)
