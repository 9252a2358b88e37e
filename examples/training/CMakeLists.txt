add_library(training_network STATIC network.cpp)
target_include_directories(training_network PUBLIC ${CMAKE_CURRENT_SOURCE_DIR} PRIVATE ${PROJECT_SOURCE_DIR}/examples)
target_link_libraries(training_network PRIVATE fewbits::fewbits)
fewbits_strict(training_network)

add_example(training main.cpp)
target_link_libraries(example_training PRIVATE training_network)
add_example_test(training ${CMAKE_COMMAND} -DPROGRAM=$<TARGET_FILE:example_training>
                 -P ${CMAKE_CURRENT_SOURCE_DIR}/expect_losses.cmake)
