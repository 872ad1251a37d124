#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <string_view>

namespace pt2opt {

/// Reads "4096", "64MiB", "1.5 GB" or "2k". A bare K, M, G or T is binary. Throws a usage error.
int64_t parseSize(std::string_view text);

/// "512 B", "1.5 MiB".
std::string formatSize(int64_t bytes);

/// The least multiple of `step` that is not below `size`.
constexpr uint64_t roundUp(uint64_t size, uint64_t step) { return (size + step - 1) / step * step; }

/// Sizes come from files and may be anything, so arithmetic on them saturates at kHuge rather than
/// wrap around.
inline constexpr int64_t kHuge = std::numeric_limits<int64_t>::max() / 4;

inline int64_t saturatingAdd(int64_t a, int64_t b) {
  int64_t sum = 0;
  return __builtin_add_overflow(a, b, &sum) || sum > kHuge ? kHuge : sum;
}

inline int64_t saturatingMultiply(int64_t a, int64_t b) {
  int64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) || product > kHuge ? kHuge : product;
}

}  // namespace pt2opt
