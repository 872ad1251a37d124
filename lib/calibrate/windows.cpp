#include "calibrate/windows.h"

namespace pt2opt {
namespace {

/// A sequence counts as an image of one row.
Datum asImages(const Tensor& input, Backend& backend) {
  return input.geometry.sizes.size() == 4 ? Datum{input}
                                          : backend.apply("aten.unsqueeze", {input, 2});
}

}  // namespace

std::optional<Windows> Windows::of(const Layer& layer) {
  std::vector<Layer::Slide> slides = layer.slides();
  if (slides.empty() || slides.size() > 2) return std::nullopt;
  if (slides.size() == 1) slides.emplace(slides.begin());
  Windows windows;
  for (const Layer::Slide& slide : slides) {
    windows.kernel_.push_back(slide.taps);
    windows.stride_.push_back(slide.stride);
    windows.padding_.push_back(slide.after);
    windows.dilation_.push_back(slide.dilation);
  }
  return windows;
}

Datum Windows::unfolded(const Datum& images, const Dims& stride, Backend& backend) const {
  return backend.apply("aten.im2col", {images, kernel_, dilation_, padding_, stride});
}

Datum Windows::someOf(const Tensor& input, Backend& backend) const {
  constexpr int64_t kMostWindows = 200;
  const Datum images = asImages(input, backend);
  const Dims& sizes = images.asTensor().geometry.sizes;
  Dims stride = stride_;
  const auto along = [&](size_t dim) { return (sizes[2 + dim] + stride[dim] - 1) / stride[dim]; };
  while (along(0) * along(1) > kMostWindows) {
    const size_t dim = along(0) > along(1) ? 0 : 1;
    stride[dim] += stride_[dim];
  }
  const Datum rows = backend.apply("aten.transpose.int", {unfolded(images, stride, backend), 1, 2});
  return backend.apply("aten.flatten.using_ints", {rows, 0, 1});
}

Datum Windows::meanOf(const Tensor& input, Backend& backend) const {
  const Datum images = asImages(input, backend);
  const Dims& sizes = images.asTensor().geometry.sizes;
  const Datum ones = backend.apply("aten.ones", {Dims{1, 1, sizes[2], sizes[3]}});
  const Datum taps = backend.apply("aten.mean.dim", {unfolded(ones, stride_, backend), Dims{0, 2}});
  const Datum channels = backend.apply("aten.mean.dim", {images, Dims{0, 2, 3}});
  return backend.apply("aten.flatten.using_ints", {backend.apply("aten.outer", {channels, taps})});
}

}  // namespace pt2opt
