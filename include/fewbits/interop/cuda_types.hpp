// CUDA's 16-bit and 8-bit floats as element types, in views and in value.hpp.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include "../types.hpp"

namespace fewbits {

template <>
struct storage_traits<__nv_bfloat16> {
  using type = bf16;
};

template <>
struct storage_traits<__half> {
  using type = f16;
};

template <>
struct storage_traits<__nv_fp8_e4m3> {
  using type = e4m3fn;
};

template <>
struct storage_traits<__nv_fp8_e5m2> {
  using type = e5m2;
};

}  // namespace fewbits
