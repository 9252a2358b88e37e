// Stands in for macOS's header of this name.
#pragma once

#include <cstddef>

int sysctlbyname(const char* name, void* value, std::size_t* size, void* new_value, std::size_t new_size);
