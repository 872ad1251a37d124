#include "eval/qparams.h"

#include <fmt/format.h>

namespace pt2opt {
namespace {

/// One float32 per channel, shaped to broadcast against `tensor`.
template <class Number, class Transform>
Datum perChannel(const Tensor& tensor, const QuantParams& params,
                 const std::vector<Number>& numbers, Transform transform) {
  Dims sizes(tensor.geometry.sizes.size(), 1);
  if (params.perChannel) {
    const int64_t axis = params.axis < 0 ? params.axis + std::ssize(sizes) : params.axis;
    if (axis < 0 || axis >= std::ssize(sizes) ||
        tensor.geometry.sizes[axis] != std::ssize(numbers)) {
      throw inputError(fmt::format("its qparams have {} scales, which do not fit axis {} of {}",
                                   numbers.size(), params.axis, toString(tensor)));
    }
    sizes[axis] = std::ssize(numbers);
  }
  std::string bytes;
  for (const Number number : numbers) bytes += bytesOf(static_cast<float>(transform(number)));
  return {Tensor::fromBytes(DType::Float32, std::move(sizes), bytes)};
}

Datum mapTensors(const Datum& datum, FunctionRef<Datum(const Tensor&)> convert) {
  if (datum.tensor() != nullptr) return convert(*datum.tensor());
  if (datum.list() == nullptr) return datum;
  std::vector<Datum> items;
  for (const Datum& item : *datum.list()) items.push_back(mapTensors(item, convert));
  return {std::move(items)};
}

Datum dequantize(Backend& backend, const Datum& quantized, const QuantParams& params) {
  return mapTensors(quantized, [&](const Tensor& tensor) {
    const Datum centered = backend.apply(
        "aten.sub.Tensor", {backend.cast({tensor}, DType::Float32),
                            perChannel(tensor, params, params.zeroPoints, std::identity())});
    return backend.apply("aten.mul.Tensor",
                         {centered, perChannel(tensor, params, params.scales, std::identity())});
  });
}

Datum quantize(Backend& backend, const Datum& real, const QuantParams& params) {
  return mapTensors(real, [&](const Tensor& tensor) {
    const Datum inverse =
        perChannel(tensor, params, params.scales, [](double scale) { return 1 / scale; });
    Datum x = backend.apply("aten.mul.Tensor", {backend.cast({tensor}, DType::Float32), inverse});
    x = backend.apply("aten.round", {x});
    x = backend.apply("aten.add.Tensor",
                      {x, perChannel(tensor, params, params.zeroPoints, std::identity())});
    // float32 would round an int32's qmax up, and the cast would then wrap around.
    if (itemSize(params.dtype) > 2) x = backend.cast(x, DType::Float64);
    x = backend.apply("aten.clamp", {x, params.min, params.max});
    return backend.cast(x, params.dtype);
  });
}

}  // namespace

std::vector<Datum> callQuantized(Backend& backend, const OperatorSchema& schema,
                                 Backend::Arguments arguments, const QuantAnnotation& annotation,
                                 const CallOptions& options) {
  for (size_t i = 0; i < arguments.size(); ++i) {
    std::optional<Datum>& argument = arguments[i];
    if (const auto params = annotation.inputs.find(i);
        argument && params != annotation.inputs.end()) {
      if (schema.parameters[i].isWritten)
        throw inputError("it writes to an argument that has qparams");
      argument = dequantize(backend, *argument, params->second);
    }
    // The graph may already ask a constructor for the quantized dtype.
    if (schema.parameters[i].name == "dtype" && !annotation.outputs.empty())
      argument = Datum{DType::Float32};
  }
  std::vector<Datum> returned = backend.call(schema, arguments, options);
  // The items of a list are results, unless one entry covers the list as a whole.
  const bool goesByItem = returned.size() == 1 && returned[0].list() != nullptr &&
                          annotation.outputs.size() > annotation.outputs.count(0);
  if (goesByItem) returned = std::vector(*returned[0].list());
  for (const auto& [index, params] : annotation.outputs) {
    if (index < returned.size()) returned[index] = quantize(backend, returned[index], params);
  }
  if (goesByItem) return {Datum{std::move(returned)}};
  return returned;
}

}  // namespace pt2opt
