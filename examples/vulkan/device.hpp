// The least Vulkan that runs a compute shader over mapped buffers. Failures throw std::runtime_error.
#pragma once

#include <vulkan/vulkan.h>

#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

namespace gpu {

/// Thrown when the machine has no driver, or no device that computes.
struct unavailable : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// `count` 32-bit elements that the host and the shaders both see.
struct buffer {
  VkBuffer handle;
  void* mapped;
  std::size_t count;
};

/// The first device that computes. It owns everything made from it, until it is destroyed.
class device {
 public:
  device();

  [[nodiscard]] const std::string& name() const { return name_; }

  /// How many times work has been submitted.
  [[nodiscard]] int submissions() const { return submissions_; }

  /// A buffer of at least one element.
  buffer allocate(std::size_t count);

  /// Runs a shader with a work group for each of `rows` and waits for it. The buffers are bound in order, and `columns`
  /// is the push constant.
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

  void choose_physical_device(VkInstance instance);
  [[nodiscard]] std::uint32_t mappable_memory_type(std::uint32_t allowed) const;
  VkDescriptorSetLayout make_set_layout(std::uint32_t buffer_count);
  VkDescriptorSet bind(VkDescriptorSetLayout layout, const std::vector<buffer>& buffers);
  VkPipeline make_pipeline(const std::vector<std::uint32_t>& spirv, VkPipelineLayout layout);
  void submit(const std::function<void(VkCommandBuffer)>& record);

  cleanup_stack cleanup_;
  VkPhysicalDevice physical_ = VK_NULL_HANDLE;
  VkDevice device_ = VK_NULL_HANDLE;
  std::uint32_t queue_family_ = 0;
  std::string name_;
  int submissions_ = 0;
};

}  // namespace gpu
