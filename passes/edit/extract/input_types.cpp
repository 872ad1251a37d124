#include "passes/edit/extract/input_types.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "edit/size_source.h"
#include "infer/propagation.h"
#include "ir/symbolic/algebra.h"
#include "ir/symbolic/symbols.h"
#include "pass/builder.h"
#include "support/sizes.h"
#include "support/text.h"

namespace pt2opt {
namespace {

class PropagationInPart final : public TypePropagation {
 public:
  PropagationInPart(Rewriter& rewriter, FunctionRef<bool(const Node&)> stays)
      : TypePropagation(rewriter.edits().program(),
                        [&]() -> Backend& { return rewriter.backend(); }),
        stays_(stays) {}

 private:
  using TypePropagation::retype;
  void retype(Node& call) override {
    if (stays_(call)) TypePropagation::retype(call);
  }

  FunctionRef<bool(const Node&)> stays_;
};

/// Gives the type dense strides for its new sizes, in the order that `example` had.
void renewStrides(TensorType& type, const std::optional<Geometry>& example) {
  type.strides = example && !example->isContiguous() && example->isDense()
                     ? denseStrides(type.sizes, example->dimensionsByStride())
                     : rowMajorStrides(type.sizes);
}

/// Replaces each size that a caller cannot give by a new symbol.
class SymbolNamer {
 public:
  SymbolNamer(const std::vector<Value*>& inputs, const std::vector<Value*>& others,
              Rewriter& rewriter)
      : rewriter_(rewriter), program_(rewriter.program()) {
    for (const Value* input : others) {
      forEachExpr(input->type(), [&](const SymExpr& expr) {
        given_.insert(expr.parsed().symbols.begin(), expr.parsed().symbols.end());
      });
    }
    for (const Value* input : inputs) {
      forEachSize(input->type(), [&](const SymExpr& size) {
        if (size.asSymbol() && !isDataDependent(*size.asSymbol())) given_.emplace(*size.asSymbol());
      });
    }
  }

  /// Makes `type` that of an input. Returns whether it has changed in a way that users may notice.
  bool fit(Type& type) {
    if (auto* scalar = std::get_if<ScalarType>(&type)) return fit(scalar->expr);
    auto& tensor = std::get<TensorType>(type);
    const std::optional<Geometry> example = tensor.exampleGeometry();
    bool hasChanged = false;
    for (SymInt& size : tensor.sizes) hasChanged |= fit(size.expr);
    for (const SymInt& stride : tensor.strides) hasChanged |= !isGiven(stride.expr);
    if (hasChanged) renewStrides(tensor, example);
    tensor.offset = {};
    // A leaf that requires a gradient cannot be written in place.
    tensor.requiresGrad = false;
    return hasChanged;
  }

  std::shared_ptr<const SymExpr> newSymbolFor(const SymExpr& size) {
    std::string name;
    for (int number = 0; name.empty() || program_.ranges.contains(name) || given_.contains(name);)
      name = fmt::format("s{}", number++);
    const auto* hint = std::get_if<int64_t>(&size.hint);
    const int64_t example = std::max<int64_t>(hint != nullptr ? *hint : 0, 2);
    // A size grows with its symbols, so their bounds give its own, unless it has a remainder in it.
    const bool grows =
        !size.parsed().root.any([](const SymTerm& term) { return term.text.ends_with("Mod"); });
    const std::optional<int64_t> least = grows ? atBound(size, &Range::min) : std::nullopt;
    const std::optional<int64_t> most = grows ? atBound(size, &Range::max) : std::nullopt;
    rewriter_.signature().setRange(name, least > 2 && least <= example ? least : 2,
                                   most >= example && most < kHuge ? most : std::nullopt);
    renamings_.push_back(fmt::format("{} is {}", toString(size), name));
    return std::make_shared<SymExpr>(
        SymExpr{spell(symbolNamed(name), size.parsed().spelling), example});
  }

  /// "(s0 - 1)//2 + 1 is s9".
  std::string describe() const { return join(renamings_, ", "); }

 private:
  static void forEachSize(const Type& type, FunctionRef<void(const SymExpr&)> visit) {
    const auto* tensor = std::get_if<TensorType>(&type);
    if (tensor == nullptr) return forEachExpr(type, visit);
    for (const SymInt& size : tensor->sizes) {
      if (size.expr) visit(*size.expr);
    }
  }

  bool isGiven(const std::shared_ptr<const SymExpr>& expr) const {
    return !expr || std::ranges::all_of(expr->parsed().symbols, [&](const std::string& symbol) {
      return given_.contains(symbol);
    });
  }

  bool fit(std::shared_ptr<const SymExpr>& size) {
    if (isGiven(size)) return false;
    std::shared_ptr<const SymExpr>& symbol = symbols_[size->parsed().canonical];
    if (!symbol) symbol = newSymbolFor(*size);
    size = symbol;
    return true;
  }

