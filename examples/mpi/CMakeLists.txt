set(MPI_CXX_SKIP_MPICXX ON)  # The example uses the C interface.
find_package(MPI QUIET COMPONENTS CXX)
if(NOT MPI_CXX_FOUND OR NOT MPIEXEC_EXECUTABLE)
  leave_out_example(mpi "MPI")
  return()
endif()

add_example(mpi main.cpp state.cpp trainer.cpp)
target_link_libraries(example_mpi PRIVATE training_network MPI::MPI_CXX)
foreach(script compare_ranks check_files)
  add_example_test(mpi.${script} ${CMAKE_COMMAND} -E env MPIEXEC=${MPIEXEC_EXECUTABLE}
                   ${CMAKE_CURRENT_SOURCE_DIR}/${script}.sh $<TARGET_FILE:example_mpi>)
endforeach()
