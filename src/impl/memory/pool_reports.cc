// The part of Pool that says where its memory is.
#include <algorithm>
#include <map>
#include <mutex>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "impl/base/status.h"
#include "impl/base/text.h"
#include "impl/memory/buffer.h"
#include "impl/memory/pool.h"
#include "impl/sync/wait.h"

namespace se::impl {
namespace {

constexpr size_t kLabelsInError = 5;

// `"weights" 8192 bytes in 2 buffers, ...`, the most bytes first.
std::string DescribeLargest(const std::vector<BufferSummary>& buffers) {
  struct Total {
    uint64_t bytes = 0;
    uint64_t count = 0;
  };
  std::map<absl::string_view, Total> by_label;
  for (const BufferSummary& buffer : buffers) {
    Total& total = by_label[buffer.label];
    total.bytes += buffer.size;
    ++total.count;
  }
  std::vector<std::pair<absl::string_view, Total>> totals(by_label.begin(),
                                                          by_label.end());
  std::stable_sort(totals.begin(), totals.end(),
                   [](const auto& a, const auto& b) {
                     return a.second.bytes > b.second.bytes;
                   });
  totals.resize(std::min(totals.size(), kLabelsInError));
  std::string text;
  for (const auto& [label, total] : totals) {
    absl::StrAppend(&text, text.empty() ? "" : ", ",
                    label.empty() ? "unlabelled" : Quote(label), " ",
                    total.bytes, " bytes");
    if (total.count > 1)
      absl::StrAppend(&text, " in ", total.count, " buffers");
  }
  return text;
}

const char* StateName(Block::State state) {
  switch (state) {
    case Block::State::kFree:
      return "free";
    case Block::State::kUsed:
      return "live";
    case Block::State::kHole:
    case Block::State::kInTransit:
      return "unmapped";
    default:
      return "pending";
  }
}

// What reports need of a block. These are copied under the pool's lock, and all
// else is done after it.
struct BlockView {
  const Block* block;  // only to compare
  uint64_t offset;
  uint64_t size;
  Block::State state;
  Buffer* buffer;  // null unless it is used
};

struct RegionView {
  Extent extent;
  std::vector<BlockView> blocks;
};

std::vector<RegionView> ViewOf(const BlockHeap& heap) {
  std::vector<RegionView> regions;
  for (const Region& region : heap.regions()) {
    auto& blocks = regions.emplace_back(RegionView{region.extent, {}}).blocks;
    for (const Block* at = region.first; at != nullptr; at = at->after) {
      blocks.push_back(
          {at, at->offset, at->size, at->state,
           at->state == Block::State::kUsed ? at->buffer : nullptr});
    }
  }
  return regions;
}

std::optional<BufferSummary> BufferIn(const BlockView& view, const Pool& pool) {
  if (view.buffer == nullptr) return std::nullopt;
  return view.buffer->Summarize(pool, view.block);
}

void AppendRegion(const RegionView& region, const Pool& pool,
                  std::string& json) {
  const Extent& extent = region.extent;
  absl::StrAppend(
      &json, "{\"address\":",
      extent.address == 0
          ? "null"
          : absl::StrCat("\"0x", absl::Hex(extent.address), "\""),
      ",\"size\":", extent.size, ",\"numa_node\":",
      extent.numa_node == 0 ? "null" : absl::StrCat(extent.numa_node - 1),
      ",\"blocks\":[");
  const char* separator = "";
  for (const BlockView& block : region.blocks) {
    absl::StrAppend(&json, std::exchange(separator, ","),
                    "{\"offset\":", block.offset, ",\"size\":", block.size,
                    ",\"state\":\"", StateName(block.state), "\"");
    if (const auto buffer = BufferIn(block, pool)) {
      absl::StrAppend(&json, ",\"requested_size\":", buffer->size,
                      ",\"label\":", JsonString(buffer->label));
    }
    json += "}";
  }
  json += "]}";
}

}  // namespace

SE_AllocatorStats Pool::Stats() {
  Collect();
  const std::lock_guard lock(lock_);
  CloseCaches();
  return ledger_.Stats();
}

void Pool::ResetPeak() {
  const std::lock_guard lock(lock_);
  CloseCaches();
  ledger_.ResetPeak();
}

uint64_t Pool::Check() {
  if (checker_ == nullptr) return 0;
  const uint64_t findings = Collect();
  return findings + checker_->CheckAll();
}

std::string Pool::Snapshot() {
  Collect();
  std::unique_lock lock(lock_);
  CloseCaches();
  const SE_AllocatorStats stats = ledger_.Stats();
  const std::vector<RegionView> regions = ViewOf(ledger_.heap());
  lock.unlock();

  std::string json = absl::StrCat(
      "{\"name\":", JsonString(name_),
      ",\"device\":", JsonString(device().name()), ",\"kind\":\"",
      no_extent_.pinned ? "pinned" : "device", "\",\"strategy\":\"",
      strategy_ == SE_STRATEGY_POOL ? "pool" : "direct", "\",\"limit\":",
      stats.limit == SE_NO_LIMIT ? "null" : absl::StrCat(stats.limit),
      ",\"bytes_in_use\":", stats.bytes_in_use,
      ",\"bytes_pending\":", stats.bytes_pending,
      ",\"bytes_reserved\":", stats.bytes_reserved, ",\"regions\":[");
  const char* separator = "";
  for (const RegionView& region : regions) {
    json += std::exchange(separator, ",");
    AppendRegion(region, *this, json);
  }
  return json + "]}";
}

std::vector<BufferSummary> Pool::ListLive() {
  std::unique_lock lock(lock_);
  const std::vector<RegionView> regions = ViewOf(ledger_.heap());
  const std::vector<Buffer*> empty(empty_buffers_.begin(),
                                   empty_buffers_.end());
  lock.unlock();
  std::vector<BufferSummary> live;
  const auto add = [&live](std::optional<BufferSummary> buffer) {
    if (buffer) live.push_back(*std::move(buffer));
  };
  for (const RegionView& region : regions) {
    for (const BlockView& block : region.blocks) add(BufferIn(block, *this));
  }
  for (Buffer* buffer : empty) add(buffer->Summarize(*this, nullptr));
  return live;
}

absl::Status Pool::OutOfMemory(const AllocateRequest& request,
                               const absl::Status& cause, bool waited) {
  SE_AllocatorStats stats;
  std::vector<Point> unfinished;
  {
    const std::lock_guard lock(lock_);
    CloseCaches();
    stats = ledger_.Stats();
    unfinished = ledger_.pending().FirstPoints(1);
  }
  std::string message = absl::StrCat(
      "allocator ", Quote(name_), " of ", device().name(),
      " is out of memory for ", DescribeBuffer(request.label, request.size),
      ": ", cause.message(), ". In bytes: requested ", request.size, ", live ",
      stats.bytes_in_use, ", cached ",
      stats.bytes_reserved - stats.bytes_in_use - stats.bytes_pending,
      ", pending ", stats.bytes_pending, ", largest free block ",
      stats.largest_free_block, ", cap ",
      stats.limit == SE_NO_LIMIT ? "none" : absl::StrCat(stats.limit), ".");
  const std::string largest = DescribeLargest(ListLive());
  if (!largest.empty()) {
    absl::StrAppend(&message, " Largest live buffers: ", largest, ".");
  }
  if (waited) {
    absl::StrAppend(&message, " Waited ",
                    FormatNanoseconds(pressure_timeout_ns_),
                    " for pending frees.");
  }
  if (const std::string work =
          unfinished.empty() ? "" : DescribeUnfinished(unfinished[0]);
      !work.empty()) {
    absl::StrAppend(&message, " Pending memory waits for ", work, ".");
  }
  absl::StrAppend(&message, " Free buffers, ask for less",
                  stats.limit == SE_NO_LIMIT ? "" : ", or raise the cap");
  return WithDetails(absl::ResourceExhaustedError(message), DetailsOf(cause));
}

void Pool::ReportLeaks() {
  for (const BufferSummary& buffer : ListLive()) {
    if (buffer.freed) continue;
    const std::string message = absl::StrCat(
        DescribeBuffer(buffer.label, buffer.size),
        " was still live when allocator ", Quote(name_), " was closed");
    context_.reporter->Report({.struct_size = sizeof(SE_Report),
                               .key = "leak",
                               .message = message.c_str(),
                               .label = buffer.label.c_str(),
                               .buffer_size = buffer.size,
                               .offset = 0,
                               .size = buffer.size});
  }
}

}  // namespace se::impl
