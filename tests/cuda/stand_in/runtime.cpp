#include <chrono>
#include <cstring>
#include <deque>
#include <map>
#include <numeric>
#include <random>

#include "../../support/guarded.hpp"
#include "cuda_runtime.h"

namespace {

std::deque<std::vector<std::function<void()>>> queues;
std::deque<double> events;
std::map<void*, guarded_memory> allocations;
bool is_capturing = false;

cudaError_t enqueue(cudaStream_t stream, const std::function<void()>& work) {
  if (stream == nullptr) return cudaErrorInvalidValue;
  stream->push_back(work);
  return cudaSuccess;
}

}  // namespace

cudaError_t enqueue_grid(const cudaLaunchConfig_t& config, const std::function<void()>& thread) {
  const unsigned blocks = config.gridDim.x, width = config.blockDim.x;
  if (blocks == 0) return cudaErrorInvalidValue;
  return enqueue(config.stream, [=] {
    const unsigned first_block = blocks > 65536 ? blocks - 4 : 0;
    static std::vector<unsigned> order;
    if (order.size() != std::size_t{blocks - first_block} * width) {
      order.resize(std::size_t{blocks - first_block} * width);
      std::iota(order.begin(), order.end(), 0);
      std::shuffle(order.begin(), order.end(), std::minstd_rand(blocks));
    }
    blockDim = width;
    for (const unsigned number : order) {
      blockIdx = first_block + number / width;
      threadIdx = number % width;
      thread();
    }
  });
}

cudaError_t cudaMemsetAsync(void* to, int value, std::size_t bytes, cudaStream_t stream) {
  return enqueue(stream, [=] { std::memset(to, value, bytes); });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t /*stream*/, cudaStreamCaptureStatus* status) {
  *status = is_capturing ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
  return cudaSuccess;
}

const char* cudaGetErrorString(cudaError_t /*error*/) { return "the stand-in refused a call"; }

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*device*/) {
  properties->name = "no GPU: the stand-in";
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** data, std::size_t bytes) {
  if (is_capturing) return cudaErrorStreamCaptureUnsupported;
  std::map<void*, guarded_memory> made;
  auto node = made.extract(made.emplace(nullptr, bytes).first);
  *data = node.key() = node.mapped().begin();
  allocations.insert(std::move(node));
  return cudaSuccess;
}

cudaError_t cudaFree(void* data) { return allocations.erase(data) == 1 ? cudaSuccess : cudaErrorInvalidValue; }
cudaError_t cudaHostRegister(void* /*data*/, std::size_t /*bytes*/, unsigned /*flags*/) { return cudaSuccess; }
cudaError_t cudaHostUnregister(void* /*data*/) { return cudaSuccess; }

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  return enqueue(stream, [=] { std::memcpy(to, from, bytes); });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  *stream = &queues.emplace_back();
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  if (is_capturing) return cudaErrorStreamCaptureUnsupported;
  for (const std::function<void()>& work : *stream) work();
  stream->clear();
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  const cudaError_t outcome = cudaStreamSynchronize(stream);
  is_capturing = true;
  return outcome;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  is_capturing = false;
  *graph = &queues.emplace_back();
  stream->swap(**graph);
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* program, cudaGraph_t graph, unsigned long long /*flags*/) {
  *program = graph;
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t program, cudaStream_t stream) {
  stream->insert(stream->end(), program->begin(), program->end());
  return cudaSuccess;
}

cudaError_t cudaEventCreate(cudaEvent_t* event) {
  *event = &events.emplace_back();
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return enqueue(stream, [=] {
    *event = std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now().time_since_epoch()).count();
  });
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  *milliseconds = static_cast<float>(*end - *start);
  return cudaSuccess;
}
