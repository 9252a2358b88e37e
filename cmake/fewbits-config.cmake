include(${CMAKE_CURRENT_LIST_DIR}/fewbits-targets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/runtime.cmake)
