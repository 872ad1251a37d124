// Before and after:
//
//   inline c            =>  constant _lifted_tensor_constant0
//   y = aten.add(x, c)      y = aten.add(x, _lifted_tensor_constant0)

#include <algorithm>
#include <map>

#include "eval/default_dtype.h"
#include "pass/rewriter.h"
#include "passes/passes.h"

namespace pt2opt::passes {
namespace {

class Lifter {
 public:
  explicit Lifter(Rewriter& rewriter)
      : rewriter_(rewriter), next_(rewriter.program().inputsOfKind(InputKind::Constant).size()) {}

  void liftInlineConstants() {
    std::map<std::string, Value*> liftedByFqn;
    for (Value* constant : rewriter_.program().inputsOfKind(InputKind::Inline)) {
      if (rewriter_.protection().skips(*constant) || constant->isPinned()) {
        rewriter_.report().kept(*constant,
                                constant->isPinned() ? Reason::Preserved : Reason::Skipped);
        continue;
      }
      Value*& lifted = liftedByFqn[constant->spec()->fqn];
      if (lifted == nullptr) {
        lifted =
            &add(rewriter_.program().storedFor(*constant).tensor, rewriter_.sourcesOf(*constant));
      }
      rewriter_.edits().discard(*constant, "lifted", "as " + lifted->spec()->fqn);
      rewriter_.analysis().share(*constant, *lifted);
      replacements_[*constant] = lifted;
    }
    if (liftedByFqn.empty()) return;
    forEachGraph(rewriter_.program().graph(), [&](Graph& graph) {
      for (Node& node : graph.nodes()) rewire(node);
      rewire(graph.exit());
    });
  }

  void liftNumbers(Node& node) {
    const OperatorSchema* schema = rewriter_.backend().schema(node.op());
    const TensorType* self = node.self() != nullptr ? node.self()->tensorType() : nullptr;
    if (schema == nullptr || self == nullptr || node.quantization() ||
        !(schema->isPointwise || atenName(node) == "floor_divide")) {
      return;
    }
    const Trust trust = rewriter_.analysis().trustIn(*node.self());
    if (trust < Trust::DType) return;
    const bool hasDimensions = trust >= Trust::Rank && !self->sizes.empty();
    for (size_t i = 1; i < node.arguments().size(); ++i) {
      const NamedArgument& named = node.arguments()[i];
      const auto parameter =
          std::ranges::find(schema->parameters, named.name, &OperatorSchema::Parameter::name);
      const auto* number = named.argument.as<Literal>();
      if (parameter == schema->parameters.end() || !parameter->isTensor || number == nullptr ||
          !toReal(*number) || std::holds_alternative<WideInteger>(*number)) {
        continue;
      }
      // Beside integers, a Python float takes the default dtype, and a tensor would keep its own.
      if (std::holds_alternative<double>(*number) && showsUnusualDefaultDType(node)) continue;
      if (const std::optional<Tensor> tensor = standInFor(*number, self->dtype, hasDimensions)) {
        Value*& input = liftedNumbers_[{tensor->dtype, tensor->storage->peek(0, tensor->bytes())}];
        if (input == nullptr && !rewriter_.budget().affords(tensor->bytes())) {
          rewriter_.report().kept(node, Reason::Growth);
          continue;
        }
        if (input == nullptr) {
          input = &add(*tensor, nullptr);
          rewriter_.budget().charge(tensor->bytes());
        }
        rewriter_.report().changed(node, "lifted", named.name + "=" + toString(*number));
        rewriter_.edits().setArgument(node, named.name,
                                      Argument::of(rewriter_.edits().reach(node.graph(), *input)));
      }
    }
  }

 private:
  Value& add(const Tensor& tensor, const Sources& sources) {
    return rewriter_.store({.kind = InputKind::Constant},
                           "_lifted_tensor_constant" + std::to_string(next_++), tensor, sources);
  }

  void rewire(Node& node) {
    rewriter_.edits().rewire(node, [&](const Value& operand) {
      Value* lifted = replacements_.get(operand);
      return lifted != nullptr ? std::optional(Argument::of(*lifted)) : std::nullopt;
    });
  }

  /// A 0-dim tensor that acts on a tensor of the dtype `other` exactly as `number` does.
  std::optional<Tensor> standInFor(const Literal& number, DType other, bool hasDimensions) {
    const NumberKind kind = std::holds_alternative<double>(number) ? NumberKind::Real
                            : std::holds_alternative<bool>(number) ? NumberKind::Bool
                                                                   : NumberKind::Integer;
    // A number of a higher kind promotes to the default dtype of that kind.
    const DType dtype = kind <= numberKind(other)  ? other
                        : kind == NumberKind::Real ? DType::Float32
                                                   : DType::Int64;
    std::optional<Tensor> tensor = toTensor(number, dtype);
    if (dtype == DType::Float32 || dtype == DType::Float64 ||
        (tensor && holdsExactly(*tensor, number))) {
      return tensor;
    }
    // Kernels on 16-bit floats take the number as a float32, and a 0-dim tensor does not widen
    // them.
    const bool isNarrow = dtype == DType::Float16 || dtype == DType::BFloat16;
    return isNarrow && hasDimensions ? toTensor(number, DType::Float32) : std::nullopt;
  }

  std::optional<Tensor> toTensor(const Literal& number, DType dtype) {
    try {
      return rewriter_.backend().apply("aten.scalar_tensor", {number, dtype}).asTensor();
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Input) throw;
      return std::nullopt;  // It overflows the dtype.
    }
  }

  bool holdsExactly(const Tensor& tensor, const Literal& number) {
    const std::optional<double> held =
        toReal(rewriter_.backend().apply("aten.item", {tensor}).asLiteral());
    return held && held == toReal(number);
  }

  Rewriter& rewriter_;
  size_t next_;
  IdMap<Value, Value*> replacements_;
  std::map<std::pair<DType, std::string>, Value*> liftedNumbers_;
};

void runLift(Rewriter& rewriter, const Options& options) {
  Lifter lifter(rewriter);
  lifter.liftInlineConstants();
  if (options.flag("scalars")) rewriter.forEachCall([&](Node& node) { lifter.liftNumbers(node); });
}

}  // namespace

Pass lift() {
  return {"lift",
          "Turn inline constants into tensor-constant inputs",
          "A `.pt2` holds tensors only as inputs. This gives each inline constant (FX's tensor "
          "`get_attr`) one input "
          "`_lifted_tensor_constant{N}`, placed before the first user input and passed into the "
          "subgraphs that read it. Writing a `.pt2` lifts any that are left.",
          {{"scalars", OptionSpec::Type::Flag, "", "false",
            "Also lift Python numbers passed for `Tensor` arguments (`x * 2`), wherever the "
            "result's dtype and values stay the same"}},
          runLift,
          Exactness::Exact,
          /*liftsInlineConstants=*/true};
}

}  // namespace pt2opt::passes
