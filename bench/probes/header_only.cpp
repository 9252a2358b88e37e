// What a file pays for the operations and formats that it does not use.
#include <fewbits/fewbits.hpp>
