// Command buffers as CUDA graphs.
#include <cstring>
#include <memory>
#include <vector>

#include "driver.h"

struct SE_DriverGraph {
  // Updates name its nodes, so it has to last as long as the executable one.
  CUgraph source = nullptr;
  CUgraphExec executable = nullptr;
  std::vector<CUgraphNode> nodes;
};

namespace se::cuda {
namespace {

CUDA_MEMCPY3D CopyOf(const SE_DriverNode& node) {
  CUDA_MEMCPY3D copy{};
  if (node.kind == SE_NODE_WRITE) {
    copy.srcMemoryType = CU_MEMORYTYPE_HOST;
    copy.srcHost = node.host;
  } else {
    copy.srcMemoryType = CU_MEMORYTYPE_DEVICE;
    copy.srcDevice = Address(node.source, node.source_offset);
  }
  if (node.kind == SE_NODE_READ) {
    copy.dstMemoryType = CU_MEMORYTYPE_HOST;
    copy.dstHost = node.host;
  } else {
    copy.dstMemoryType = CU_MEMORYTYPE_DEVICE;
    copy.dstDevice = Address(node.destination, node.destination_offset);
  }
  copy.WidthInBytes = node.size;
  copy.Height = copy.Depth = 1;
  return copy;
}

CUDA_MEMSET_NODE_PARAMS FillOf(const SE_DriverNode& node) {
  CUDA_MEMSET_NODE_PARAMS fill{};
  fill.dst = Address(node.destination, node.destination_offset);
  std::memcpy(&fill.value, node.pattern, node.pattern_size);
  fill.elementSize = node.pattern_size;
  fill.width = node.size / node.pattern_size;
  fill.height = 1;
  return fill;
}

CUDA_KERNEL_NODE_PARAMS LaunchOf(KernelCall& call, const SE_LaunchDims& dims) {
  CUDA_KERNEL_NODE_PARAMS launch{};
  launch.func = call.function;
  launch.gridDimX = dims.groups[0];
  launch.gridDimY = dims.groups[1];
  launch.gridDimZ = dims.groups[2];
  launch.blockDimX = dims.group_size[0];
  launch.blockDimY = dims.group_size[1];
  launch.blockDimZ = dims.group_size[2];
  launch.sharedMemBytes = call.shared_bytes;
  launch.kernelParams = call.params.data();
  return launch;
}

SE_Code CreateGraph(SE_DriverDevice* /*device*/, SE_DriverGraph** out,
                    SE_Error* error) {
  auto graph = std::make_unique<SE_DriverGraph>();
  SE_CUDA_CALL(GraphCreate, &graph->source, 0);
  *out = graph.release();
  return SE_OK;
}

void DestroyGraph(SE_DriverDevice* device, SE_DriverGraph* handle) {
  const std::unique_ptr<SE_DriverGraph> graph(handle);
  if (graph->executable != nullptr) {
    GiveBack(device->context, cu.GraphExecDestroy, graph->executable);
  }
  GiveBack(device->context, cu.GraphDestroy, graph->source);
}

SE_Code AddNode(SE_DriverDevice* device, SE_DriverGraph* graph,
                const SE_DriverNode* node, SE_Error* error) {
  std::vector<CUgraphNode> after;
  for (uint32_t i = 0; i < node->after_count; ++i) {
    after.push_back(graph->nodes[node->after[i]]);
  }
  CUgraphNode* added = &graph->nodes.emplace_back();
  if (node->kind == SE_NODE_EMPTY) {
    SE_CUDA_CALL(GraphAddEmptyNode, added, graph->source, after.data(),
                 after.size());
  } else if (node->kind == SE_NODE_FILL) {
    const CUDA_MEMSET_NODE_PARAMS fill = FillOf(*node);
    SE_CUDA_CALL(GraphAddMemsetNode, added, graph->source, after.data(),
                 after.size(), &fill, device->context);
  } else if (node->kind == SE_NODE_LAUNCH) {
    KernelCall call(*node->kernel, node->args, node->arg_count);
    const CUDA_KERNEL_NODE_PARAMS launch = LaunchOf(call, *node->dims);
    SE_CUDA_CALL(GraphAddKernelNode, added, graph->source, after.data(),
                 after.size(), &launch);
  } else if (node->kind <= SE_NODE_WRITE) {
    const CUDA_MEMCPY3D copy = CopyOf(*node);
    SE_CUDA_CALL(GraphAddMemcpyNode, added, graph->source, after.data(),
                 after.size(), &copy, device->context);
  } else {
    return Fail(SE_UNIMPLEMENTED, "a node of an unknown kind", error);
  }
  return SE_OK;
}

SE_Code FinalizeGraph(SE_DriverDevice* /*device*/, SE_DriverGraph* graph,
                      SE_Error* error) {
  CUgraphExec executable = nullptr;
  SE_CUDA_CALL(GraphInstantiateWithFlags, &executable, graph->source, 0);
  graph->executable = executable;
  return SE_OK;
}

SE_Code UpdateNode(SE_DriverDevice* device, SE_DriverGraph* graph,
                   uint32_t index, const SE_DriverNode* node, SE_Error* error) {
  if (node->kind == SE_NODE_FILL) {
    const CUDA_MEMSET_NODE_PARAMS fill = FillOf(*node);
    SE_CUDA_CALL(GraphExecMemsetNodeSetParams, graph->executable,
                 graph->nodes[index], &fill, device->context);
  } else if (node->kind == SE_NODE_LAUNCH) {
    KernelCall call(*node->kernel, node->args, node->arg_count);
    const CUDA_KERNEL_NODE_PARAMS launch = LaunchOf(call, *node->dims);
    SE_CUDA_CALL(GraphExecKernelNodeSetParams, graph->executable,
                 graph->nodes[index], &launch);
  } else {
    const CUDA_MEMCPY3D copy = CopyOf(*node);
    SE_CUDA_CALL(GraphExecMemcpyNodeSetParams, graph->executable,
                 graph->nodes[index], &copy, device->context);
  }
  return SE_OK;
}

SE_Code LaunchGraph(SE_DriverDevice* /*device*/, SE_DriverQueue* queue,
                    SE_DriverGraph* graph, SE_Error* error) {
  SE_CUDA_CALL(GraphLaunch, graph->executable, queue->stream);
  return SE_OK;
}

}  // namespace

constinit const SE_DriverGraphFn kGraphGroup = {
    .struct_size = sizeof(SE_DriverGraphFn),
    .create_graph = InContext<CreateGraph>,
    .destroy_graph = DestroyGraph,
    .add_node = InContext<AddNode>,
    .finalize = InContext<FinalizeGraph>,
    .update_node = InContext<UpdateNode>,
    .launch = InContext<LaunchGraph>,
};

}  // namespace se::cuda
