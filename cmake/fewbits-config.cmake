include(${CMAKE_CURRENT_LIST_DIR}/fewbits-targets.cmake)
