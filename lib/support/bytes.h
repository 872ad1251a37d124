#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <string_view>
#include <utility>

namespace pt2opt {

/// LibTorch's kernels round by alignment, so tensor data always starts on this boundary.
inline constexpr size_t kAlignment = 64;

/// A run of memory that stays valid while any copy of this handle lives.
class Bytes {
 public:
  Bytes() = default;
  Bytes(char* data, size_t size, std::shared_ptr<void> owner)
      : data_(data), size_(size), owner_(std::move(owner)) {}

  /// Aligned and zeroed. A large block costs no memory until it is written.
  static Bytes zeros(size_t size);
  static Bytes copyOf(std::string_view content);
  /// Takes over a block that mmap returned, and unmaps it along with the last handle.
  static Bytes adoptMapping(void* address, size_t size);

  char* data() const { return data_; }
  size_t size() const { return size_; }
  std::string_view view() const { return {data_, size_}; }
  Bytes slice(size_t offset, size_t size) const { return {data_ + offset, size, owner_}; }

 private:
  char* data_ = nullptr;
  size_t size_ = 0;
  std::shared_ptr<void> owner_;
};

/// Asks the kernel to back a large, untouched block with huge pages. Filling it then takes one page
/// fault per 2 MiB, not one per 4 KiB.
void preferHugePages(void* block, size_t size);

/// Continues the zip CRC-32 `crc` over `content`.
uint32_t crc32Of(std::string_view content, uint32_t crc = 0);

/// Reads a little-endian number at any alignment.
template <class Number>
Number loadNumber(const char* address) {
  Number number;
  std::memcpy(&number, address, sizeof number);
  return number;
}

/// The little-endian bytes of `number`.
template <class Number>
std::string_view bytesOf(const Number& number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

template <class Number>
std::string_view bytesOfAll(std::span<const Number> numbers) {
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size_bytes()};
}

}  // namespace pt2opt
