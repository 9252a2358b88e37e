// Linked ahead of the loader, this makes the machine's device look like the least that Vulkan allows, behind a
// portability driver. It ends the example at the first call that such a device need not take.
#include <dlfcn.h>
#include <vulkan/vulkan.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#define LOADER(name) reinterpret_cast<PFN_##name>(dlsym(RTLD_NEXT, #name))

namespace {

constexpr const char* subset = "VK_KHR_portability_subset";
constexpr uint32_t most_groups = 65535;
constexpr uint32_t most_buffers = 4;
constexpr uint32_t most_bytes = 1U << 27;

void demand(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "a least device needs %s\n", what);
  std::_Exit(1);
}

bool is_named(const char* const* names, uint32_t count, const char* wanted) {
  return std::any_of(names, names + count, [&](const char* name) { return std::strcmp(name, wanted) == 0; });
}

bool asks_for_nearest(const VkShaderModuleCreateInfo& info) {
  constexpr uint32_t execution_mode = 4U << 16 | 16;  // OpExecutionMode, in four words
  constexpr uint32_t rounding_mode_rte = 4462;
  const uint32_t* const end = info.pCode + info.codeSize / 4;
  for (const uint32_t* word = info.pCode + 5; word < end; word += *word >> 16) {
    if (word[0] == execution_mode && word[2] == rounding_mode_rte && word[3] == 32) return true;
  }
  return false;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

VkResult vkCreateInstance(const VkInstanceCreateInfo* info, const VkAllocationCallbacks* allocator, VkInstance* made) {
  demand((info->flags & VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR) != 0 &&
             is_named(info->ppEnabledExtensionNames, info->enabledExtensionCount, "VK_KHR_portability_enumeration"),
         "portability enumeration");
  return LOADER(vkCreateInstance)(info, allocator, made);
}

VkResult vkEnumerateDeviceExtensionProperties(VkPhysicalDevice /*device*/, const char* /*layer*/, uint32_t* count,
                                              VkExtensionProperties* extensions) {
  *count = 1;
  if (extensions != nullptr) std::snprintf(extensions->extensionName, VK_MAX_EXTENSION_NAME_SIZE, "%s", subset);
  return VK_SUCCESS;
}

void vkGetPhysicalDeviceProperties(VkPhysicalDevice device, VkPhysicalDeviceProperties* properties) {
  LOADER(vkGetPhysicalDeviceProperties)(device, properties);
  properties->limits.maxComputeWorkGroupCount[0] = most_groups;
  properties->limits.maxPerStageDescriptorStorageBuffers = most_buffers;
  properties->limits.maxStorageBufferRange = most_bytes;
}

VkResult vkCreateDevice(VkPhysicalDevice device, const VkDeviceCreateInfo* info, const VkAllocationCallbacks* allocator,
                        VkDevice* made) {
  demand(is_named(info->ppEnabledExtensionNames, info->enabledExtensionCount, subset), subset);
  VkDeviceCreateInfo without = *info;
  without.enabledExtensionCount = 0;
  return LOADER(vkCreateDevice)(device, &without, allocator, made);
}

VkResult vkCreateBuffer(VkDevice device, const VkBufferCreateInfo* info, const VkAllocationCallbacks* allocator,
                        VkBuffer* made) {
  demand(info->size <= most_bytes, "smaller buffers");
  return LOADER(vkCreateBuffer)(device, info, allocator, made);
}

VkResult vkCreateDescriptorSetLayout(VkDevice device, const VkDescriptorSetLayoutCreateInfo* info,
                                     const VkAllocationCallbacks* allocator, VkDescriptorSetLayout* made) {
  demand(info->bindingCount <= most_buffers, "fewer buffers");
  return LOADER(vkCreateDescriptorSetLayout)(device, info, allocator, made);
}

VkResult vkCreateShaderModule(VkDevice device, const VkShaderModuleCreateInfo* info,
                              const VkAllocationCallbacks* allocator, VkShaderModule* made) {
  demand(asks_for_nearest(*info), "RoundingModeRTE");
  return LOADER(vkCreateShaderModule)(device, info, allocator, made);
}

void vkCmdDispatch(VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z) {
  demand(std::max({x, y, z}) <= most_groups, "fewer work groups");
  LOADER(vkCmdDispatch)(commands, x, y, z);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
