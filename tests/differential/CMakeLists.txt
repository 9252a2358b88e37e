# The shared library through which the Python tests call fewbits. ./run builds it and runs them.
add_library(fewbits_shim MODULE shim/arguments.cpp shim/block_formats.cpp shim/convert.cpp shim/ggml.cpp
                                shim/qparams.cpp shim/quantize.cpp shim/shard.cpp shim/update.cpp shim/weights.cpp)
target_link_libraries(fewbits_shim PRIVATE fewbits::fewbits)
set_target_properties(fewbits_shim PROPERTIES PREFIX "" SUFFIX .so)
fewbits_strict(fewbits_shim)
