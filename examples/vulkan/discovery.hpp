// Starts Vulkan, and finds a device that can give fewbits' bits.
#pragma once

#include <vulkan/vulkan.h>

#include <cstdint>
#include <stdexcept>
#include <vector>

namespace gpu {

/// Thrown when the machine has no driver, or no such device.
struct unavailable : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Throws unless `result` is a success.
void require(VkResult result, const char* doing);

template <class Info>
Info blank(VkStructureType type) {
  Info info{};
  info.sType = type;
  return info;
}

/// An instance that also lists devices which implement only part of Vulkan, as MoltenVK's do. The caller destroys it.
VkInstance make_instance();

struct physical_device {
  VkPhysicalDevice handle = VK_NULL_HANDLE;
  VkPhysicalDeviceProperties properties{};
  std::uint32_t queue_family = 0;
  std::vector<const char*> extensions;  // to enable
};

/// The first device that computes, and can be told to round fp32 to nearest.
physical_device choose_device(VkInstance instance);

}  // namespace gpu
