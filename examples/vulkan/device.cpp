#include "device.hpp"

#include <algorithm>

namespace gpu {

template <class Info, class Handle>
Handle device::make(VkResult (*create)(VkDevice, const Info*, const VkAllocationCallbacks*, Handle*),
                    void (*destroy)(VkDevice, Handle, const VkAllocationCallbacks*), const Info& info) {
  Handle handle = VK_NULL_HANDLE;
  require(create(device_, &info, nullptr, &handle), "creating an object");
  cleanup_.actions.emplace_back([destroy, owner = device_, handle] { destroy(owner, handle, nullptr); });
  return handle;
}

device::device() {
  VkInstance instance = make_instance();
  cleanup_.actions.emplace_back([instance] { vkDestroyInstance(instance, nullptr); });
  physical_ = choose_device(instance);

  const float priority = 1;
  auto queue = blank<VkDeviceQueueCreateInfo>(VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO);
  queue.queueFamilyIndex = physical_.queue_family;
  queue.queueCount = 1;
  queue.pQueuePriorities = &priority;
  // No features are asked for, so shaders have no 64-bit types.
  auto info = blank<VkDeviceCreateInfo>(VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO);
  info.queueCreateInfoCount = 1;
  info.pQueueCreateInfos = &queue;
  info.enabledExtensionCount = static_cast<std::uint32_t>(physical_.extensions.size());
  info.ppEnabledExtensionNames = physical_.extensions.data();
  require(vkCreateDevice(physical_.handle, &info, nullptr, &device_), "opening the device");
  cleanup_.actions.emplace_back([opened = device_] { vkDestroyDevice(opened, nullptr); });
}

std::uint32_t device::mappable_memory_type(std::uint32_t allowed) const {
  constexpr VkMemoryPropertyFlags wanted = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
  VkPhysicalDeviceMemoryProperties memory;
  vkGetPhysicalDeviceMemoryProperties(physical_.handle, &memory);
  for (std::uint32_t type = 0; type < memory.memoryTypeCount; ++type) {
    if ((allowed >> type & 1U) != 0 && (memory.memoryTypes[type].propertyFlags & wanted) == wanted) return type;
  }
  throw std::runtime_error("the device has no memory that the host can map");
}

buffer device::allocate(std::size_t count) {
  auto info = blank<VkBufferCreateInfo>(VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO);
  info.size = count * sizeof(std::uint32_t);
  info.usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT;
  buffer result{make(vkCreateBuffer, vkDestroyBuffer, info), nullptr, count};

  VkMemoryRequirements needs;
  vkGetBufferMemoryRequirements(device_, result.handle, &needs);
  auto allocation = blank<VkMemoryAllocateInfo>(VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO);
  allocation.allocationSize = needs.size;
  allocation.memoryTypeIndex = mappable_memory_type(needs.memoryTypeBits);
  VkDeviceMemory memory = make(vkAllocateMemory, vkFreeMemory, allocation);
  require(vkBindBufferMemory(device_, result.handle, memory, 0), "binding memory");
  require(vkMapMemory(device_, memory, 0, VK_WHOLE_SIZE, 0, &result.mapped), "mapping memory");
  return result;
}

VkDescriptorSetLayout device::make_set_layout(std::uint32_t buffer_count) {
  std::vector<VkDescriptorSetLayoutBinding> bindings(buffer_count);
  for (std::uint32_t i = 0; i < buffer_count; ++i) {
    bindings[i] = {i, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1, VK_SHADER_STAGE_COMPUTE_BIT, nullptr};
  }
  auto info = blank<VkDescriptorSetLayoutCreateInfo>(VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO);
  info.bindingCount = buffer_count;
  info.pBindings = bindings.data();
  return make(vkCreateDescriptorSetLayout, vkDestroyDescriptorSetLayout, info);
}

VkDescriptorSet device::bind(VkDescriptorSetLayout layout, const std::vector<buffer>& buffers) {
  const VkDescriptorPoolSize size{VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, static_cast<std::uint32_t>(buffers.size())};
  auto pool = blank<VkDescriptorPoolCreateInfo>(VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO);
  pool.maxSets = 1;
  pool.poolSizeCount = 1;
  pool.pPoolSizes = &size;
  auto allocation = blank<VkDescriptorSetAllocateInfo>(VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO);
  allocation.descriptorPool = make(vkCreateDescriptorPool, vkDestroyDescriptorPool, pool);
  allocation.descriptorSetCount = 1;
  allocation.pSetLayouts = &layout;
  VkDescriptorSet set = VK_NULL_HANDLE;
  require(vkAllocateDescriptorSets(device_, &allocation, &set), "allocating descriptors");

  for (std::uint32_t i = 0; i < size.descriptorCount; ++i) {
    const VkDescriptorBufferInfo whole{buffers[i].handle, 0, VK_WHOLE_SIZE};
    auto write = blank<VkWriteDescriptorSet>(VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET);
    write.dstSet = set;
    write.dstBinding = i;
    write.descriptorCount = 1;
    write.descriptorType = size.type;
    write.pBufferInfo = &whole;
    vkUpdateDescriptorSets(device_, 1, &write, 0, nullptr);
  }
  return set;
}

VkPipeline device::make_pipeline(const std::vector<std::uint32_t>& spirv, VkPipelineLayout layout) {
  auto shader = blank<VkShaderModuleCreateInfo>(VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO);
  shader.codeSize = spirv.size() * sizeof(std::uint32_t);
  shader.pCode = spirv.data();
  auto info = blank<VkComputePipelineCreateInfo>(VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO);
  info.stage.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO;
  info.stage.stage = VK_SHADER_STAGE_COMPUTE_BIT;
  info.stage.module = make(vkCreateShaderModule, vkDestroyShaderModule, shader);
  info.stage.pName = "main";
  info.layout = layout;
  VkPipeline pipeline = VK_NULL_HANDLE;
  require(vkCreateComputePipelines(device_, VK_NULL_HANDLE, 1, &info, nullptr, &pipeline), "compiling a shader");
  cleanup_.actions.emplace_back([owner = device_, pipeline] { vkDestroyPipeline(owner, pipeline, nullptr); });
  return pipeline;
}

void device::submit(const std::function<void(VkCommandBuffer)>& record) {
  auto pool = blank<VkCommandPoolCreateInfo>(VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO);
  pool.queueFamilyIndex = physical_.queue_family;
  auto allocation = blank<VkCommandBufferAllocateInfo>(VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO);
  allocation.commandPool = make(vkCreateCommandPool, vkDestroyCommandPool, pool);
  allocation.commandBufferCount = 1;
  VkCommandBuffer commands = VK_NULL_HANDLE;
  require(vkAllocateCommandBuffers(device_, &allocation, &commands), "allocating commands");

  const auto begin = blank<VkCommandBufferBeginInfo>(VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO);
  require(vkBeginCommandBuffer(commands, &begin), "recording commands");
  record(commands);
  // The host and later shaders must see what this one wrote.
  auto barrier = blank<VkMemoryBarrier>(VK_STRUCTURE_TYPE_MEMORY_BARRIER);
  barrier.srcAccessMask = VK_ACCESS_SHADER_WRITE_BIT;
  barrier.dstAccessMask = VK_ACCESS_HOST_READ_BIT | VK_ACCESS_SHADER_READ_BIT;
  vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
                       VK_PIPELINE_STAGE_HOST_BIT | VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, 0, 1, &barrier, 0, nullptr, 0,
                       nullptr);
  require(vkEndCommandBuffer(commands), "recording commands");

