#include "precision/integer_calls.h"

#include <limits>

#include "edit/autocast.h"

namespace pt2opt::precision {
namespace {

Argument integer(int64_t number) { return {Literal(number)}; }

size_t rankOf(const Value& value) { return value.tensorType()->sizes.size(); }

}  // namespace

Value& IntegerCalls::resultOf(const WeightUse& use, const IntegerWeight& weight) {
  next_ = use.last;
  if (use.isLookup()) return lookUp(use, weight);
  return target_ == Target::Aten ? multiplyInAten(use, weight) : multiplyInXnnpack(use, weight);
}

/// Only the rows that are asked for are scaled, and with operators that every runtime has.
Value& IntegerCalls::lookUp(const WeightUse& use, const IntegerWeight& weight) {
  const auto rowsOf = [&](Argument table) -> Value& {
    return cast(call("aten.embedding", {std::move(table), Argument::of(*use.input)}),
                DType::Float32);
  };
  const int64_t groups = use.columns() / weight.grid.group;
  Value& steps = rowsOf(stored(weight.integers));
  Value& scales =
      rowsOf(rankOf(*weight.scales) == 2
                 ? stored(weight.scales)
                 : Argument::of(call("aten.unsqueeze", {stored(weight.scales), integer(1)})));
  if (groups == 1) {
    return cast(call("aten.mul.Tensor", {Argument::of(steps), Argument::of(scales)}),
                use.matrix.dtype);
  }
  const auto inGroups = [&](Value& rows, int64_t length) {
    return Argument::of(call("aten.view", {Argument::of(rows), Argument::of(Dims{-1, length})}));
  };
  Value& scaled =
      call("aten.mul.Tensor", {inGroups(steps, weight.grid.group), inGroups(scales, 1)});
  return withBatchOf(cast(scaled, use.matrix.dtype), *use.input, rankOf(*use.input), use.columns());
}

Value& IntegerCalls::multiplyInAten(const WeightUse& use, const IntegerWeight& weight) {
  Value& activations = packed(use);
  // The operator has no meta kernel in C++. Its type is written out here, since deriving it would
  // run a real product at each sample size.
  TensorType type = *activations.tensorType();
  type.sizes[1] = {use.rows()};
  type.strides = {{use.rows()}, {1}};
  Value& product = rewriter_.insertCall(*next_, "aten._weight_int8pack_mm.default",
                                        {{"self", Argument::of(activations)},
                                         {"mat2", stored(weight.integers)},
                                         {"scales", stored(weight.scales)}},
                                        type);
  Value& rows = cast(product, use.matrix.dtype);
  const size_t rank = rankOf(*use.input);
  return plus(rank == 2 ? rows : withBatchOf(rows, *use.input, rank - 1, use.rows()), use.bias);
}

/// Writes what torchao writes: quantize and dequantize the activations per token, dequantize the
/// weight, and call `linear`. XNNPACK's partitioner reads the arguments by position, and needs
/// these calls anew for each layer, so none is shared.
Value& IntegerCalls::multiplyInXnnpack(const WeightUse& use, const IntegerWeight& weight) {
  const Argument int8{Literal(DType::Int8)};
  const Argument none{Literal(None())};
  // The partitioner needs two dimensions, and takes four for an image, whose changes of layout
  // come between these calls and break them up.
  const size_t rank = rankOf(*use.input);
  const bool isFlattened = rank == 1 || rank == 4;
  Value& input =
      isFlattened
          ? call("aten.reshape", {Argument::of(*use.input), Argument::of(Dims{-1, use.columns()})})
          : *use.input;
  Dims token(rankOf(input), 1);
  token.back() = use.columns();
  const Node& choice = rewriter_.create(
      *next_, {"torchao.choose_qparams_affine",
               {Argument::of(input), Argument{Literal("ASYMMETRIC")}, Argument::of(token), int8,
                integer(INT8_MIN), integer(INT8_MAX), none, none, int8}});
  const auto perToken = [&](std::string op, Value& value) -> Value& {
    return call(std::move(op),
                {Argument::of(value), Argument::of(token), Argument::of(*choice.results()[0]),
                 Argument::of(*choice.results()[1]), int8, integer(INT8_MIN), integer(INT8_MAX)});
  };
  Value& activations =
      perToken("torchao.dequantize_affine", perToken("torchao.quantize_affine", input));
  Value& floats = call(
      "torchao.dequantize_affine",
      {stored(weight.integers), Argument::of(Dims{1, weight.grid.group}), stored(weight.scales),
       stored(weight.zeroPoints), int8, integer(weight.grid.least()), integer(weight.grid.most())});

  // With any other bias than a stored vector, the whole layer would not be delegated.
  const bool takesBias = use.bias != nullptr &&
                         rewriter_.analysis().frozenInput(*use.bias) != nullptr &&
                         rankOf(*use.bias) == 1 && use.bias->tensorType()->sizes[0].is(use.rows());
  std::vector operands = {Argument::of(activations), Argument::of(floats)};
  if (takesBias) operands.push_back(Argument::of(*use.bias));
  Value& rows = call("aten.linear", std::move(operands));
  return plus(isFlattened ? withBatchOf(rows, *use.input, rank - 1, use.rows()) : rows,
              takesBias ? nullptr : use.bias);
}

Value& IntegerCalls::call(std::string op, std::vector<Argument> arguments) {
  return *rewriter_.create(*next_, {std::move(op), std::move(arguments)}).result();
}

Argument IntegerCalls::stored(Value* input) {
  return Argument::of(rewriter_.reach(next_->graph(), *input));
}

Value& IntegerCalls::cast(Value& value, DType dtype) {
  return value.tensorType()->dtype == dtype ? value : castBefore(*next_, value, dtype, rewriter_);
}

Value& IntegerCalls::plus(Value& value, Value* bias) {
  if (bias == nullptr) return value;
  return call("aten.add.Tensor", {Argument::of(value), Argument::of(*bias)});
}

Value& IntegerCalls::packed(const WeightUse& use) {
  const Analysis& analysis = rewriter_.analysis();
  Value*& matrix = packed_[{&next_->graph(), use.input}];
  if (matrix != nullptr && !analysis.facts(*use.input).isWritten && !analysis.hasPinnedValues())
    return *matrix;
  // The operator has no derivative, which `torch.compile` would ask for outside `no_grad`.
  Value& input = analysis.mayBeTracked(*use.input) ? call("aten.detach", {Argument::of(*use.input)})
                                                   : *use.input;
  // On x86 the kernel is quick for bfloat16 alone, and loads whole rows from aligned addresses.
  // Inductor lays a copy out as it likes, and drops one that changes nothing. So the copy is made
  // in one dimension, where there is only one layout, and for bfloat16 by an operator that stays.
  Value& flat = call("aten.reshape", {Argument::of(input), Argument::of(Dims{-1})});
  const Argument lowest{Literal(-std::numeric_limits<double>::infinity())};
  Value& copy = flat.tensorType()->dtype == DType::BFloat16
                    ? call("aten.clamp_min", {Argument::of(flat), lowest})
                    : cast(flat, DType::BFloat16);
  matrix = &call("aten.view", {Argument::of(copy), Argument::of(Dims{-1, use.columns()})});
  return *matrix;
}

Value& IntegerCalls::withBatchOf(Value& rows, Value& batched, size_t count, int64_t length) {
  const bool trustsSizes = rewriter_.analysis().trustIn(batched) >= Trust::Sizes;
  List sizes{List::Of::SymInts};
  for (size_t dim = 0; dim < count; ++dim) {
    const SymInt size = batched.tensorType()->sizes[dim];
    sizes.items.push_back(
        trustsSizes && !size.expr
            ? integer(size.value)
            : Argument::of(call("aten.sym_size.int",
                                {Argument::of(batched), integer(static_cast<int64_t>(dim))})));
  }
  sizes.items.push_back(integer(length));
  return call("aten.view", {Argument::of(rows), Argument{std::move(sizes)}});
}

}  // namespace pt2opt::precision
