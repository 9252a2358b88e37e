// The one source file of the target fewbits::runtime.
#include <fewbits/runtime_impl.hpp>
