#include "edit/size_source.h"

#include <map>

#include "pass/builder.h"
#include "support/text.h"

namespace pt2opt {
namespace {

/// Python's operator for a function of sympy; empty if there is none.
std::string operatorFor(const SymTerm& term) {
  static const std::map<std::string, std::string> kOperators = {
      {"Add", "_operator.add"}, {"Mul", "_operator.mul"},       {"FloorDiv", "_operator.floordiv"},
      {"Mod", "_operator.mod"}, {"PythonMod", "_operator.mod"}, {"Max", "torch.sym_max"},
      {"Min", "torch.sym_min"}};
  const auto found = kOperators.find(term.text);
  return term.kind == SymTerm::Kind::Call && found != kOperators.end() ? found->second : "";
}

}  // namespace

std::optional<SizeSource> SizeSource::find(const SymExpr& size, const std::vector<Value*>& inputs) {
  for (Value* input : inputs) {
    const TensorType* type = input->tensorType();
    for (int64_t dim = 0; type != nullptr && dim < std::ssize(type->sizes); ++dim) {
      if (const auto& own = type->sizes[dim].expr; own && own->isSameAs(size))
        return SizeSource{input, dim};
    }
  }
  return std::nullopt;
}

Argument readSize(const SizeSource& source, const Node& next, Rewriter& rewriter) {
  return Argument::of(Builder(rewriter, next).size(*source.input, source.dim));
}

bool canComputeSize(const SymTerm& term, const std::vector<Value*>& inputs) {
  return !term.any([&](const SymTerm& part) {
    if (part.kind == SymTerm::Kind::Symbol) return !SizeSource::find({part.text}, inputs);
    return part.kind != SymTerm::Kind::Integer && operatorFor(part).empty();
  });
}

Argument computeSize(const SymTerm& term, const std::vector<Value*>& inputs, const Node& next,
                     Rewriter& rewriter) {
  if (term.kind == SymTerm::Kind::Integer) return {Literal(parseInteger(term.text).value())};
  if (term.kind == SymTerm::Kind::Symbol)
    return readSize(SizeSource::find({term.text}, inputs).value(), next, rewriter);
  Argument result = computeSize(term.operands.front(), inputs, next, rewriter);
  for (size_t i = 1; i < term.operands.size(); ++i) {
    result =
        Argument::of(Builder(rewriter, next)
                         .call(operatorFor(term),
                               {result, computeSize(term.operands[i], inputs, next, rewriter)}));
  }
  return result;
}

}  // namespace pt2opt
