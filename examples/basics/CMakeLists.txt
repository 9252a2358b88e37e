# Each source ends with what it prints, and its test holds it to that.
foreach(name convert narrow quantize qparams small_floats shard deferred update operators)
  add_example(${name} ${name}.cpp)
  if(FEWBITS_QUICK_TESTS)
    fewbits_unoptimised(example_${name})
  endif()
  add_example_test(${name} ${CMAKE_COMMAND} -DPROGRAM=$<TARGET_FILE:example_${name}>
                   -DSOURCE=${CMAKE_CURRENT_SOURCE_DIR}/${name}.cpp -P ${CMAKE_CURRENT_SOURCE_DIR}/expect_output.cmake)
endforeach()
target_link_libraries(example_operators PRIVATE fewbits::runtime)