  /// The size when each of its symbols is at this end of its range; nothing if one is unbounded.
  std::optional<int64_t> atBound(const SymExpr& size, std::optional<int64_t> Range::* bound) const {
    SymbolValues values;
    for (const std::string& symbol : size.parsed().symbols) {
      const auto range = program_.ranges.find(symbol);
      if (range == program_.ranges.end() || !(range->second.*bound)) return std::nullopt;
      // PyTorch lets 0 and 1 through a lower bound of 2.
      const int64_t value = *(range->second.*bound);
      values[symbol] = bound == &Range::min && value <= 2 ? 0 : value;
    }
    return size.evaluate(values);
  }

  Rewriter& rewriter_;
  const Program& program_;
  /// The symbols that get their values from the inputs as they are.
  std::set<std::string> given_;
  /// By the canonical form of the size that each stands for.
  std::map<std::string, std::shared_ptr<const SymExpr>> symbols_;
  std::vector<std::string> renamings_;
};

/// Whether PyTorch can find the size's one symbol from it, as it can from `2*s0` and not from
/// `(s0 + 1)//2`.
bool isSolvable(const SymExpr& size) {
  SymbolValues solved;
  solve(size, 0, solved);
  return !solved.empty();
}

}  // namespace

void makeSizesCheckable(Value& input, const std::vector<Value*>& inputs, Rewriter& rewriter) {
  if (input.tensorType() == nullptr || !input.isUsed()) return;
  const TensorType recorded = *input.tensorType();
  const std::vector<Value*> earlier(inputs.begin(), std::ranges::find(inputs, &input));
  const auto isUncheckable = [&](const SymInt& size) {
    if (!size.expr || size.expr->symbols().size() != 1 || isSolvable(*size.expr)) return false;
    const SymExpr symbol{std::string(size.expr->symbols().front())};
    return !SizeSource::find(symbol, earlier) && canComputeSize(size.expr->parsed().root, inputs);
  };
  if (std::ranges::none_of(recorded.sizes, isUncheckable)) return;

  const Node& first = rewriter.program().graph().nodes().front();
  std::vector<Node*> readers;
  for (const Use& use : input.uses()) readers.push_back(use.user());
  SymbolNamer namer({}, inputs, rewriter);
  TensorType& type = rewriter.edits().tensorType(input);
  for (SymInt& size : type.sizes) {
    if (isUncheckable(size)) size.expr = namer.newSymbolFor(*size.expr);
  }
  renewStrides(type, recorded.exampleGeometry());
  List sizes{List::Of::SymInts};
  for (size_t dim = 0; dim < type.sizes.size(); ++dim) {
    const SymInt& size = recorded.sizes[dim];
    sizes.items.push_back(!size.expr ? Argument{Literal(size.value)}
                          : size == type.sizes[dim]
                              ? readSize({&input, static_cast<int64_t>(dim)}, first, rewriter)
                              : computeSize(size.expr->parsed().root, inputs, first, rewriter));
  }
  Value& view = Builder(rewriter, first).withType(recorded).view(input, Argument{std::move(sizes)});
  for (Node* reader : readers) rewriter.edits().rewire(*reader, input, Argument::of(view));
}

void retypeAsInputs(const std::vector<Value*>& inputs, const std::vector<Value*>& others,
                    FunctionRef<bool(const Node&)> stays, Rewriter& rewriter) {
  SymbolNamer namer(inputs, others, rewriter);
  PropagationInPart propagation(rewriter, stays);
  for (Value* input : inputs) {
    if (namer.fit(rewriter.edits().type(*input))) propagation.markChanged(*input);
  }
  try {
    propagation.run();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Input) throw;
    throw inputError(fmt::format("where {}, pt2opt {}", namer.describe(), error.what()),
                     "run specialize first, or keep every input that has one of those symbols, by "
                     "naming it with input=");
  }
}

void warnOfPitfalls(const Value& input, Reporter& report) {
  const auto warn = [&](const std::string& text) {
    report.warn(fmt::format(" '{}' {}", input.name(), text));
  };
  if (!input.isUsed()) return warn("is an input of the part, but no result depends on it");
  const TensorType* type = input.tensorType();
  if (type == nullptr) return;
  if (const std::optional<Geometry> example = type->exampleGeometry();
      example && !example->isContiguous() && !example->isBroadcast()) {
    std::vector<std::string> strides;
    for (const SymInt& stride : type->strides) strides.push_back(toString(stride));
    warn(
        fmt::format("has the strides [{}]; with others a view may fail, or a sum round differently",
                    join(strides, ", ")));
  }
}

}  // namespace pt2opt
