/* The native driver of ABI 1.0, as its vendor upgraded it for 1.1: with virtual
 * memory and graphs. */
#define _DEFAULT_SOURCE
#define _POSIX_C_SOURCE 200809L

#include <sys/mman.h>
#include <unistd.h>

/* First, so that its guard keeps the header of 1.0 out. */
#include "se_c_api.h"

#define SE_InitDriver InitNativeDriver
#include "../1.0/native_driver.c"
#include "../1.0/native_queues.c"
#undef SE_InitDriver

/* --- Virtual memory ------------------------------------------------------ */

static uint64_t PageSize(uint32_t ordinal) {
  (void)ordinal;
  return (uint64_t)sysconf(_SC_PAGESIZE);
}

static SE_Code Reserve(SE_DriverDevice* device, uint64_t size,
                       SE_DriverMemory** range, SE_Error* error) {
  (void)device;
  void* start = mmap(NULL, size, PROT_NONE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) {
    return Refuse(error, SE_RESOURCE_EXHAUSTED, "no addresses are left");
  }
  *range = start;
  return SE_OK;
}

static void Unreserve(SE_DriverDevice* device, SE_DriverMemory* range,
                      uint64_t size) {
  (void)device;
  if (munmap(range, size) != 0) abort();
}

static SE_Code Map(SE_DriverDevice* device, SE_DriverMemory* range,
                   uint64_t offset, uint64_t size, SE_Error* error) {
  if ((offset | size) % PageSize(device->ordinal) != 0) abort();
  if (AddUsedBytes(device, size) > MEMORY_SIZE ||
      mprotect(At(range, offset), size, PROT_READ | PROT_WRITE) != 0) {
    AddUsedBytes(device, -size);
    return Refuse(error, SE_RESOURCE_EXHAUSTED, "the device is full");
  }
  return SE_OK;
}

/* Work that touches the pages afterwards crashes. */
static void Unmap(SE_DriverDevice* device, SE_DriverMemory* range,
                  uint64_t offset, uint64_t size) {
  if ((offset | size) % PageSize(device->ordinal) != 0 ||
      madvise(At(range, offset), size, MADV_DONTNEED) != 0 ||
      mprotect(At(range, offset), size, PROT_NONE) != 0) {
    abort();
  }
  AddUsedBytes(device, -size);
}

/* --- Graphs -------------------------------------------------------------- */

/* An SE_DriverNode, with copies of what it points to. */
typedef struct Node {
  SE_DriverNode fields;
  char pattern[4];
  SE_LaunchDims dims;
  SE_DriverArg args[];
} Node;

struct SE_DriverGraph {
  Node** nodes;
  uint32_t count;
  int is_final;
};

static uint64_t graph_launches; /* atomic */

static Node* CopyNode(const SE_DriverNode* given) {
  const uint32_t arg_count =
      given->kind == SE_NODE_LAUNCH ? given->arg_count : 0;
  if (given->struct_size < sizeof(*given)) abort();
  Node* node = Zeroed(sizeof(Node) + arg_count * sizeof(SE_DriverArg));
  node->fields = *given;
  node->fields.arg_count = arg_count;
  if (given->kind == SE_NODE_FILL) {
    memcpy(node->pattern, given->pattern, given->pattern_size);
  }
  if (given->kind == SE_NODE_LAUNCH) node->dims = *given->dims;
  for (uint32_t i = 0; i < arg_count; ++i) {
    SE_DriverArg* arg = &node->args[i];
    *arg = given->args[i];
    arg->data = arg->kind == SE_ARG_SCALAR
                    ? memcpy(Zeroed(arg->size), arg->data, arg->size)
                    : NULL;
  }
  return node;
}

static void FreeNode(Node* node) {
  for (uint32_t i = 0; i < node->fields.arg_count; ++i) {
    free((void*)node->args[i].data);
  }
  free(node);
}

static SE_Code CreateGraph(SE_DriverDevice* device, SE_DriverGraph** graph,
                           SE_Error* error) {
  (void)device;
  (void)error;
  *graph = Zeroed(sizeof(**graph));
  return SE_OK;
}

static void DestroyGraph(SE_DriverDevice* device, SE_DriverGraph* graph) {
  (void)device;
  for (uint32_t i = 0; i < graph->count; ++i) FreeNode(graph->nodes[i]);
  free(graph->nodes);
  free(graph);
}

