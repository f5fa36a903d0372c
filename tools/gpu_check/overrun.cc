// Writes the last byte of a buffer, and then the byte after it. With
// SE_ALLOCATOR=direct, compute-sanitizer must report the second write.
#include "session.h"

int main() {
  const se::gpu_check::Session session("cuda-overrun");
  const SE_DeviceMemoryBase buffer = session.Allocate(SE_MEMORY_DEVICE, 1000);
  session.Poke(buffer, buffer.size - 1);
  session.Synchronize();
  std::puts("the write inside the buffer succeeded");
  session.Poke(buffer, buffer.size);
  session.Synchronize();
  std::puts("the write past the buffer went unnoticed");
}
