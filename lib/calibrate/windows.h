#pragma once

#include "eval/backend.h"
#include "ir/ops/layer.h"

namespace pt2opt {

/// A 1-D or 2-D convolution that is not transposed, seen as a linear layer: each window of its
/// input is a row, with a column for each channel and each tap of the kernel.
class Windows {
 public:
  /// Nothing for any other layer.
  static std::optional<Windows> of(const Layer& layer);

  /// Evenly spread rows of a batch of images, as a matrix. Neighbouring windows are much alike, so
  /// a hundred or two of each image will do.
  Datum someOf(const Tensor& input, Backend& backend) const;
  /// The mean of all rows, as a vector. A tap counts as 0 where it falls on the padding.
  Datum meanOf(const Tensor& input, Backend& backend) const;

 private:
  Datum unfolded(const Datum& images, const Dims& stride, Backend& backend) const;

  Dims kernel_;
  Dims stride_;
  Dims padding_;
  Dims dilation_;
};

}  // namespace pt2opt
