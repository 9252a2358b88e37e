// Compares a call of cuda.cuh with its reference, on a trial's memory, which the device maps.
#pragma once

#include <unistd.h>

#include <fewbits/cuda.cuh>
#include <fewbits/reference/reference.hpp>

#include "device.hpp"
#include "support/groupings.hpp"

/// The call's own status, or else the device's. That starts as a fault, which the call must overwrite.
inline fb::status finished(const std::function<fb::status(fb::cuda::report_to)>& call) {
  static const auto* const found = new device_array<fb::cuda::device_status>(1);  // It outlives the runtime.
  require(cudaMemsetAsync(found->data(), 0xFF, sizeof *found->data(), the_stream()));
  const fb::status launched = call({found->data()});
  const fb::status seen = found->read()[0].get();
  return launched.ok() ? seen : launched;
}

inline testing::AssertionResult device_agrees(trial& t, const std::function<fb::status()>& reference,
                                              const std::function<fb::status(fb::cuda::report_to)>& call) {
  const auto page = static_cast<std::uintptr_t>(sysconf(_SC_PAGESIZE));
  std::vector<void*> mapped;
  t.for_each_region([&](unsigned char* start, std::size_t size) {
    const std::size_t before = reinterpret_cast<std::uintptr_t>(start) % page;
    mapped.push_back(start - before);
    require(cudaHostRegister(mapped.back(), (before + size + page - 1) / page * page, cudaHostRegisterDefault));
  });
  testing::AssertionResult result = t.agrees(reference, [&](fb::isa, const threads&) { return finished(call); });
  for (void* const start : mapped) require(cudaHostUnregister(start));
  return result;
}

#define FEWBITS_LIST(...) __VA_ARGS__

/// `tensors` and `options` are lists in parentheses, and each option has a comma before it.
#define ASSERT_DEVICE_AGREES(t, name, tensors, options)                                         \
  ASSERT_TRUE(device_agrees(                                                                    \
      t, [&] { return fb::reference::name(FEWBITS_LIST tensors FEWBITS_LIST options); },        \
      [&](fb::cuda::report_to report) {                                                         \
        return fb::cuda::name(FEWBITS_LIST tensors, the_stream(), report FEWBITS_LIST options); \
      }))

/// Calls `body(t, shape)` for every length up to 24, the elements of three threads, and then for `shapes` random shapes
/// with strides.
inline void for_device_shapes(int shapes, const std::function<void(trial&, const fb::dims&)>& body) {
  const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
  const auto seed = static_cast<std::int64_t>(fb::stream_of(test.name()) >> 34);
  for (std::int64_t i = 0; i < 25 + shapes && !test.result()->Failed(); ++i) {
    trial t(fb::isa::scalar, seed + i, i >= 25 && i % 4 != 0);
    t.use_gpu_layouts();
    body(t, i < 25 ? fb::dims(i) : t.shape(1, 3000));
  }
}