  VkQueue queue = VK_NULL_HANDLE;
  vkGetDeviceQueue(device_, physical_.queue_family, 0, &queue);
  auto submission = blank<VkSubmitInfo>(VK_STRUCTURE_TYPE_SUBMIT_INFO);
  submission.commandBufferCount = 1;
  submission.pCommandBuffers = &commands;
  ++submissions_;
  require(vkQueueSubmit(queue, 1, &submission, VK_NULL_HANDLE), "submitting");
  require(vkQueueWaitIdle(queue), "waiting for a shader");
}

void device::run(const std::vector<std::uint32_t>& spirv, const std::vector<buffer>& buffers, std::uint32_t rows,
                 std::uint32_t columns) {
  VkDescriptorSetLayout set_layout = make_set_layout(static_cast<std::uint32_t>(buffers.size()));
  const std::uint32_t shape[] = {rows, columns};
  const VkPushConstantRange constant{VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof shape};
  auto info = blank<VkPipelineLayoutCreateInfo>(VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO);
  info.setLayoutCount = 1;
  info.pSetLayouts = &set_layout;
  info.pushConstantRangeCount = 1;
  info.pPushConstantRanges = &constant;
  VkPipelineLayout layout = make(vkCreatePipelineLayout, vkDestroyPipelineLayout, info);
  VkPipeline pipeline = make_pipeline(spirv, layout);
  VkDescriptorSet set = bind(set_layout, buffers);

  submit([&](VkCommandBuffer commands) {
    vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
    vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, layout, 0, 1, &set, 0, nullptr);
    vkCmdPushConstants(commands, layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof shape, shape);
    vkCmdDispatch(commands, std::min(rows, physical_.properties.limits.maxComputeWorkGroupCount[0]), 1, 1);
  });
}

}  // namespace gpu
