// torchao's affine operators, which it defines only in Python. Each takes the same arguments as its
// namesake and rounds at the same steps, so that results agree bit for bit.

#include <ATen/TensorOperators.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/full_like.h>
#include <ATen/ops/where.h>
#include <ATen/ops/zeros_like.h>
#include <torch/library.h>

namespace pt2opt::aten {
namespace {

using at::Tensor;
using c10::Scalar;
using c10::ScalarType;
using MaybeDType = std::optional<ScalarType>;
using MaybeScalar = std::optional<Scalar>;
using MaybeTensor = std::optional<Tensor>;

/// A tensor cut into blocks, each of which has one scale and one zero point.
struct Blocks {
  Blocks(const Tensor& whole, at::IntArrayRef blockSize) {
    TORCH_CHECK(std::ssize(blockSize) == whole.dim(), "the block size ", blockSize,
                " does not fit a tensor of the sizes ", whole.sizes());
    std::vector<int64_t> sizes;
    for (int64_t dim = 0; dim < whole.dim(); ++dim) {
      const int64_t block = blockSize[dim];
      int64_t size = whole.size(dim);
      if (block > 1 && block != size) {
        TORCH_CHECK(size % block == 0, "blocks of ", block, " do not divide a size of ", size);
        sizes.push_back(size / block);
        onePerBlock.push_back(size / block);
        size = block;
      }
      if (block != 1) withinBlock.push_back(std::ssize(sizes));
      sizes.push_back(size);
      onePerBlock.push_back(block != 1 ? 1 : size);
    }
    elements = whole.view(sizes);
  }

