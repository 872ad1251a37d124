#pragma once

#include <concepts>
#include <initializer_list>
#include <string>
#include <utility>

#include "infer/arguments.h"
#include "infer/derive.h"
#include "pass/rewriter.h"

namespace pt2opt {

/// Anything that can be passed to a call: a value, a number, a dtype, a list of sizes.
struct Operand {
  Operand(Value& value) : argument(Argument::of(value)) {}
  Operand(const Dims& numbers) : argument(Argument::of(numbers)) {}
  Operand(Argument given) : argument(std::move(given)) {}
  template <std::convertible_to<Literal> Kind>
  Operand(Kind literal) : argument{Literal(std::move(literal))} {}

  Argument argument;
};

/// Makes calls as one writes them:
///
///     Builder b(rewriter, call);
///     Value& y = b.mul(b.round(b.div(x, scale)), scale);
///
/// Each goes in front of the builder's call, and gets its metadata. Its arguments are checked
/// against the schema, its types are derived, and the analysis learns its effects. A stored operand
/// is passed into the subgraph that needs it. Throws if a call is wrong, or its types are unknown.
class Builder {
 public:
  using Keywords = std::initializer_list<std::pair<std::string, Operand>>;

  Builder(Rewriter& rewriter, const Node& next) : rewriter_(rewriter), next_(next) {}

  /// A builder whose calls give `type` if theirs cannot be derived.
  Builder withFallback(Type type) const { return with(std::move(type), true); }
  /// A builder whose calls give `type`, and are not run to derive it.
  Builder withType(Type type) const { return with(std::move(type), false); }

  Node& create(CallSpec call) const;
  Node& create(std::string op, std::initializer_list<Operand> operands,
               Keywords keywords = {}) const;
  /// For an operator with one result, such as "aten.add.Tensor".
  Value& call(std::string op, std::initializer_list<Operand> operands,
              Keywords keywords = {}) const {
    return *create(std::move(op), operands, keywords).result();
  }

  Value& add(Value& x, const Operand& y) const { return call("aten.add.Tensor", {x, y}); }
  Value& mul(Value& x, const Operand& y) const { return call("aten.mul.Tensor", {x, y}); }
  Value& div(Value& x, const Operand& y) const { return call("aten.div.Tensor", {x, y}); }
  Value& round(Value& x) const { return call("aten.round", {x}); }
  Value& clamp(Value& x, const Operand& least, const Operand& most) const {
    return call("aten.clamp", {x, least, most});
  }
  Value& view(Value& x, const Operand& sizes) const { return call("aten.view", {x, sizes}); }
  Value& reshape(Value& x, const Operand& sizes) const { return call("aten.reshape", {x, sizes}); }
  Value& permute(Value& x, const Dims& order) const { return call("aten.permute", {x, order}); }
  Value& size(Value& x, int64_t dim) const { return call("aten.sym_size.int", {x, dim}); }
  /// `x` itself if it has this dtype.
  Value& cast(Value& x, DType dtype) const;
  /// A copy with the same strides. `x` may be in another region.
  Value& copy(Value& x) const;
  Value& rowMajorCopy(Value& x) const {
    return call("aten.clone", {x}, {{"memory_format", MemoryFormat::Contiguous}});
  }
  /// A layer like `like`, on other operands. `bias` may be null.
  Value& layer(const Layer& like, Value& input, Value& weight, Value* bias) const {
    return *create(like.with(input, weight, bias)).result();
  }

  /// These answer for a call without making it. Its `op` has to name an overload.
  std::optional<ArgumentFault> faultOf(const CallSpec& call) const;
  Derivation typesOf(const CallSpec& call) const;

 private:
  Builder with(Type type, bool derivesTypes) const;

  Rewriter& rewriter_;
  const Node& next_;
  std::vector<Type> fallback_;
  bool derivesTypes_ = true;
};

}  // namespace pt2opt
