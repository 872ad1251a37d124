#include "precision/four_bits/widths.h"

#include <climits>
#include <set>

namespace pt2opt::precision {

Choices narrowestWidths(const IntegerLayers& integers) {
  Choices widths;
  for (size_t weight = 0; weight < integers.weights.size(); ++weight)
    widths.push_back(integers.firstUseOf(weight).isLookup() ? kEightBits : kFourBits);
  return widths;
}

Choices usualWidths(const IntegerLayers& integers) {
  std::set<WeightIdentity> tables;
  for (const IntegerLayer& layer : integers.layers) {
    if (layer.use.isLookup()) tables.insert(identityOf(layer.use.matrix));
  }
  Choices widths;
  for (size_t weight = 0; weight < integers.weights.size(); ++weight)
    widths.push_back(tables.contains(identityOf(integers.firstUseOf(weight).matrix)) ? kEightBits
                                                                                     : kFourBits);
  return widths;
}

PackedSize::PackedSize(const IntegerLayers& integers, int64_t group, Rewriter& rewriter)
    : integers_(integers), group_(group) {
  const Program& program = rewriter.program();
  std::set<WeightIdentity> counted;
  for (const IntegerLayer& layer : integers.layers)
    counted.insert(identityOf(program.storedFor(*layer.use.stored).tensor));
  for (const auto& input : program.graph().inputs()) {
    // A `.pte` only makes room for a cache.
    if (!input->isStored() || !input->isUsed() || rewriter.analysis().facts(*input).isWritten)
      continue;
    const Tensor& tensor = program.storedFor(*input).tensor;
    if (counted.insert(identityOf(tensor)).second) rest_ += tensor.bytes();
  }
  // Each input may get a factor for each feature, and all share one small rotation.
  constexpr int64_t kRotationBytes = 4096;
  rest_ += kRotationBytes;
  for (const std::vector<size_t>& set : integers.setsOfOneTransform())
    rest_ += itemSize(DType::Float32) * integers.firstUseOf(set.front()).columns();
}

int64_t PackedSize::of(const Choices& widths) const {
  int64_t bytes = rest_;
  for (size_t weight = 0; weight < widths.size(); ++weight)
    bytes += bytesOf(weight, widths[weight]);
  return bytes;
}

double PackedSize::bitsPerWeight(const Choices& widths) const {
  int64_t bytes = 0;
  int64_t count = 0;
  for (size_t weight = 0; weight < widths.size(); ++weight) {
    if (integers_.firstUseOf(weight).isLookup()) continue;
    bytes += bytesOf(weight, widths[weight]);
    count += integers_.firstUseOf(weight).matrix.geometry.numel();
  }
  return count > 0 ? CHAR_BIT * static_cast<double>(bytes) / static_cast<double>(count) : 0;
}

int64_t PackedSize::bytesOf(size_t weight, size_t width) const {
  const WeightUse& use = integers_.firstUseOf(weight);
  const int64_t count = use.matrix.geometry.numel();
  if (width == kFourBits) return (count / 2) + (count / group_ * itemSize(DType::BFloat16));
  return width == kEightBits ? count + (use.rows() * itemSize(DType::Float32)) : use.matrix.bytes();
}

}  // namespace pt2opt::precision
