// The least Vulkan that runs a compute shader over mapped buffers. Failures throw std::runtime_error.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "discovery.hpp"

namespace gpu {

/// `count` 32-bit elements that the host and the shaders both see.
struct buffer {
  VkBuffer handle;
  void* mapped;
  std::size_t count;
};

/// The device that `choose_device` finds. It owns everything made from it, until it is destroyed.
class device {
 public:
  device();

  [[nodiscard]] std::string name() const { return physical_.properties.deviceName; }

  /// The most elements that a shader can see in one buffer: 2^25 or more.
  [[nodiscard]] std::size_t largest_buffer() const {
    return physical_.properties.limits.maxStorageBufferRange / sizeof(std::uint32_t);
  }

  /// How many times work has been submitted.
  [[nodiscard]] int submissions() const { return submissions_; }

  /// A buffer of one element up to `largest_buffer()`.
  buffer allocate(std::size_t count);

  /// Runs a shader with at most a work group for each of `rows`, and waits for it. Up to four buffers are bound in
  /// order, and `rows` and `columns` are the push constants.
  void run(const std::vector<std::uint32_t>& spirv, const std::vector<buffer>& buffers, std::uint32_t rows,
           std::uint32_t columns);

 private:
  // Runs its actions last to first, also when the device's constructor throws.
  struct cleanup_stack {
    std::vector<std::function<void()>> actions;

    cleanup_stack() = default;
    cleanup_stack(const cleanup_stack&) = delete;
    cleanup_stack& operator=(const cleanup_stack&) = delete;
    ~cleanup_stack() {
      for (auto action = actions.rbegin(); action != actions.rend(); ++action) (*action)();
    }
  };

  template <class Info, class Handle>
  Handle make(VkResult (*create)(VkDevice, const Info*, const VkAllocationCallbacks*, Handle*),
              void (*destroy)(VkDevice, Handle, const VkAllocationCallbacks*), const Info& info);

  [[nodiscard]] std::uint32_t mappable_memory_type(std::uint32_t allowed) const;
  VkDescriptorSetLayout make_set_layout(std::uint32_t buffer_count);
  VkDescriptorSet bind(VkDescriptorSetLayout layout, const std::vector<buffer>& buffers);
  VkPipeline make_pipeline(const std::vector<std::uint32_t>& spirv, VkPipelineLayout layout);
  void submit(const std::function<void(VkCommandBuffer)>& record);

  cleanup_stack cleanup_;
  physical_device physical_;
  VkDevice device_ = VK_NULL_HANDLE;
  int submissions_ = 0;
};

}  // namespace gpu
