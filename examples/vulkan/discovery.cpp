#include "discovery.hpp"

#include <algorithm>
#include <string>
#include <string_view>

namespace gpu {
namespace {

// Vulkan's headers name the second only among their provisional extensions.
constexpr const char* portability_enumeration = VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME;
constexpr const char* portability_subset = "VK_KHR_portability_subset";

// Calls `list(&count, items)` twice, as Vulkan's lists are read. One that fails stays empty.
template <class Item, class List>
std::vector<Item> listed(List list) {
  std::uint32_t count = 0;
  list(&count, nullptr);
  std::vector<Item> items(count);
  if (count != 0) list(&count, items.data());
  items.resize(count);
  return items;
}

bool has(const std::vector<VkExtensionProperties>& extensions, std::string_view name) {
  return std::any_of(extensions.begin(), extensions.end(),
                     [&](const auto& each) { return each.extensionName == name; });
}

bool rounds_to_nearest(VkPhysicalDevice device) {
  auto controls =
      blank<VkPhysicalDeviceFloatControlsProperties>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FLOAT_CONTROLS_PROPERTIES);
  auto properties = blank<VkPhysicalDeviceProperties2>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2);
  properties.pNext = &controls;
  vkGetPhysicalDeviceProperties2(device, &properties);
  return controls.shaderRoundingModeRTEFloat32 == VK_TRUE;
}

}  // namespace

void require(VkResult result, const char* doing) {
  if (result != VK_SUCCESS) throw std::runtime_error("Vulkan error " + std::to_string(result) + " while " + doing);
}

VkInstance make_instance() {
  auto application = blank<VkApplicationInfo>(VK_STRUCTURE_TYPE_APPLICATION_INFO);
  application.apiVersion = VK_API_VERSION_1_2;  // the first with rounding modes
  auto info = blank<VkInstanceCreateInfo>(VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO);
  info.pApplicationInfo = &application;
  const auto extensions = listed<VkExtensionProperties>(
      [](auto count, auto items) { vkEnumerateInstanceExtensionProperties(nullptr, count, items); });
  if (has(extensions, portability_enumeration)) {
    info.flags = VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR;
    info.enabledExtensionCount = 1;
    info.ppEnabledExtensionNames = &portability_enumeration;
  }
  VkInstance instance = VK_NULL_HANDLE;
  const VkResult created = vkCreateInstance(&info, nullptr, &instance);
  if (created == VK_ERROR_INCOMPATIBLE_DRIVER) throw unavailable("no driver for Vulkan 1.2 is installed");
  require(created, "starting");
  return instance;
}

physical_device choose_device(VkInstance instance) {
  const auto devices =
      listed<VkPhysicalDevice>([&](auto count, auto items) { vkEnumeratePhysicalDevices(instance, count, items); });
  for (VkPhysicalDevice handle : devices) {
    physical_device found;
    found.handle = handle;
    vkGetPhysicalDeviceProperties(handle, &found.properties);
    if (found.properties.apiVersion < VK_API_VERSION_1_2 || !rounds_to_nearest(handle)) continue;
    const auto extensions = listed<VkExtensionProperties>(
        [&](auto count, auto items) { vkEnumerateDeviceExtensionProperties(handle, nullptr, count, items); });
    if (has(extensions, portability_subset)) found.extensions.push_back(portability_subset);
    const auto families = listed<VkQueueFamilyProperties>(
        [&](auto count, auto items) { vkGetPhysicalDeviceQueueFamilyProperties(handle, count, items); });
    for (; found.queue_family < families.size(); ++found.queue_family) {
      if ((families[found.queue_family].queueFlags & VK_QUEUE_COMPUTE_BIT) != 0) return found;
    }
  }
  throw unavailable("no Vulkan 1.2 device runs compute shaders that round fp32 to nearest");
}

}  // namespace gpu
