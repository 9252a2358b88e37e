// Views of DLPack tensors. Needs DLPack 0.6 or later; a framework's own copy will do if it is included first.
#pragma once

#ifndef DLPACK_DLPACK_H_
#include <dlpack/dlpack.h>
#endif

#include "../any_view.hpp"

namespace fewbits {
namespace detail {

struct dlpack_type {
  unsigned code;
  unsigned bits;
  dtype type;
};

// The codes are those of `DLDataTypeCode` in DLPack's header. From 10 up they are written as numbers, because headers
// before DLPack 1.1 have no names for them.
static constexpr dlpack_type dlpack_types[] = {
    {kDLFloat, 64, dtype::fp64},  {kDLFloat, 32, dtype::fp32},  {kDLFloat, 16, dtype::f16},
    {kDLBfloat, 16, dtype::bf16}, {kDLInt, 2, dtype::int2},     {kDLInt, 4, dtype::int4},
    {kDLInt, 8, dtype::int8},     {kDLInt, 16, dtype::int16},   {kDLInt, 32, dtype::int32},
    {kDLInt, 64, dtype::int64},   {kDLUInt, 2, dtype::uint2},   {kDLUInt, 4, dtype::uint4},
    {kDLUInt, 8, dtype::uint8},   {kDLUInt, 16, dtype::uint16}, {kDLUInt, 32, dtype::uint32},
    {kDLUInt, 64, dtype::uint64}, {10, 8, dtype::e4m3fn},       {11, 8, dtype::e4m3fnuz},
    {12, 8, dtype::e5m2},         {13, 8, dtype::e5m2fnuz},     {14, 8, dtype::e8m0fnu},
    {15, 6, dtype::e2m3fn},       {16, 6, dtype::e3m2fn},       {17, 4, dtype::e2m1},
};

static inline dtype dtype_of_dlpack(DLDataType given, bool is_padded) {
  // fewbits keeps fp6 one to a byte, and packs everything narrower.
  if (given.bits < 8 && is_padded != (given.bits == 6)) return dtype::unknown;
  if (given.lanes != 1 && given.lanes * given.bits != 8) return dtype::unknown;
  for (const dlpack_type& row : dlpack_types) {
    if (row.code == given.code && row.bits == given.bits) return row.type;
  }
  return dtype::unknown;
}

static inline bool is_host_memory(const DLDevice& device) {
  return device.device_type == kDLCPU || device.device_type == kDLCUDAHost || device.device_type == kDLROCMHost;
}

static inline bool multiply_by_lanes(i64& count, i64 lanes) {
  const bool fits = count <= INT64_MAX / lanes && count >= INT64_MIN / lanes;
  if (fits) count *= lanes;
  return fits;
}

/// DLPack counts a byte of several lanes as one element; views count each lane, along the last dimension.
static inline status count_lanes_as_elements(i64 lanes, dims& shape, dims& strides) {
  if (shape.size() == 0) shape.push_back(1);
  const std::size_t last = shape.size() - 1;
  if (strides.size() != 0) {
    if (shape[last] > 1 && strides[last] != 1) return errc::not_contiguous;
    strides[last] = 1;
    for (std::size_t d = 0; d < last; ++d) {
      if (!multiply_by_lanes(strides[d], lanes)) return errc::size_overflow;
    }
  }
  return multiply_by_lanes(shape[last], lanes) ? errc::ok : errc::size_overflow;
}

template <class Byte>
static status import_dlpack(const DLTensor& source, bool is_padded, any_view& result) {
  if (!is_host_memory(source.device)) return errc::unsupported_device;
  const dtype type = dtype_of_dlpack(source.dtype, is_padded);
  if (type == dtype::unknown) return errc::unsupported_type;
  if (source.ndim < 0) return errc::negative_size;
  if (static_cast<std::size_t>(source.ndim) > max_rank) return errc::rank_too_large;
  if (source.ndim > 0 && source.shape == nullptr) return errc::null_data;

  dims shape = dims::from(source.shape, source.ndim);
  dims strides = source.strides == nullptr ? dims() : dims::from(source.strides, source.ndim);
  bool is_empty = false;
  for (const i64 length : shape) {
    if (length < 0) return errc::negative_size;
    is_empty = is_empty || length == 0;
  }
  if (source.dtype.lanes > 1) FEWBITS_TRY(count_lanes_as_elements(source.dtype.lanes, shape, strides));

  auto* data = static_cast<Byte*>(source.data);
  if (!is_empty) {
    if (data == nullptr) return errc::null_data;
    const u64 room = UINTPTR_MAX - reinterpret_cast<std::uintptr_t>(data);
    if (source.byte_offset > room || source.byte_offset > static_cast<u64>(PTRDIFF_MAX)) return errc::size_overflow;
    data += static_cast<std::ptrdiff_t>(source.byte_offset);
  }
  result = strides.size() == 0 ? any_view(type, data, shape) : any_view(type, data, shape, strides);
  return {};
}

}  // namespace detail

/// Sets `result` to the elements of `source`, without copying them, or leaves it alone and says why not:
/// `unsupported_device` outside host memory, `unsupported_type`, `null_data`, `negative_size`, `rank_too_large`,
/// `size_overflow` for a byte offset outside the address space, and `not_contiguous` for strided bytes of several
/// lanes. Operations check the strides, as for any view. The elements need no alignment.
static inline status from_dlpack(const DLTensor& source, any_view& result) {
  return detail::import_dlpack<detail::byte>(source, /*is_padded=*/false, result);
}

#ifdef DLPACK_MAJOR_VERSION
/// The same, and honours the flags: a read-only tensor gives a read-only view, and fp6 must be padded to bytes.
/// Another major version is `unsupported_type`. The caller still owns `source`.
static inline status from_dlpack(const DLManagedTensorVersioned& source, any_view& result) {
  if (source.version.major != DLPACK_MAJOR_VERSION) return errc::unsupported_type;
  constexpr std::uint64_t padded_flag = 4;  // has no name before DLPack 1.1
  const bool is_padded = (source.flags & padded_flag) != 0;
  return (source.flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0
             ? detail::import_dlpack<const detail::byte>(source.dl_tensor, is_padded, result)
             : detail::import_dlpack<detail::byte>(source.dl_tensor, is_padded, result);
}
#endif

/// The same for a type known at compile time; any other is `unsupported_type`.
template <class Source, class T>
static status from_dlpack(const Source& source, view<T>& result) {
  any_view untyped;
  FEWBITS_TRY(from_dlpack(source, untyped));
  return untyped.get(result);
}

}  // namespace fewbits
