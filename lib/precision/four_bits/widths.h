#pragma once

#include "calibrate/search.h"
#include "precision/integer/integer_layers.h"

namespace pt2opt::precision {

/// The options of a weight in a search. A table that is looked up has at least 8 bits, since only
/// XNNPACK's linear layers pack 4.
inline constexpr size_t kFourBits = 0;
inline constexpr size_t kEightBits = 1;
inline constexpr size_t kFloats = 2;

/// As few bits as each weight can have.
Choices narrowestWidths(const IntegerLayers& integers);

/// The same, but with 8 bits for a head that shares its weight with a table. No other weight loses
/// as much for its size.
Choices usualWidths(const IntegerLayers& integers);

/// The bytes that the stored tensors will take in a `.pte`, for any widths.
class PackedSize {
 public:
  PackedSize(const IntegerLayers& integers, int64_t group, Rewriter& rewriter);

  int64_t of(const Choices& widths) const;
  /// Of the weights of linear layers, with their scales; 0 if there are none.
  double bitsPerWeight(const Choices& widths) const;

 private:
  int64_t bytesOf(size_t weight, size_t width) const;

  const IntegerLayers& integers_;
  int64_t group_;
  /// Of all that no width changes.
  int64_t rest_ = 0;
};

}  // namespace pt2opt::precision
