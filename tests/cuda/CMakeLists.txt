# cuda.cuh on the CPU, over a stand-in for CUDA's runtime. ./run builds the same files with nvcc, for a GPU.
add_google_suite(cuda_on_cpu *_test.cpp)
target_link_libraries(fewbits_cuda_on_cpu_tests_objects PUBLIC fewbits_cuda_stand_in)

# Run on a few elements, only so that it cannot rot.
add_executable(fewbits_cuda_bandwidth ${PROJECT_SOURCE_DIR}/bench/cuda/bandwidth.cpp)
target_link_libraries(fewbits_cuda_bandwidth PRIVATE fewbits_cuda_stand_in)
add_test(NAME cuda_on_cpu.benchmark_runs COMMAND fewbits_cuda_bandwidth 1)
set_tests_properties(cuda_on_cpu.benchmark_runs PROPERTIES LABELS cuda_on_cpu)

foreach(target on_cpu_tests_objects bandwidth)
  fewbits_strict(fewbits_cuda_${target})
  fewbits_unoptimised(fewbits_cuda_${target})
endforeach()
