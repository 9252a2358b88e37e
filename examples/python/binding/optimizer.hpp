// The functions of fewbits._native that take steps of Adam.
#pragma once

#include <nanobind/nanobind.h>

namespace binding {

void define_optimizer(nanobind::module_& module);

}  // namespace binding
