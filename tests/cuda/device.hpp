// A stream and memory of the device, which is a GPU or else the stand-in. The benchmark shares them.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>
#include <fewbits/view.hpp>
#include <stdexcept>
#include <vector>

inline void require(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
}

/// It does not wait for the default stream, so work that went there would be missed.
inline cudaStream_t the_stream() {
  static cudaStream_t stream = nullptr;
  if (stream == nullptr) require(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

template <class T>
class device_array {
 public:
  explicit device_array(std::size_t count) : count_(count) { require(cudaMalloc(&data_, count * sizeof(T))); }
  explicit device_array(const std::vector<T>& items) : device_array(items.size()) { copy(data_, items.data(), count_); }
  ~device_array() { static_cast<void>(cudaFree(data_)); }
  device_array(const device_array&) = delete;
  device_array& operator=(const device_array&) = delete;

  [[nodiscard]] T* data() const { return static_cast<T*>(data_); }

  /// For a type that is not packed.
  [[nodiscard]] fewbits::view<T> flat() const { return {data(), count_}; }

  /// Waits for the stream, and gives the items from `first` on.
  [[nodiscard]] std::vector<T> read(std::size_t first = 0) const {
    std::vector<T> items(count_ - first);
    copy(items.data(), data() + first, items.size());
    return items;
  }

 private:
  static void copy(void* to, const void* from, std::size_t count) {
    require(cudaMemcpyAsync(to, from, count * sizeof(T), cudaMemcpyDefault, the_stream()));
    require(cudaStreamSynchronize(the_stream()));
  }

  void* data_ = nullptr;
  std::size_t count_;
};
