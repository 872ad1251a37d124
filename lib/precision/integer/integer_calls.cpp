#include "precision/integer/integer_calls.h"

#include <limits>

namespace pt2opt::precision {
namespace {

Value& plus(const Builder& b, Value& value, Value* bias) {
  return bias != nullptr ? b.add(value, *bias) : value;
}

}  // namespace

Argument batchSizesOf(const Builder& b, Value& batched, size_t count, int64_t length,
                      const Analysis& analysis) {
  const bool trustsSizes = analysis.trustIn(batched) >= Trust::Sizes;
  List sizes{List::Of::SymInts};
  for (size_t dim = 0; dim < count; ++dim) {
    const SymInt size = batched.tensorType()->sizes[dim];
    const ScalarType type{.expr = size.expr, .value = size.expr ? Literal() : size.value};
    sizes.items.push_back(trustsSizes && !size.expr ? Argument{size.value}
                                                    : Argument::of(b.withFallback(type).size(
                                                          batched, static_cast<int64_t>(dim))));
  }
  sizes.items.push_back({length});
  return {std::move(sizes)};
}

Value& IntegerCalls::resultOf(const WeightUse& use, const IntegerWeight& weight) {
  const Builder b(rewriter_, use.last());
  if (use.isLookup()) return lookUp(b, use, weight);
  return format_.kernel == IntegerFormat::Kernel::WeightOnly ? multiplyWidened(b, use, weight)
                                                             : multiplyPerToken(b, use, weight);
}

/// Only the rows that are asked for are scaled, and with operators that every runtime has.
Value& IntegerCalls::lookUp(const Builder& b, const WeightUse& use, const IntegerWeight& weight) {
  const auto rowsOf = [&](Value& table) -> Value& {
    return b.cast(b.call("aten.embedding", {table, use.input()}), DType::Float32);
  };
  Value& steps = rowsOf(*weight.integers);
  Value& scales = rowsOf(
      weight.scales->rank() == 2 ? *weight.scales : b.call("aten.unsqueeze", {*weight.scales, 1}));
  Value& rows = b.mul(steps, scales);
  if (weight.rotation == nullptr) return b.cast(rows, use.matrix.dtype);
  Value& blocks = b.reshape(rows, Dims{-1, weight.rotation->sizes().front().value});
  Value& parts = b.cast(b.call("aten.mm", {blocks, *weight.rotation}), use.matrix.dtype);
  return withBatchOf(b, parts, use.input(), use.input().rank(), use.columns());
}

Value& IntegerCalls::multiplyWidened(const Builder& b, const WeightUse& use,
                                     const IntegerWeight& weight) {
  Value& activations = packed(b, use);
  // The operator has no meta kernel in C++. Its type is written out here, since deriving it would
  // run a real product at each sample size.
  TensorType type = *activations.tensorType();
  type.sizes[1] = {use.rows()};
  type.strides = {{use.rows()}, {1}};
  Value& product = b.withType(type).call("aten._weight_int8pack_mm",
                                         {activations, *weight.integers, *weight.scales});
  Value& rows = b.cast(product, use.matrix.dtype);
  const size_t rank = use.input().rank();
  return plus(b, rank == 2 ? rows : withBatchOf(b, rows, use.input(), rank - 1, use.rows()),
              use.layer.bias());
}

/// Writes what torchao writes: quantize and dequantize the activations per token, dequantize the
/// weight, and call `linear`. XNNPACK's partitioner reads the arguments by position, and needs
/// these calls anew for each layer, so none is shared.
Value& IntegerCalls::multiplyPerToken(const Builder& b, const WeightUse& use,
                                      const IntegerWeight& weight) {
  constexpr DType kInt8 = DType::Int8;
  // The partitioner needs two dimensions, and takes four for an image, whose changes of layout
  // come between these calls and break them up.
  const size_t rank = use.input().rank();
  const bool isFlattened = rank == 1 || rank == 4;
  Value& input = transformed(b, use, weight, isFlattened);
  Dims token(input.rank(), 1);
  token.back() = use.columns();
  const Node& choice =
      b.create("torchao.choose_qparams_affine",
               {input, "ASYMMETRIC", token, kInt8, INT8_MIN, INT8_MAX, None(), None(), kInt8});
  const auto perToken = [&](std::string op, Value& value) -> Value& {
    return b.call(std::move(op), {value, token, *choice.results()[0], *choice.results()[1], kInt8,
                                  INT8_MIN, INT8_MAX});
  };
  Value& activations =
      perToken("torchao.dequantize_affine", perToken("torchao.quantize_affine", input));
  Value& floats = b.call("torchao.dequantize_affine",
                         {*weight.integers, Dims{1, weight.grid.group}, *weight.scales,
                          *weight.zeroPoints, kInt8, weight.grid.least(), weight.grid.most()});

  // With any other bias than a stored vector, the whole layer would not be delegated.
  Value* bias = use.layer.bias();
  const bool takesBias = bias != nullptr && rewriter_.analysis().frozenInput(*bias) != nullptr &&
                         bias->rank() == 1 && bias->tensorType()->sizes[0].is(use.rows());
  Value& rows = takesBias ? b.call("aten.linear", {activations, floats, *bias})
                          : b.call("aten.linear", {activations, floats});
  return plus(b, isFlattened ? withBatchOf(b, rows, use.input(), rank - 1, use.rows()) : rows,
              takesBias ? nullptr : bias);
}

Value*& IntegerCalls::preparedFor(const WeightUse& use) {
  const Analysis& analysis = rewriter_.analysis();
  Value*& prepared = prepared_[{&use.last().graph(), &use.input()}];
  if (analysis.facts(use.input()).isWritten || analysis.hasPinnedValues()) prepared = nullptr;
  return prepared;
}

Value& IntegerCalls::transformed(const Builder& b, const WeightUse& use,
                                 const IntegerWeight& weight, bool isFlattened) {
  const Dims matrix = {-1, use.columns()};
  if (weight.factors == nullptr && weight.rotation == nullptr)
    return isFlattened ? b.reshape(use.input(), matrix) : use.input();
  Value*& x = preparedFor(use);
  if (x != nullptr) return *x;
  x = isFlattened ? &b.reshape(use.input(), matrix) : &use.input();
  if (weight.factors != nullptr) x = &b.mul(*x, *weight.factors);
  if (weight.rotation == nullptr) return *x;
  Value& blocks = b.reshape(*x, Dims{-1, weight.rotation->sizes().front().value});
  Value& rotated = b.call("aten.linear", {blocks, *weight.rotation});
  const size_t rank = x->rank();
  return *(x = rank == 2 ? &b.view(rotated, matrix)
                         : &withBatchOf(b, rotated, use.input(), rank - 1, use.columns()));
}

Value& IntegerCalls::packed(const Builder& b, const WeightUse& use) {
  const Analysis& analysis = rewriter_.analysis();
  Value*& matrix = preparedFor(use);
  if (matrix != nullptr) return *matrix;
  // The operator has no derivative, which `torch.compile` would ask for outside `no_grad`.
  Value& input =
      analysis.mayBeTracked(use.input()) ? b.call("aten.detach", {use.input()}) : use.input();
  // On x86 the kernel is quick for bfloat16 alone, and loads whole rows from aligned addresses.
  // Inductor lays a copy out as it likes, and drops one that changes nothing. So the copy is made
  // in one dimension, where there is only one layout, and for bfloat16 by an operator that stays.
  Value& flat = b.reshape(input, Dims{-1});
  Value& copy = flat.tensorType()->dtype == DType::BFloat16
                    ? b.call("aten.clamp_min", {flat, -std::numeric_limits<double>::infinity()})
                    : b.cast(flat, DType::BFloat16);
  return *(matrix = &b.view(copy, Dims{-1, use.columns()}));
}

Value& IntegerCalls::withBatchOf(const Builder& b, Value& rows, Value& batched, size_t count,
                                 int64_t length) {
  return b.view(rows, batchSizesOf(b, batched, count, length, rewriter_.analysis()));
}

}  // namespace pt2opt::precision
