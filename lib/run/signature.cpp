#include "run/signature.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "ir/relayout.h"
#include "support/error.h"
#include "support/sizes.h"
#include "support/text.h"

namespace pt2opt {
namespace {

/// Binds the one symbol that `expr` still lacks so that it equals `value`. Derived sizes are
/// linear.
void solve(const SymExpr& expr, int64_t value, SymbolValues& symbols) {
  std::vector<std::string_view> unknown = expr.symbols();
  std::erase_if(unknown, [&](std::string_view symbol) { return symbols.contains(symbol); });
  if (unknown.size() != 1) return;
  const auto at = [&](int64_t guess) {
    SymbolValues trial = symbols;
    trial.emplace(unknown[0], guess);
    return expr.evaluate(trial);
  };
  const std::optional<int64_t> offset = at(0);
  const std::optional<int64_t> next = at(1);
  if (offset && next && *offset >= -kHuge && *next > *offset)
    symbols.emplace(unknown[0], (value - *offset) / (*next - *offset));
}

class Matcher {
 public:
  explicit Matcher(const Program& program) : program_(program) {}

  void check(const Value& input, const Datum& datum) {
    const auto wrong = [&](const std::string& why) {
      return error(fmt::format("input '{}' is {}, {}", input.name, toString(datum), why));
    };
    const auto checkSize = [&](const SymInt& expected, int64_t size) {
      if (expected.expr) solve(*expected.expr, size, symbols_);
      const int64_t needed =
          expected.expr ? expected.expr->evaluate(symbols_).value_or(size) : expected.value;
      if (needed == size) return;
      throw wrong(expected.expr ? fmt::format("but {} has to be {}", toString(expected), needed)
                                : "not " + toString(input.type));
    };
    if (const TensorType* type = input.tensorType()) {
      const Tensor* tensor = datum.tensor();
      if (tensor == nullptr || tensor->dtype != type->dtype ||
          tensor->geometry.sizes.size() != type->sizes.size()) {
        throw wrong("not " + toString(input.type));
      }
      for (size_t dim = 0; dim < type->sizes.size(); ++dim)
        checkSize(type->sizes[dim], tensor->geometry.sizes[dim]);
    } else if (const auto* scalar = std::get_if<ScalarType>(&input.type)) {
      if (datum.literal() == nullptr || !toReal(*datum.literal())) throw wrong("not a number");
      const auto* integer = std::get_if<int64_t>(datum.literal());
      if (integer != nullptr && scalar->expr) checkSize({0, scalar->expr}, *integer);
    }
    for (const auto& [symbol, value] : symbols_) {
      const auto range = program_.ranges.find(symbol);
      if (range == program_.ranges.end()) continue;
      // PyTorch traces as if sizes were at least 2, and does not hold its callers to that.
      const int64_t size = std::get<int64_t>(value);
      const int64_t least = range->second.min.value_or(0);
      if ((least > 2 && size < least) || size > range->second.max.value_or(size))
        throw wrong(fmt::format("and {} = {} is outside its range", symbol, size));
    }
  }

  Error error(const std::string& cause) const {
    return inputError(cause, "expected " + describeInputs(program_));
  }

 private:
  const Program& program_;
  SymbolValues symbols_;
};

/// safetensors can hold a number only as a tensor.
Datum toInput(const SavedLeaf& leaf, const Value& input) {
  const auto* tensor = std::get_if<Tensor>(&leaf.value);
  if (tensor == nullptr) return {std::get<Literal>(leaf.value)};
  if (input.tensorType() == nullptr && tensor->dtype == DType::Int64 &&
      tensor->geometry.numel() == 1 && tensor->hasValues()) {
    return {loadNumber<int64_t>(tensor->storage->read().data() +
                                (tensor->geometry.offset * sizeof(int64_t)))};
  }
  return {*tensor};
}

}  // namespace

std::string describeInputs(const Program& program) {
  std::vector<std::string> inputs;
  for (const Value* input : program.inputsOfKind(InputKind::User))
    inputs.push_back(input->name + ": " + toString(input->type));
  std::vector<std::string> ranges;
  for (const auto& [symbol, range] : program.ranges) {
    if (!isDataDependent(symbol)) ranges.push_back(toString(range, symbol));
  }
  return (inputs.empty() ? "no inputs" : join(inputs, ", ")) +
         (ranges.empty() ? "" : "; " + join(ranges, ", "));
}

std::vector<Datum> matchInputs(const Program& program, const std::vector<SavedLeaf>& leaves,
                               bool needsNames) {
  const std::vector<Value*> inputs = program.inputsOfKind(InputKind::User);
  const auto isFixed = [](const Value* input) {
    return std::holds_alternative<Literal>(input->type);
  };
  Matcher matcher(program);
  std::vector<std::optional<Datum>> given(inputs.size());
  std::vector<const SavedLeaf*> unnamed;
  for (const SavedLeaf& leaf : leaves) {
    const std::string name = join(leaf.keys, "_");
    const auto input = std::ranges::find_if(
        inputs, [&](const Value* one) { return !name.empty() && one->name == lowercase(name); });
    if (input != inputs.end() && !given[input - inputs.begin()]) {
      given[input - inputs.begin()] = toInput(leaf, **input);
    } else if (needsNames) {
      throw matcher.error(fmt::format("the program has no input '{}'", name));
    } else {
      unnamed.push_back(&leaf);
    }
  }
  // What export fixed to a literal may be left out.
  const bool hasFixed = std::cmp_equal(
      unnamed.size(), std::ranges::count(given, false, &std::optional<Datum>::has_value));
  auto next = unnamed.begin();
  std::vector<Datum> matched;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!given[i] && next != unnamed.end() && (hasFixed || !isFixed(inputs[i])))
      given[i] = toInput(**next++, *inputs[i]);
    if (isFixed(inputs[i])) given[i] = {std::get<Literal>(inputs[i]->type)};
    if (!given[i]) throw matcher.error(fmt::format("input '{}' is missing", inputs[i]->name));
    matched.push_back(std::move(given[i]).value());
    matcher.check(*inputs[i], matched.back());
  }
  if (next != unnamed.end()) {
    throw matcher.error(fmt::format("it has {} too many", counted(unnamed.end() - next, "input")));
  }
  return matched;
}

SymbolValues exampleSymbols(const Program& program) {
  SymbolValues symbols;
  for (const Value* input : program.inputsOfKind(InputKind::User)) {
    forEachExpr(input->type, [&](const SymExpr& expr) {
      if (const auto* hint = std::get_if<int64_t>(&expr.hint))
        solve(expr, std::clamp<int64_t>(*hint, 0, kHuge), symbols);
    });
  }
  return symbols;
}

Tensor inRecordedLayout(const Tensor& tensor, const TensorType& type) {
  const std::optional<Geometry> example = type.exampleGeometry();
  if (!example || example->isContiguous() || !example->isDense() ||
      !tensor.geometry.isContiguous() || !tensor.hasValues()) {
    return tensor;
  }
  Dims strides(example->sizes.size());
  int64_t stride = 1;
  for (const std::vector<size_t> order = example->dimensionsByStride();
       const size_t dim : order | std::views::reverse) {
    strides[dim] = stride;
    stride *= std::max<int64_t>(tensor.geometry.sizes[dim], 1);
  }
  return withStrides(tensor, std::move(strides));
}

}  // namespace pt2opt