static SE_Code AddNode(SE_DriverDevice* device, SE_DriverGraph* graph,
                       const SE_DriverNode* node, SE_Error* error) {
  (void)device;
  if (graph->is_final) abort();
  for (uint32_t i = 0; i < node->after_count; ++i) {
    if (node->after[i] >= graph->count) abort();
  }
  if (node->kind > SE_NODE_LAUNCH) {
    return Refuse(error, SE_UNIMPLEMENTED, "a node of an unknown kind");
  }
  Node** nodes = realloc(graph->nodes, (graph->count + 1) * sizeof(Node*));
  if (nodes == NULL) return Refuse(error, SE_RESOURCE_EXHAUSTED, "no room");
  graph->nodes = nodes;
  nodes[graph->count++] = CopyNode(node);
  return SE_OK;
}

static SE_Code FinalizeGraph(SE_DriverDevice* device, SE_DriverGraph* graph,
                             SE_Error* error) {
  (void)device;
  (void)error;
  graph->is_final = 1;
  return SE_OK;
}

static SE_Code UpdateNode(SE_DriverDevice* device, SE_DriverGraph* graph,
                          uint32_t index, const SE_DriverNode* node,
                          SE_Error* error) {
  (void)device;
  (void)error;
  if (!graph->is_final || index >= graph->count) abort();
  const SE_DriverNode* old = &graph->nodes[index]->fields;
  if (node->kind != old->kind || node->size != old->size) abort();
  FreeNode(graph->nodes[index]);
  graph->nodes[index] = CopyNode(node);
  return SE_OK;
}

/* The work copies what it needs, so later updates do not reach it. */
static SE_Code EnqueueNode(SE_DriverDevice* device, SE_DriverQueue* queue,
                           const Node* node, SE_Error* error) {
  const SE_DriverNode* its = &node->fields;
  switch (its->kind) {
    case SE_NODE_COPY:
      return Copy(device, queue, its->destination, its->destination_offset,
                  its->source, its->source_offset, its->size, error);
    case SE_NODE_READ:
      return QueueRead(device, queue, its->host, its->source,
                       its->source_offset, its->size, error);
    case SE_NODE_WRITE:
      return QueueWrite(device, queue, its->destination,
                        its->destination_offset, its->host, its->size, error);
    case SE_NODE_FILL:
      return Fill(device, queue, its->destination, its->destination_offset,
                  its->size, node->pattern, its->pattern_size, error);
    case SE_NODE_LAUNCH:
      return Launch(device, queue, its->kernel, &node->dims, node->args,
                    its->arg_count, error);
    default:
      return SE_OK;
  }
}

/* Nodes follow only earlier ones, so the order in which they came will do. */
static SE_Code LaunchGraph(SE_DriverDevice* device, SE_DriverQueue* queue,
                           SE_DriverGraph* graph, SE_Error* error) {
  SE_Code code = SE_OK;
  if (!graph->is_final || queue == NULL) abort();
  __atomic_add_fetch(&graph_launches, 1, __ATOMIC_RELAXED);
  for (uint32_t i = 0; i < graph->count && code == SE_OK; ++i) {
    code = EnqueueNode(device, queue, graph->nodes[i], error);
  }
  return code;
}

/* --- The tables ---------------------------------------------------------- */

static uint64_t CountGraphLaunches(void) {
  return __atomic_load_n(&graph_launches, __ATOMIC_RELAXED);
}

/* These name no fields, so that the compiler tells of one that is missing. */
static const void* GetAnyGroup(uint32_t ordinal, const char* name) {
  static const SE_DriverVirtualFn kVirtual = {
      sizeof(kVirtual), PageSize, Reserve, Unreserve, Map, Unmap};
  static const SE_DriverGraphFn kGraphs = {
      sizeof(kGraphs), CreateGraph, DestroyGraph, AddNode,
      FinalizeGraph,   UpdateNode,  LaunchGraph};
  static uint64_t (*const kExtension)(void) = CountGraphLaunches;
  if (strcmp(name, SE_GROUP_VIRTUAL) == 0) return &kVirtual;
  if (strcmp(name, SE_GROUP_GRAPHS) == 0) return &kGraphs;
  if (strcmp(name, "frozen.graph_launches") == 0) return &kExtension;
  return GetGroup(ordinal, name);
}

SE_Code SE_InitDriver(const SE_DriverParams* params, const SE_DriverFn** driver,
                      SE_Error* error) {
  static const SE_DriverFn kDriver = {sizeof(kDriver),
                                      SE_ABI_MAJOR,
                                      SE_ABI_MINOR,
                                      "frozen_graphs",
                                      "1.1",
                                      SE_CONCURRENCY_FREE,
                                      0,
                                      CountDevices,
                                      DescribeDevice,
                                      OpenDevice,
                                      CloseDevice,
                                      Allocate,
                                      Deallocate,
                                      Read,
                                      Write,
                                      GetAnyGroup,
                                      MemoryUsage};
  const SE_Code code = InitNativeDriver(params, driver, error);
  if (code == SE_OK) *driver = &kDriver;
  return code;
}
