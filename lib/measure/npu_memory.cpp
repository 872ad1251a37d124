#include "measure/npu_memory.h"

#include <algorithm>

#include "ir/ops/layer.h"
#include "support/sizes.h"
#include "support/text.h"

namespace pt2opt {
namespace {

/// The size of an element, where floats are held as the integers that they are converted to or
/// from.
int64_t bytesPerInteger(const Value& value) {
  const Node* user = value.soleUser();
  if (user != nullptr && has(*user, Trait::Quantizes))
    return user->passed("dtype").is(DType::Int16) ? 2 : 1;
  const DType dtype = value.tensorType()->dtype;
  return isInexact(dtype) ? 1 : itemSize(dtype);
}

}  // namespace

int64_t bytesOnNpu(const Value& value, const Example& example) {
  const int64_t bytes = example.bytesOf(value);
  if (bytes == 0) return bytes;
  int64_t elements = bytes / itemSize(value.tensorType()->dtype);
  // An Ethos-U lays an image out in blocks of 16 channels.
  constexpr int64_t kBlock = 16;
  const std::optional<Geometry> image = example.geometryOf(value);
  if (value.producer() != nullptr && isConvolution(*value.producer()) && image &&
      image->sizes.size() > 2 && image->sizes[1] > 0) {
    const int64_t channels = image->sizes[1];
    elements = saturatingMultiply(elements / channels, (((channels - 1) / kBlock) + 1) * kBlock);
  }
  return saturatingMultiply(elements, bytesPerInteger(value));
}

/// Vela sums along a dimension in int32. It adds int16 so too, with one operand widened after the
/// other.
int64_t scratchOnNpu(const Node& call, int64_t resultBytes, const Example& example) {
  if (isOneOf(atenName(call), {"sum", "mean"}) && call.self() != nullptr)
    return example.bytesOf(*call.self());
  const Node* before = call.self() != nullptr ? call.self()->producer() : nullptr;
  if (!isOneOf(atenName(call), {"add", "sub"}) || before == nullptr ||
      !has(*before, Trait::Dequantizes) || before->self() == nullptr ||
      !before->passed("dtype").is(DType::Int16))
    return 0;
  const int64_t widened = saturatingMultiply(3, example.bytesOf(*before->self()));
  return std::max<int64_t>(widened - resultBytes, 0);
}

}  // namespace pt2opt
