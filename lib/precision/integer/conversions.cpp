#include "precision/integer/conversions.h"

#include "ir/symbolic/algebra.h"
#include "ir/tensor/relayout.h"

namespace pt2opt::precision {
namespace {

constexpr const char* kQuantize = "quantized_decomposed.quantize_per_tensor";

}  // namespace

Value& converted(const Builder& b, Value& value, DType dtype, const QParams& qparams) {
  TensorType type = *value.tensorType();
  const std::optional<Geometry> geometry = type.exampleGeometry();
  const bool keepsStrides = geometry && geometry->isDense();
  if (!keepsStrides) type.strides = rowMajorStrides(type.sizes);
  type.dtype = dtype;
  type.offset = {0};
  type.requiresGrad = false;
  return (keepsStrides ? b.withType(type) : b.withFallback(type))
      .call(dtype == DType::Float32 ? "quantized_decomposed.dequantize_per_tensor" : kQuantize,
            {value, qparams.scale, qparams.zeroPoint, qparams.least(), qparams.most(),
             qparams.dtype});
}

Value& rounded(const Builder& b, Value& floats, const QParams& qparams) {
  return converted(b, converted(b, floats, qparams.dtype, qparams), DType::Float32, qparams);
}

Value& clampedTo(const Builder& b, Value& floats, const QParams& qparams) {
  const auto realOf = [&](int64_t integer) {
    return static_cast<double>(integer - qparams.zeroPoint) * qparams.scale;
  };
  return b.withFallback(floats.type())
      .clamp(floats, realOf(qparams.least()), realOf(qparams.most()));
}

QParams widened(const QParams& qparams) {
  return {static_cast<float>(qparams.scale / 3), 0, DType::Int16};
}

Tensor quantized(const Tensor& floats, const QParams& qparams, Backend& backend) {
  return backend
      .apply(kQuantize, {Datum{asContiguous(floats)}, qparams.scale, qparams.zeroPoint,
                         qparams.least(), qparams.most(), qparams.dtype})
      .asTensor();
}

}  // namespace pt2opt::precision