  /// A dimension that holds several blocks is split in two: which block, and where in it.
  Tensor elements;
  /// The dimensions of `elements` that run through a block.
  std::vector<int64_t> withinBlock;
  /// The sizes with which one number per block broadcasts over `elements`.
  std::vector<int64_t> onePerBlock;
};

std::pair<Scalar, Scalar> boundsOf(ScalarType dtype) {
  switch (dtype) {
    case at::kByte: return {0, UINT8_MAX};
    case at::kChar: return {INT8_MIN, INT8_MAX};
    case at::kShort: return {INT16_MIN, INT16_MAX};
    case at::kInt: return {INT32_MIN, INT32_MAX};
    case at::kFloat8_e4m3fn: return {-448.0, 448.0};
    case at::kFloat8_e4m3fnuz: return {-240.0, 240.0};
    case at::kFloat8_e5m2:
    case at::kFloat8_e5m2fnuz: return {-57344.0, 57344.0};
    default: TORCH_CHECK(false, "cannot quantize to ", dtype);
  }
}

/// The range that a call asks for, which by default is all of the dtype's.
std::pair<Scalar, Scalar> rangeOf(ScalarType dtype, const MaybeScalar& min,
                                  const MaybeScalar& max) {
  const auto [least, most] = boundsOf(dtype);
  std::pair range(min.value_or(least), max.value_or(most));
  TORCH_CHECK(
      range.first.toDouble() >= least.toDouble() && range.second.toDouble() <= most.toDouble(),
      "the range does not fit into ", dtype);
  return range;
}

void checkReal(ScalarType dtype) {
  TORCH_CHECK(dtype == at::kFloat || dtype == at::kHalf || dtype == at::kBFloat16,
              "quantization is from and to float32, float16 or bfloat16, not ", dtype);
}

double smallestNormal(ScalarType dtype) {
  return dtype == at::kDouble ? std::numeric_limits<double>::min()
         : dtype == at::kHalf ? 0x1p-14
                              : std::numeric_limits<float>::min();
}

Tensor quantize(const Tensor& input, at::IntArrayRef blockSize, const Tensor& scale,
                const MaybeTensor& zeroPoint, ScalarType dtype, const MaybeScalar& askedMin,
                const MaybeScalar& askedMax) {
  checkReal(input.scalar_type());
  TORCH_CHECK(zeroPoint && zeroPoint->numel() > 0, "it needs a zero point");
  const auto [min, max] = rangeOf(dtype, askedMin, askedMax);
  const Blocks blocks(input, blockSize);
  const Tensor steps = (blocks.elements * scale.view(blocks.onePerBlock).reciprocal()).round();
  return (steps + zeroPoint->view(blocks.onePerBlock)).clamp(min, max).view_as(input).to(dtype);
}

Tensor dequantize(const Tensor& input, at::IntArrayRef blockSize, const Tensor& scale,
                  const MaybeTensor& zeroPoint, ScalarType dtype, const MaybeScalar& min,
                  const MaybeScalar& max, MaybeDType askedResult) {
  const ScalarType result = askedResult.value_or(at::kFloat);
  checkReal(result);
  TORCH_CHECK(input.scalar_type() == dtype, "expected ", dtype, ", found ", input.scalar_type());
  rangeOf(dtype, min, max);
  const Blocks blocks(input, blockSize);
  Tensor steps = blocks.elements.to(result);
  if (zeroPoint) steps = steps - zeroPoint->view(blocks.onePerBlock).to(result);
  return (steps * scale.view(blocks.onePerBlock)).view_as(input).to(result);
}

/// The scale and zero point of each block, from its range widened to hold 0.
std::tuple<Tensor, Tensor> choose(const Tensor& input, std::string_view mapping,
                                  at::IntArrayRef blockSize, ScalarType dtype,
                                  const MaybeScalar& askedMin, const MaybeScalar& askedMax,
                                  std::optional<double> epsilon, MaybeDType scaleDType,
                                  MaybeDType zeroDType, bool keepsDimensions) {
  const auto [min, max] = rangeOf(dtype, askedMin, askedMax);
  const double span = max.toDouble() - min.toDouble();
  const double leastScale = epsilon.value_or(smallestNormal(input.scalar_type()));
  const Blocks blocks(input, blockSize);
  Tensor low = blocks.elements.amin(blocks.withinBlock, keepsDimensions);
  Tensor high = blocks.elements.amax(blocks.withinBlock, keepsDimensions);
  low = low.minimum(at::zeros_like(low));
  high = high.maximum(at::zeros_like(high));

  Tensor scale;
  Tensor zeroPoint;
  if (mapping == "ASYMMETRIC") {
    scale = ((high - low) / span).clamp_min(leastScale);
    zeroPoint = (low / scale).round().neg().add(min).clamp(min, max);
    zeroDType = zeroDType.value_or(at::kInt);
  } else {
    if (mapping == "SYMMETRIC") {
      scale = (-low).maximum(high) / (span / 2);
    } else {
      TORCH_CHECK(mapping == "SYMMETRIC_NO_CLIPPING_ERR", "there is no mapping type ", mapping);
      const Tensor forLow = low / min.toDouble();
      const Tensor forHigh = high / max.toDouble();
      scale = at::where(forLow > forHigh, forLow, forHigh);
    }
    zeroPoint =
        at::full_like(scale, static_cast<int64_t>((min.toDouble() + max.toDouble() + 1) / 2));
    scale = scale.clamp_min(leastScale);
  }
  if (keepsDimensions) {
    std::vector<int64_t> counts;
    for (int64_t dim = 0; dim < input.dim(); ++dim) {
      TORCH_CHECK(blockSize[dim] > 0, "a block is empty");
      counts.push_back(input.size(dim) / blockSize[dim]);
    }
    scale = scale.reshape(counts);
    zeroPoint = zeroPoint.reshape(counts);
  }
  return {scale.to(scaleDType.value_or(input.scalar_type())),
          zeroPoint.to(zeroDType.value_or(zeroPoint.scalar_type()))};
}

}  // namespace

// NOLINTBEGIN(cert-err58-cpp, bugprone-throwing-static-initialization)
TORCH_LIBRARY(pt2opt_torchao, m) {
  m.def(
      "quantize_affine(Tensor input, int[] block_size, Tensor scale, Tensor? zero_point, "
      "ScalarType output_dtype, Scalar? quant_min=None, Scalar? quant_max=None) -> Tensor",
      quantize);
  m.def(
      "dequantize_affine(Tensor input, int[] block_size, Tensor scale, Tensor? zero_point, "
      "ScalarType input_dtype, Scalar? quant_min=None, Scalar? quant_max=None, "
      "ScalarType? output_dtype=None) -> Tensor",
      dequantize);
  m.def(
      "choose_qparams_affine(Tensor input, str mapping_type, int[] block_size, "
      "ScalarType target_dtype, Scalar? quant_min=None, Scalar? quant_max=None, float? eps=None, "
      "ScalarType? scale_dtype=None, ScalarType? zero_point_dtype=None, bool keepdim=False) -> "
      "(Tensor, Tensor)",
      choose);
}
// NOLINTEND(cert-err58-cpp, bugprone-throwing-static-initialization)

}  // namespace pt2opt::aten
