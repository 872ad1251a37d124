// Operators that PyTorch and ExecuTorch define only in Python. Each takes the same arguments as
// its namesake and rounds at the same steps, so that results agree bit for bit.

#include <ATen/TensorOperators.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/empty_permuted.h>
#include <ATen/ops/where.h>
#include <ATen/ops/zeros_like.h>
#include <torch/library.h>

#include <numeric>

namespace pt2opt::aten {
namespace {

using at::Tensor;
using c10::Scalar;
using c10::ScalarType;
using MaybeDType = std::optional<ScalarType>;
using MaybeTensor = std::optional<Tensor>;

Tensor widened(const Tensor& real) {
  TORCH_CHECK(real.scalar_type() == at::kFloat || real.scalar_type() == at::kHalf ||
                  real.scalar_type() == at::kBFloat16,
              "cannot quantize ", real.scalar_type());
  return real.to(at::kFloat);
}

void checkDType(const Tensor& quantized, ScalarType dtype) {
  TORCH_CHECK(quantized.scalar_type() == dtype, "expected ", dtype, ", found ",
              quantized.scalar_type());
}

/// The overloads that take tensors pass on their items, so a zero point or bound may be a fraction.
Tensor quantizeTensor(const Tensor& input, double scale, const Scalar& zeroPoint, const Scalar& min,
                      const Scalar& max, ScalarType dtype) {
  TORCH_CHECK(scale != 0, "the scale is zero");
  return (widened(input) * (1.0 / scale)).round_().add_(zeroPoint).clamp_(min, max).to(dtype);
}

Tensor dequantizeTensor(const Tensor& input, double scale, const Scalar& zeroPoint,
                        ScalarType dtype, MaybeDType result) {
  checkDType(input, dtype);
  return (input.to(result.value_or(at::kFloat)) - zeroPoint) * scale;
}

/// One number per channel, for a tensor of `rank` dimensions whose channels come first.
Tensor column(const Tensor& numbers, int64_t rank) {
  std::vector<int64_t> sizes(rank, 1);
  sizes.at(0) = numbers.size(0);
  return numbers.view(sizes);
}

Tensor quantizeChannels(const Tensor& input, const Tensor& scales, const Tensor& zeroPoints,
                        int64_t axis, int64_t min, int64_t max, ScalarType dtype) {
  const Tensor scaled =
      widened(input).transpose(0, axis) * column(scales, input.dim()).reciprocal();
  return (scaled.round() + column(zeroPoints, input.dim()))
      .clamp(min, max)
      .transpose(0, axis)
      .to(dtype);
}

Tensor dequantizeChannels(const Tensor& input, const Tensor& scales, const MaybeTensor& zeroPoints,
                          int64_t axis, int64_t /*min*/, int64_t /*max*/, ScalarType dtype,
                          MaybeDType result) {
  checkDType(input, dtype);
  Tensor centered = input.transpose(0, axis);
  // Float32 holds these differences exactly, and takes half the memory of the int64 that they are.
  const bool fitsFloat32 = dtype == at::kChar && scales.scalar_type() == at::kFloat && zeroPoints &&
                           zeroPoints->scalar_type() == at::kLong;
  if (fitsFloat32) {
    centered = centered.to(at::kFloat).sub_(column(zeroPoints->to(at::kFloat), input.dim()));
    centered.mul_(column(scales, input.dim()));
  } else {
    if (zeroPoints) centered = centered - column(*zeroPoints, input.dim());
    centered = centered * column(scales, input.dim());
  }
  return centered.to(result.value_or(at::kFloat)).transpose(0, axis);
}

/// Unlike quantizeTensor() and quantizeChannels(), this adds the zero point before it rounds.
Tensor quantizeRows(const Tensor& input, const Tensor& scales, const Tensor& zeroPoints,
                    int64_t min, int64_t max, ScalarType dtype) {
  return ((input * scales.reciprocal()) + zeroPoints).round().clamp(min, max).to(dtype);
}

Tensor dequantizeRows(const Tensor& input, const Tensor& scales, const Tensor& zeroPoints,
                      int64_t /*min*/, int64_t /*max*/, ScalarType /*dtype*/, ScalarType result) {
  return ((input - zeroPoints) * scales).to(result);
}

Tensor oneGroupPerRow(const Tensor& input, const Tensor& scales, int64_t groupSize) {
  return input.reshape(
      {-1, scales.size(-1) == 1 ? std::min(groupSize, input.size(-1)) : groupSize});
}

Tensor quantizeGroups(const Tensor& input, const Tensor& scales, const Tensor& zeroPoints,
                      int64_t min, int64_t max, ScalarType dtype, int64_t groupSize) {
  return quantizeRows(oneGroupPerRow(input, scales, groupSize), scales.reshape({-1, 1}),
                      zeroPoints.reshape({-1, 1}), min, max, dtype)
      .reshape_as(input);
}

Tensor dequantizeGroups(const Tensor& input, const Tensor& scales, const MaybeTensor& zeroPoints,
                        int64_t /*min*/, int64_t /*max*/, ScalarType /*dtype*/, int64_t groupSize,
                        ScalarType result) {
  Tensor groups = oneGroupPerRow(input, scales, groupSize);
  if (zeroPoints) groups = groups - zeroPoints->reshape({-1, 1});
  return (groups * scales.reshape({-1, 1})).reshape_as(input).to(result);
}

/// The scale and zero point of dynamic int8 quantization, from a range that is widened to hold 0.
std::tuple<Tensor, Tensor> chooseForTensor(const Tensor& input, int64_t min, int64_t max,
                                           double epsilon, ScalarType /*dtype*/) {
  const Tensor low = input.min().clamp_max(0).reshape({1});
  const Tensor high = input.max().clamp_min(0).reshape({1});
  const Tensor scale =
      ((high - low) / static_cast<double>(max - min)).to(at::kFloat).clamp_min(epsilon);
  const Tensor zeroPoint = (min - (low / scale).round().to(at::kInt)).clamp(min, max);
  return {scale.to(at::kDouble), zeroPoint.to(at::kLong)};
}

std::tuple<Tensor, Tensor> chooseSymmetric(const Tensor& input, int64_t min, int64_t max,
                                           double epsilon, ScalarType dtype) {
  const Tensor reach = input.abs().max();
  const Tensor scale =
      (reach / (static_cast<double>(max - min) / 2)).to(at::kFloat).clamp_min(epsilon).reshape({1});
  return {scale.to(at::kDouble), scale.new_full({1}, dtype == at::kByte ? 128 : 0, at::kLong)};
}

std::tuple<Tensor, Tensor> chooseSymmetricForRows(const Tensor& input, ScalarType dtype) {
  TORCH_CHECK(dtype == at::kChar, "it chooses only for int8");
  Tensor reach = input.abs().amax(-1, true);
  if (reach.scalar_type() == at::kHalf) reach = reach.to(at::kFloat);
  const Tensor scale = reach.clamp_min(1e-5) / INT8_MAX;
  return {scale, at::zeros_like(scale)};
}

std::tuple<Tensor, Tensor> chooseForRows(const Tensor& input, ScalarType /*dtype*/) {
  const Tensor low = input.amin(-1, true).clamp_max(0);
  const Tensor high = input.amax(-1, true).clamp_min(0);
  const Tensor scale =
      ((high - low) / double{UINT8_MAX}).clamp_min(std::numeric_limits<float>::epsilon());
  const Tensor fromLow = (low / scale + INT8_MIN) + (high / scale + INT8_MAX) > 0;
  const Tensor zeroPoint = at::where(fromLow, INT8_MIN - (low / scale), INT8_MAX - (high / scale));
  return {scale.to(at::kDouble), zeroPoint.clamp(INT8_MIN, INT8_MAX).round().to(at::kLong)};
}

/// A dim order lists the dimensions from the outermost in memory. Without one, the layout stays.
Tensor copyInOrder(const Tensor& self, ScalarType dtype, at::OptionalIntArrayRef order) {
  if (!order) return self.to(dtype, false, true);
  return at::empty_permuted(self.sizes(), *order, self.options().dtype(dtype)).copy_(self);
}

}  // namespace

// NOLINTBEGIN(cert-err58-cpp, bugprone-throwing-static-initialization)
TORCH_LIBRARY(pt2opt_quantized_decomposed, m) {
  const auto define = [&](const std::string& schema, auto kernel) {
    m.def(schema.c_str(), kernel);
  };
  const std::string range = "int quant_min, int quant_max, ScalarType dtype";
  const std::string tensorRange = "Tensor quant_min, Tensor quant_max, ScalarType dtype";
  const std::string numbers = "(Tensor input, float scale, int zero_point, ";
  const std::string tensors = "(Tensor input, Tensor scale, Tensor zero_point, ";
  const std::string several = "(Tensor input, Tensor scales, Tensor zero_points, ";
  const std::string severalOrNone = "(Tensor input, Tensor scales, Tensor? zero_points, ";
  const std::string toInteger = ") -> Tensor";
  const std::string toReal = ", *, ScalarType? out_dtype=None) -> Tensor";

  define("quantize_per_tensor" + numbers + range + toInteger,
         [](const Tensor& x, double scale, int64_t zero, int64_t min, int64_t max,
            ScalarType dtype) { return quantizeTensor(x, scale, zero, min, max, dtype); });
  define("quantize_per_tensor.tensor" + tensors + range + toInteger,
         [](const Tensor& x, const Tensor& scale, const Tensor& zero, int64_t min, int64_t max,
            ScalarType dtype) {
           return quantizeTensor(x, scale.item().toDouble(), zero.item(), min, max, dtype);
         });
  define("quantize_per_tensor.tensor2" + tensors + tensorRange + toInteger,
         [](const Tensor& x, const Tensor& scale, const Tensor& zero, const Tensor& min,
            const Tensor& max, ScalarType dtype) {
           return quantizeTensor(x, scale.item().toDouble(), zero.item(), min.item(), max.item(),
                                 dtype);
         });
  define("dequantize_per_tensor" + numbers + range + toReal,
         [](const Tensor& q, double scale, int64_t zero, int64_t, int64_t, ScalarType dtype,
            MaybeDType result) { return dequantizeTensor(q, scale, zero, dtype, result); });
  define("dequantize_per_tensor.tensor" + tensors + range + toReal,
         [](const Tensor& q, const Tensor& scale, const Tensor& zero, int64_t, int64_t,
            ScalarType dtype, MaybeDType result) {
           return dequantizeTensor(q, scale.item().toDouble(), zero.item(), dtype, result);
         });
  define("dequantize_per_tensor.tensor2" + tensors + tensorRange + toReal,
         [](const Tensor& q, const Tensor& scale, const Tensor& zero, const Tensor&, const Tensor&,
            ScalarType dtype, MaybeDType result) {
           return dequantizeTensor(q, scale.item().toDouble(), zero.item(), dtype, result);
         });
  define("quantize_per_channel" + several + "int axis, " + range + toInteger, quantizeChannels);
  define("dequantize_per_channel" + severalOrNone + "int axis, " + range + toReal,
         dequantizeChannels);
  define("quantize_per_token" + several + range + toInteger, quantizeRows);
  define("dequantize_per_token" + several + range + ", ScalarType output_dtype) -> Tensor",
         dequantizeRows);
  define("quantize_per_channel_group" + several + range + ", int group_size) -> Tensor",
         quantizeGroups);
  define("dequantize_per_channel_group" + severalOrNone + range +
             ", int group_size, ScalarType output_dtype) -> Tensor",
         dequantizeGroups);
  define(
      "choose_qparams.tensor(Tensor input, int quant_min, int quant_max, float eps, ScalarType "
      "dtype) -> (Tensor, Tensor)",
      chooseForTensor);
  define(
      "choose_qparams_symmetric.tensor(Tensor input, int quant_min, int quant_max, float eps, "
      "ScalarType dtype) -> (Tensor, Tensor)",
      chooseSymmetric);
  define("choose_qparams_per_token(Tensor input, ScalarType dtype) -> (Tensor, Tensor)",
         chooseSymmetricForRows);
  define("choose_qparams_per_token_asymmetric(Tensor input, ScalarType dtype) -> (Tensor, Tensor)",
         chooseForRows);
}

TORCH_LIBRARY(pt2opt_dim_order_ops, m) {
  m.def(
      "_to_dim_order_copy(Tensor self, *, ScalarType? dtype=None, Layout? layout=None, Device? "
      "device=None, "
      "bool? pin_memory=None, bool non_blocking=False, int[]? dim_order=None) -> Tensor",
      [](const Tensor& self, MaybeDType dtype, std::optional<at::Layout>, std::optional<at::Device>,
         std::optional<bool>, bool, at::OptionalIntArrayRef order) {
        return copyInOrder(self, dtype.value_or(self.scalar_type()), order);
      });
  m.def(
      "_clone_dim_order(Tensor self, *, bool non_blocking=False, int[]? dim_order=None) -> Tensor",
      [](const Tensor& self, bool, at::OptionalIntArrayRef order) {
        return copyInOrder(self, self.scalar_type(), order);
      });
  m.def(
      "_empty_dim_order(int[] size, *, ScalarType? dtype=None, Layout? layout=None, Device? "
      "device=None, "
      "bool? pin_memory=None, int[]? dim_order=None) -> Tensor",
      [](at::IntArrayRef size, MaybeDType dtype, std::optional<at::Layout>,
         std::optional<at::Device>, std::optional<bool>, at::OptionalIntArrayRef order) {
        std::vector<int64_t> rowMajor(size.size());
        std::iota(rowMajor.begin(), rowMajor.end(), 0);
        return at::empty_permuted(size, order.value_or(rowMajor), at::TensorOptions().dtype(dtype));
      });
}

// The one operator of `prims` that `run_decompositions()` commonly leaves behind.
TORCH_LIBRARY(pt2opt_prims, m) {
  m.def("convert_element_type(Tensor a, ScalarType dtype) -> Tensor",
        [](const Tensor& a, ScalarType dtype) { return a.to(dtype, false, true); });
}
// NOLINTEND(cert-err58-cpp, bugprone-throwing-static-initialization)

}  // namespace pt2opt::aten
