#include "support/bytes.h"

#include <libdeflate.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <new>

namespace pt2opt {

static_assert(std::endian::native == std::endian::little, "payloads are never byte-swapped");

Bytes Bytes::zeros(size_t size) {
  constexpr size_t kWorthMapping = size_t{256} << 10;
  if (size >= kWorthMapping) {
    void* address = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (address == MAP_FAILED) throw std::bad_alloc();
    preferHugePages(address, size);
    return adoptMapping(address, size);
  }
  static constexpr std::align_val_t kAligned{kAlignment};
  auto* data = static_cast<char*>(operator new(size, kAligned));
  std::fill_n(data, size, 0);
  return {data, size, {data, [](void* block) { operator delete(block, kAligned); }}};
}

Bytes Bytes::copyOf(std::string_view content) {
  Bytes copy = zeros(content.size());
  std::ranges::copy(content, copy.data());
  return copy;
}

Bytes Bytes::adoptMapping(void* address, size_t size) {
  return {static_cast<char*>(address), size, {address, [size](void* at) { munmap(at, size); }}};
}

void preferHugePages(void* block, size_t size) {
  constexpr size_t kHugePage = size_t{2} << 20;
  if (std::align(kHugePage, kHugePage, block, size) != nullptr)
    madvise(block, size - (size % kHugePage), MADV_HUGEPAGE);
}

uint32_t crc32Of(std::string_view content, uint32_t crc) {
  return content.empty() ? crc : libdeflate_crc32(crc, content.data(), content.size());
}

}  // namespace pt2opt
