#ifdef FEWBITS_TORCH_DLPACK
#include <ATen/dlpack.h>
#endif
#include <gtest/gtest.h>

#include <cstring>
#include <fewbits/convert.hpp>
#include <fewbits/interop/dlpack.hpp>
#include <vector>

namespace {

namespace fb = fewbits;

class dlpack : public testing::Test {
 protected:
  fb::errc import() { return fb::from_dlpack(tensor, imported).code; }

  std::vector<float> values{0, 1, 2, 3, 4, 5, 6, 7};
  std::int64_t shape[2] = {2, 3};
  std::int64_t strides[2] = {1, 2};
  DLTensor tensor{values.data(), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, nullptr, 0};
  fb::any_view imported;
};

std::vector<double> elements(const DLTensor& tensor) {
  fb::view<const float> typed;
  EXPECT_TRUE(fb::from_dlpack(tensor, typed).ok());
  std::vector<double> result(static_cast<std::size_t>(typed.size()));
  EXPECT_TRUE(fb::convert(typed, result).ok());
  return result;
}

TEST_F(dlpack, follows_strides_and_the_byte_offset) {
  EXPECT_EQ(elements(tensor), (std::vector<double>{0, 1, 2, 3, 4, 5}));
  tensor.strides = strides;
  tensor.byte_offset = sizeof(float);
  EXPECT_EQ(elements(tensor), (std::vector<double>{1, 3, 5, 2, 4, 6}));
  strides[0] = -1;
  EXPECT_EQ(elements(tensor), (std::vector<double>{1, 3, 5, 0, 2, 4}));
}

TEST_F(dlpack, takes_an_unaligned_scalar_and_an_empty_tensor_without_data) {
  unsigned char bytes[1 + sizeof(float)] = {};
  std::memcpy(bytes + 1, &values[5], sizeof(float));
  EXPECT_EQ(elements({bytes, {kDLCPU, 0}, 0, {kDLFloat, 32, 1}, nullptr, nullptr, 1}), std::vector<double>{5});
  shape[1] = 0;
  tensor.data = nullptr;
  EXPECT_TRUE(elements(tensor).empty());
}

TEST_F(dlpack, takes_host_memory_only) {
  for (const DLDeviceType device : {kDLCUDA, kDLVulkan, kDLMetal, kDLROCM, kDLCUDAManaged}) {
    tensor.device.device_type = device;
    EXPECT_EQ(import(), fb::errc::unsupported_device);
  }
  tensor.device.device_type = kDLCUDAHost;
  EXPECT_EQ(import(), fb::errc::ok);
}

TEST_F(dlpack, maps_types) {
  const auto type_of = [&](int code, int bits, int lanes = 1) {
    tensor.dtype = {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(bits),
                    static_cast<std::uint16_t>(lanes)};
    return import() == fb::errc::unsupported_type ? fb::dtype::unknown : imported.type();
  };
  for (const int bits : {2, 4, 8, 16, 32, 64}) {
    EXPECT_EQ(fb::name(type_of(kDLInt, bits)), "int" + std::to_string(bits));
    EXPECT_EQ(fb::name(type_of(kDLUInt, bits)), "uint" + std::to_string(bits));
  }
  EXPECT_EQ(type_of(kDLFloat, 64), fb::dtype::fp64);
  EXPECT_EQ(type_of(kDLFloat, 16), fb::dtype::f16);
  EXPECT_EQ(type_of(kDLBfloat, 16), fb::dtype::bf16);
  EXPECT_EQ(type_of(kDLComplex, 64), fb::dtype::unknown);
  EXPECT_EQ(type_of(kDLFloat, 32, 4), fb::dtype::unknown);
  EXPECT_EQ(type_of(kDLInt, 8, 0), fb::dtype::unknown);
#ifdef DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED
  EXPECT_EQ(type_of(kDLFloat8_e4m3fn, 8), fb::dtype::e4m3fn);
  EXPECT_EQ(type_of(kDLFloat8_e4m3fnuz, 8), fb::dtype::e4m3fnuz);
  EXPECT_EQ(type_of(kDLFloat8_e5m2, 8), fb::dtype::e5m2);
  EXPECT_EQ(type_of(kDLFloat8_e5m2fnuz, 8), fb::dtype::e5m2fnuz);
  EXPECT_EQ(type_of(kDLFloat8_e8m0fnu, 8), fb::dtype::e8m0fnu);
  EXPECT_EQ(type_of(kDLFloat4_e2m1fn, 4, 2), fb::dtype::e2m1);
  EXPECT_EQ(type_of(kDLFloat8_e4m3, 8), fb::dtype::unknown);
  EXPECT_EQ(type_of(kDLFloat6_e2m3fn, 6), fb::dtype::unknown);
#endif
}

TEST_F(dlpack, refuses_another_static_type) {
  fb::view<double> typed;
  EXPECT_EQ(fb::from_dlpack(tensor, typed).code, fb::errc::unsupported_type);
}

TEST_F(dlpack, counts_the_lanes_of_a_packed_byte_as_elements) {
  tensor.dtype = {kDLInt, 4, 2};
  tensor.strides = strides;
  EXPECT_EQ(import(), fb::errc::not_contiguous);
  strides[0] = 5;
  strides[1] = 1;
  fb::view<fb::int4x2> typed;
  ASSERT_TRUE(fb::from_dlpack(tensor, typed).ok());
  EXPECT_EQ(typed.shape(), fb::dims(2, 6));
  EXPECT_EQ(typed.strides(), fb::dims(10, 1));
  strides[0] = INT64_MAX;
  EXPECT_EQ(import(), fb::errc::size_overflow);
}

TEST_F(dlpack, names_what_is_wrong_and_leaves_the_result_alone) {
  const auto cause = [&](auto spoil) {
    DLTensor bad = tensor;
    spoil(bad);
    return fb::from_dlpack(bad, imported).code;
  };
  EXPECT_EQ(cause([](DLTensor& bad) { bad.ndim = -1; }), fb::errc::negative_size);
  EXPECT_EQ(cause([](DLTensor& bad) { bad.ndim = 9; }), fb::errc::rank_too_large);
  EXPECT_EQ(cause([](DLTensor& bad) { bad.shape = nullptr; }), fb::errc::null_data);
  EXPECT_EQ(cause([](DLTensor& bad) { bad.byte_offset = UINT64_MAX - 3; }), fb::errc::size_overflow);
  tensor.byte_offset = 64;
  EXPECT_EQ(cause([](DLTensor& bad) { bad.data = nullptr; }), fb::errc::null_data);
  EXPECT_EQ(cause([](DLTensor& bad) { bad.shape[0] = -2; }), fb::errc::negative_size);
  EXPECT_EQ(imported.type(), fb::dtype::unknown);
}

TEST_F(dlpack, strides_outside_the_address_space_fail_in_the_operation) {
  strides[0] = INT64_MAX;
  tensor.strides = strides;
  fb::view<const float> typed;
  std::vector<double> result(6);
  ASSERT_TRUE(fb::from_dlpack(tensor, typed).ok());
  EXPECT_EQ(fb::convert(typed, result).code, fb::errc::size_overflow);
}

#ifdef DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED
TEST_F(dlpack, honours_the_version_and_the_flags) {
  DLManagedTensorVersioned managed{{DLPACK_MAJOR_VERSION, 0}, nullptr, nullptr, DLPACK_FLAG_BITMASK_READ_ONLY, tensor};
  fb::view<float> writable;
  fb::view<const float> readable;
  EXPECT_EQ(fb::from_dlpack(managed, writable).code, fb::errc::read_only);
  EXPECT_TRUE(fb::from_dlpack(managed, readable).ok());

  managed.flags = DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED;
  managed.dl_tensor.dtype = {kDLFloat6_e3m2fn, 6, 1};
  ASSERT_TRUE(fb::from_dlpack(managed, imported).ok());
  EXPECT_EQ(imported.type(), fb::dtype::e3m2fn);
  managed.dl_tensor.dtype = {kDLFloat4_e2m1fn, 4, 1};
  EXPECT_EQ(fb::from_dlpack(managed, imported).code, fb::errc::unsupported_type);

  managed.dl_tensor = tensor;
  ++managed.version.major;
  EXPECT_EQ(fb::from_dlpack(managed, imported).code, fb::errc::unsupported_type);
}
#endif

}  // namespace
