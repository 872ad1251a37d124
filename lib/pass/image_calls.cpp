#include "pass/image_calls.h"

#include <algorithm>
#include <numeric>

#include "ir/symbolic/algebra.h"

namespace pt2opt {
namespace {

Dims firstDimensions(size_t count) {
  Dims order(count);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Value& permuted(const Builder& b, Value& value, const Dims& order) {
  TensorType type = *value.tensorType();
  for (size_t dim = 0; dim < order.size(); ++dim) {
    type.sizes[dim] = value.tensorType()->sizes[order[dim]];
    type.strides[dim] = value.tensorType()->strides[order[dim]];
  }
  return b.withType(type).permute(value, order);
}

/// `reshape` would not do. It may give rows that overlap, which `_int_mm` misreads.
Value& copied(const Builder& b, Value& windows) {
  const TensorType& type = *windows.tensorType();
  return b.withType(rowMajorType(type.dtype, type.sizes)).rowMajorCopy(windows);
}

Value& padded(const Builder& b, Value& image, const std::vector<Layer::Slide>& slides) {
  std::vector<SymInt> sizes = image.tensorType()->sizes;
  // PyTorch lists the padding from the last dimension on.
  Dims padding = {0, 0};
  for (size_t dim = slides.size(); dim > 0; --dim) {
    const Layer::Slide& slide = slides[dim - 1];
    padding.insert(padding.end(), {slide.before, slide.after});
    sizes[dim] = sumOf({sizes[dim], {slide.before + slide.after}});
  }
  if (std::ranges::max(padding) == 0) return image;
  return b.withType(rowMajorType(image.tensorType()->dtype, sizes))
      .call("aten.constant_pad_nd", {image, padding});
}

/// Puts the places of the kernel in the dimension `dim`, and its taps in a new last one.
Value& unfolded(const Builder& b, Value& image, size_t dim, const Layer::Slide& slide,
                const SymInt& places) {
  TensorType type = *image.tensorType();
  const SymInt step = type.strides[dim];
  type.sizes[dim] = places;
  type.strides[dim] = productOf({step, {slide.stride}});
  type.sizes.push_back({slide.span()});
  type.strides.push_back(step);
  Value& spans = b.withType(type).call(
      "aten.unfold", {image, static_cast<int64_t>(dim), slide.span(), slide.stride});
  if (slide.span() == slide.taps) return spans;
  type.sizes.back() = {slide.taps};
  type.strides.back() = productOf({step, {slide.dilation}});
  return b.withType(type).call("aten.slice.Tensor", {spans, -1, 0, slide.span(), slide.dilation});
}

}  // namespace

TensorType rowMajorType(DType dtype, std::vector<SymInt> sizes) {
  std::vector<SymInt> strides = rowMajorStrides(sizes);
  return {.dtype = dtype, .sizes = std::move(sizes), .strides = std::move(strides)};
}

Value& withChannelsLast(const Builder& b, Value& image) {
  Dims order = firstDimensions(image.rank());
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return permuted(b, image, order);
}

Value& withChannelsSecond(const Builder& b, Value& image) {
  Dims order = firstDimensions(image.rank());
  std::rotate(order.begin() + 1, order.end() - 1, order.end());
  return permuted(b, image, order);
}

Value& windowsOf(const Builder& b, Value& image, const std::vector<Layer::Slide>& slides,
                 std::span<const SymInt> places) {
  if (std::ranges::all_of(slides, &Layer::Slide::isPointwise)) return image;
  Value* windows = &padded(b, image, slides);
  // A copy takes its time for each run of neighbouring bytes. Those of a few channels are short, so
  // for them the windows of each row are copied out first, and those of a column then lie in one
  // run.
  constexpr int64_t kShortRun = 32;
  if (slides.size() == 2 && slides[0].taps > slides[0].stride &&
      slides[1].taps * image.sizes().back().value < kShortRun) {
    Value& ofRows = permuted(b, unfolded(b, *windows, 2, slides[1], places[1]), {0, 2, 1, 4, 3});
    return copied(b, permuted(b, unfolded(b, copied(b, ofRows), 2, slides[0], places[0]),
                              {0, 2, 1, 5, 3, 4}));
  }
  for (size_t i = 0; i < slides.size(); ++i)
    windows = &unfolded(b, *windows, i + 1, slides[i], places[i]);
  Dims order = firstDimensions(windows->rank());
  const auto channels = order.begin() + std::ssize(slides) + 1;
  std::rotate(channels, channels + 1, order.end());
  return copied(b, permuted(b, *windows, order));
}

}  // namespace pt2opt
