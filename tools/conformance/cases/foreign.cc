// Sections, exports and imports.
#include <array>

#include "conformance/fixture.h"

namespace se::conformance {
namespace {

constexpr uint64_t kNativeStreams =
    SE_CAN_NATIVE_QUEUES | SE_CAN_NATIVE_HANDLES;

SE_ImportOptions Counted(const Counter& counter) {
  auto options = Sized<SE_ImportOptions>();
  options.destructor = Counter::Count;
  options.destructor_data = counter.data();
  return options;
}

// Gives the native stream. A driver may export memory but not queues.
void* ExportStream(SE_Stream* stream, Owned<SE_Lease>& lease) {
  Need(kNativeStreams, "native streams");
  void* native = nullptr;
  SE_Status* status = Api().Stream_Export(stream, &native, lease.out());
  if (Api().Status_Code(status) == SE_UNIMPLEMENTED) {
    Skip("the device does not export its queues");
  }
  ExpectCode(status, SE_OK, "Stream_Export");
  EXPECT(native != nullptr);
  return native;
}

CASE(section, follows_earlier_work,
     "A section begins after the work that is held back.") {
  const auto stream = NewStream();
  const Buffer seen = PinnedWith(Bytes(64));
  const Gate gate(stream);
  Copy(stream, seen, BufferWith(Noise(64, 1)));
  Owned<SE_Section> section;
  void* native = nullptr;
  GIVES(SE_DEADLINE_EXCEEDED, Stream_BeginSection(stream, nullptr, kMillisecond,
                                                  section.out(), &native));
  gate.Open();
  OK(Stream_BeginSection(stream, nullptr, Patience(), section.out(), &native));
  if (native == nullptr) {
    ExpectBytes(Peek(seen), Noise(64, 1), "with no native stream");
  }
  Owned<SE_Section> second;
  void* same = nullptr;
  OK(Stream_BeginSection(stream, nullptr, Patience(), second.out(), &same));
  EXPECT(same == native);
  SE_Section* ended = section.Disown();
  OK(Section_End(ended, SE_OK, nullptr));
  GIVES(SE_INVALID_ARGUMENT, Section_End(ended, SE_OK, nullptr));
  second.Release();
  Synchronize(stream);
}

CASE(section, holds_its_buffers, "A section keeps its buffers from reuse.") {
  const auto stream = NewStream();
  Buffer buffer = PinnedWith(Repeated(4096, 1));
  const auto* bytes = static_cast<uint8_t*>(Describe(buffer).host_address);
  const SE_BufferUse use = {buffer, SE_ACCESS_READ, 0};
  auto options = Sized<SE_OpOptions>();
  options.uses = &use;
  options.use_count = 1;
  Owned<SE_Section> section;
  void* native = nullptr;
  OK(Stream_BeginSection(stream, &options, Patience(), section.out(), &native));
  buffer.Free();
  const Buffer next = PinnedWith(Repeated(4096, 2));
  ExpectBytes({bytes, bytes + 4096}, Repeated(4096, 1), "in the section");
}

CASE(section, failure, "A section that ends badly fails its stream.") {
  const auto stream = NewStream();
  SE_Section* section = nullptr;
  void* native = nullptr;
  OK(Stream_BeginSection(stream, nullptr, Patience(), &section, &native));
  OK(Section_End(section, SE_DATA_LOSS, "bad row"));
  const Failure failure =
      GIVES(SE_DATA_LOSS, Stream_Synchronize(stream, Patience()));
  ExpectMention(failure.message, "bad row");
  GIVES(SE_DATA_LOSS,
        Stream_BeginSection(stream, nullptr, Patience(), &section, &native));
}

CASE(foreign, host_memory,
     "Imported host memory is borrowed until its last use.") {
  struct alignas(4096) Pages {
    std::array<uint8_t, 8192> bytes;
  };
  const auto pages = std::make_unique<Pages>();
  auto native = Sized<SE_NativeMemory>();
  native.handle = pages.get();
  native.offset = 100;
  native.size = 5000;
  native.kind = SE_MEMORY_PINNED;
  const Counter returned;
  const SE_ImportOptions options = Counted(returned);
  Buffer imported;
  OK(Memory_Import(Executor(), &native, &options, &imported));
  const auto stream = NewStream();
  const Gate gate(stream);
  Copy(stream, imported, BufferWith(Noise(5000, 1)));
  imported.Free();
  gate.AwaitArrival();
  EXPECT_EQ(returned.value(), 0);
  gate.Open();
  returned.Await(1, "the import's destructor");
  ExpectBytes({pages->bytes.begin(), pages->bytes.end()},
              Overlay(Bytes(8192), 100, Noise(5000, 1)), "the owner's memory");
}

CASE(foreign, lease, "A lease keeps memory after its handle is gone.") {
  const auto stream = NewStream();
  Buffer buffer = PinnedWith(Bytes(4096));
  const Gate gate(stream);
  Fill(stream, buffer, 7);
  auto native = Sized<SE_NativeMemory>();
  Owned<SE_Lease> lease;
  OK(Memory_Export(buffer.Part(96, 4000), &native, lease.out()));
  buffer.Free();
  gate.Open();
  OK(Executor_SynchronizeAll(Executor(), Patience()));
  const Buffer next = PinnedWith(Bytes(4096));
  EXPECT_EQ(native.kind, SE_MEMORY_PINNED);
  const auto* bytes = static_cast<uint8_t*>(native.handle) + native.offset;
  ExpectBytes({bytes, bytes + native.size}, Repeated(4000, 7), "the export");
}

CASE(foreign, device_memory,
     "Exported memory, imported again, is the same memory and is not freed.") {
  Need(SE_CAN_NATIVE_HANDLES, "native handles");
  const Bytes data = Noise(4096, 1);
  const Buffer buffer = BufferWith(data);
  auto native = Sized<SE_NativeMemory>();
  Owned<SE_Lease> lease;
  OK(Memory_Export(buffer.Part(1024, 2048), &native, lease.out()));
  const Counter returned;
  const SE_ImportOptions options = Counted(returned);
  Buffer alias;
  OK(Memory_Import(Executor(), &native, &options, &alias));
  ExpectBytes(Read(alias), PartOf(data, 1024, 2048), "the import");
  Fill(NewStream(), alias, 9);
  alias.Free();
  returned.Await(1, "the import's destructor");
  ExpectBytes(Read(buffer), Overlay(data, 1024, Repeated(2048, 9)),
              "the original");
}

CASE(foreign, streams,
     "An imported stream shares the native one's order, and leaves it alive.") {
  const auto stream = NewStream();
  Owned<SE_Lease> lease;
  void* native = ExportStream(stream, lease);
  const Counter returned;
  const SE_ImportOptions options = Counted(returned);
  Owned<SE_Stream> alias;
  OK(Stream_Import(Executor(), native, &options, alias.out()));
  const Buffer buffer = BufferWith(Bytes(64));
  const Buffer source = PinnedWith(Noise(64, 1));
  const Buffer seen = PinnedWith(Bytes(64));
  KeepBusy(alias);
  Copy(alias, buffer, source);
  Owned<SE_Section> section;
  void* same = nullptr;
  OK(Stream_BeginSection(alias, nullptr, Patience(), section.out(), &same));
  EXPECT(same == native);
  section.Release();
  // To the first stream, that was foreign work, which its waits now cover.
  Synchronize(stream);
  ExpectBytes(Read(buffer), Noise(64, 1), "after a wait for the export");
  alias.Release();
  returned.Await(1, "the import's destructor");
  Copy(stream, seen, buffer);
  Synchronize(stream);
  ExpectBytes(Peek(seen), Noise(64, 1), "after the import has gone");
}

CASE(foreign, events,
     "Work waits for all the imported events that it awaits.") {
  const std::array producers = {NewStream(), NewStream()};
  Owned<SE_Lease> stream_lease;
  ExportStream(producers[0], stream_lease);
  auto consumer = NewStream();
  const Bytes data = Noise(128, 1);
  const Buffer source = PinnedWith(data);
  const Buffer buffer = BufferWith(Bytes(128));
  const Buffer seen = PinnedWith(Bytes(128));
  const Counter returned;
  const SE_ImportOptions options = Counted(returned);
  std::array<Owned<SE_Lease>, 2> leases;
  uint64_t imports = 0;
  for (uint64_t index = 0; index < 2; ++index) {
    KeepBusy(producers[index]);
    Copy(producers[index], buffer.Part(64 * index, 64),
         source.Part(64 * index, 64));
    void* native = nullptr;
    OK(Event_Export(Record(producers[index]), Patience(), &native,
                    leases[index].out()));
    if (native == nullptr) continue;  // the export has waited instead
    Owned<SE_Event> imported;
    OK(Event_Import(Executor(), native, &options, imported.out()));
    OK(Stream_WaitEvent(consumer, imported, nullptr));
    ++imports;
  }
  Copy(consumer, seen, buffer);
  Synchronize(consumer);
  ExpectBytes(Peek(seen), data, "what the waiting stream read");
  returned.Await(imports, "the imports' destructors");
}

CASE(foreign, unimplemented,
     "What the device cannot share gives UNIMPLEMENTED.") {
  if ((Device().capabilities & kNativeStreams) == kNativeStreams) {
    Skip("the device has native streams");
  }
  void* native = nullptr;
  Owned<SE_Lease> lease;
  GIVES(SE_UNIMPLEMENTED, Stream_Export(NewStream(), &native, lease.out()));
  const Counter returned;
  const SE_ImportOptions options = Counted(returned);
  Owned<SE_Event> event;
  GIVES(SE_UNIMPLEMENTED,
        Event_Import(Executor(), &native, &options, event.out()));
  EXPECT_EQ(returned.value(), 1);
  if ((Device().capabilities & SE_CAN_NATIVE_HANDLES) == 0) {
    auto memory = Sized<SE_NativeMemory>();
    GIVES(SE_UNIMPLEMENTED, Memory_Export(NewBuffer(64), &memory, lease.out()));
  }
}

}  // namespace
}  // namespace se::conformance
