#include "run/signature.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <ranges>
#include <span>

#include "io/schema/call_structure.h"
#include "ir/symbolic/symbols.h"
#include "ir/tensor/relayout.h"
#include "support/error.h"
#include "support/sizes.h"
#include "support/text.h"

namespace pt2opt {
namespace {

bool isIn(int64_t size, const Range& range) {
  return size >= range.min.value_or(size) && size <= range.max.value_or(size);
}

/// Whether both are numbers or both are strings, and they differ. Only the start of a long saved
/// string is read, so a prefix counts as equal.
bool contradicts(const Literal& given, const Literal& fixed) {
  const auto* text = std::get_if<std::string>(&given);
  if (text != nullptr && std::holds_alternative<std::string>(fixed))
    return !std::get<std::string>(fixed).starts_with(*text);
  return toReal(given) && toReal(fixed) && toReal(given) != toReal(fixed) &&
         toString(given) != toString(fixed);
}

class InputChecker {
 public:
  explicit InputChecker(const Program& program) : program_(program) {}

  void check(const Value& input, const Datum& datum) {
    const auto wrong = [&](const std::string& why) {
      return error(fmt::format("input '{}' is {}, {}", input.name(), toString(datum), why));
    };
    const auto checkSize = [&](const SymInt& expected, int64_t size) {
      if (expected.expr) solve(*expected.expr, size, symbols_);
      const int64_t needed =
          expected.expr ? expected.expr->evaluate(symbols_).value_or(size) : expected.value;
      if (needed == size) return;
      throw wrong(expected.expr ? fmt::format("but {} has to be {}", toString(expected), needed)
                                : "not " + toString(input.type()));
    };
    if (const TensorType* type = input.tensorType()) {
      const Tensor* tensor = datum.tensor();
      if (tensor == nullptr || tensor->dtype != type->dtype ||
          tensor->geometry.sizes.size() != type->sizes.size()) {
        throw wrong("not " + toString(input.type()));
      }
      for (size_t dim = 0; dim < type->sizes.size(); ++dim)
        checkSize(type->sizes[dim], tensor->geometry.sizes[dim]);
    } else if (const auto* scalar = std::get_if<ScalarType>(&input.type())) {
      if (datum.literal() == nullptr || !toReal(*datum.literal())) throw wrong("not a number");
      const auto* integer = std::get_if<int64_t>(datum.literal());
      if (integer != nullptr && scalar->expr) checkSize({0, scalar->expr}, *integer);
    }
    const auto* fixed = std::get_if<Literal>(&input.type());
    if (fixed != nullptr && datum.literal() != nullptr && contradicts(*datum.literal(), *fixed))
      throw wrong("but the program was exported for " + toString(*fixed));
    for (const auto& [symbol, value] : symbols_) {
      const int64_t size = std::get<int64_t>(value);
      if (program_.ranges.contains(symbol) && !isIn(size, acceptedRange(program_, symbol)))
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

/// The datum for a leaf. An integer input may come as a tensor, since safetensors holds nothing
/// else.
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

/// For each input, the leaf under the same dict keys; empty unless that pairs all of both.
std::vector<const SavedLeaf*> leavesByKeys(const Program& program,
                                           const std::vector<SavedLeaf>& leaves) {
  const CallStructure structure = CallStructure::ofInputs(program);
  if (!structure.isKnown || structure.keys.size() != leaves.size()) return {};
  std::multimap<std::vector<std::string>, const SavedLeaf*> left;
  for (const SavedLeaf& leaf : leaves) left.emplace(leaf.keys, &leaf);
  std::vector<const SavedLeaf*> paired;
  for (const std::vector<std::string>& keys : structure.keys) {
    const auto first = left.lower_bound(keys);
    if (first == left.end() || first->first != keys) return {};
    paired.push_back(left.extract(first).mapped());
  }
  return paired;
}

void castFloatsFor(const Value& input, Datum& datum, Backend& backend) {
  const Tensor* tensor = datum.tensor();
  const TensorType* type = input.tensorType();
  if (tensor != nullptr && type != nullptr && numberKind(tensor->dtype) == NumberKind::Real &&
      numberKind(type->dtype) == NumberKind::Real)
    datum = backend.cast(datum, type->dtype);
}

}  // namespace

Range acceptedRange(const Program& program, std::string_view symbol, int64_t shift) {
  const auto found = program.ranges.find(symbol);
  if (found == program.ranges.end()) return {};
  Range range;
  const auto& [min, max, passthrough] = found->second;
  if (min && *min > 2 - shift && *min < kHuge) range.min = *min + shift;
  if (max && *max > -kHuge && *max < kHuge) range.max = *max + shift;
  return range;
}

bool acceptsSizes(const Program& program, const SymbolValues& symbols) {
  bool holds = true;
  const auto check = [&](const std::shared_ptr<const SymExpr>& expr) {
    const std::optional<int64_t> size = expr ? expr->evaluate(symbols) : std::nullopt;
    if (size) holds = holds && *size >= 0 && isIn(*size, acceptedRange(program, toString(*expr)));
  };
  for (const Value* input : program.inputsOfKind(InputKind::User)) {
    if (const auto* scalar = std::get_if<ScalarType>(&input->type())) check(scalar->expr);
    if (input->tensorType() == nullptr) continue;
    for (const SymInt& size : input->tensorType()->sizes) check(size.expr);
  }
  return holds && std::ranges::all_of(symbols, [&](const auto& entry) {
           return isIn(std::get<int64_t>(entry.second), acceptedRange(program, entry.first));
         });
}

void checkInputs(const Program& program, const std::vector<Datum>& data) {
  InputChecker checker(program);
  auto next = data.begin();
  for (const Value* input : program.inputsOfKind(InputKind::User)) checker.check(*input, *next++);
}

bool accepts(const Program& program, const std::vector<Datum>& data) {
  try {
    checkInputs(program, data);
  } catch (const Error&) {
    return false;
  }
  return true;
}

std::string describeInputs(const Program& program) {
  std::vector<std::string> inputs;
  for (const Value* input : program.inputsOfKind(InputKind::User))
    inputs.push_back(input->name() + ": " + toString(input->type()));
  std::vector<std::string> ranges;
  for (const auto& [symbol, range] : program.ranges) {
    if (!isDataDependent(symbol)) ranges.push_back(toString(range, symbol));
  }
  return (inputs.empty() ? "no inputs" : join(inputs, ", ")) +
         (ranges.empty() ? "" : "; " + join(ranges, ", "));
}

std::vector<Datum> matchInputs(const Program& program, const std::vector<SavedLeaf>& leaves,
                               bool needsNames, Backend* floatCaster) {
  const std::vector<Value*> inputs = program.inputsOfKind(InputKind::User);
  const auto isFixed = [](const Value* input) {
    return std::holds_alternative<Literal>(input->type());
  };
  InputChecker checker(program);
  std::vector<std::optional<Datum>> given(inputs.size());
  std::vector<const SavedLeaf*> unnamed;
  if (!needsNames) unnamed = leavesByKeys(program, leaves);
  for (const SavedLeaf& leaf : std::span(leaves).subspan(unnamed.size())) {
    const std::string name = join(leaf.keys, "_");
    const auto input = std::ranges::find_if(
        inputs, [&](const Value* one) { return !name.empty() && one->name() == lowercase(name); });
    if (input != inputs.end() && !given[input - inputs.begin()]) {
      given[input - inputs.begin()] = toInput(leaf, **input);
    } else if (needsNames) {
      throw checker.error(fmt::format("the program has no input '{}'", name));
    } else {
      unnamed.push_back(&leaf);
    }
  }
  // A dataclass is saved with the fields that are None, which are no inputs.
  if (unnamed.size() > inputs.size()) {
    std::erase_if(unnamed,
                  [](const SavedLeaf* leaf) { return isNone(std::get_if<Literal>(&leaf->value)); });
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (isNone(std::get_if<Literal>(&inputs[i]->type()))) given[i] = Datum();
    }
  }
  // What export fixed to a literal may be left out.
  const bool includesFixed = std::cmp_equal(
      unnamed.size(), std::ranges::count(given, false, &std::optional<Datum>::has_value));
  auto next = unnamed.begin();
  std::vector<Datum> matched;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!given[i] && next != unnamed.end() && (includesFixed || !isFixed(inputs[i])))
      given[i] = toInput(**next++, *inputs[i]);
    if (isFixed(inputs[i]) && given[i]) checker.check(*inputs[i], *given[i]);
    if (isFixed(inputs[i])) given[i] = {std::get<Literal>(inputs[i]->type())};
    if (!given[i]) throw checker.error(fmt::format("input '{}' is missing", inputs[i]->name()));
    matched.push_back(std::move(given[i]).value());
    if (floatCaster != nullptr) castFloatsFor(*inputs[i], matched.back(), *floatCaster);
    checker.check(*inputs[i], matched.back());
  }
  if (next != unnamed.end()) {
    throw checker.error(fmt::format("it has {} too many; leave out any labels",
                                    counted(unnamed.end() - next, "input")));
  }
  return matched;
}

Dims recordedStrides(const Dims& sizes, const TensorType& type) {
  const std::optional<Geometry> example = type.exampleGeometry();
  const bool isPermuted = example && !example->isContiguous() && example->isDense();
  std::vector<size_t> order(sizes.size());
  std::iota(order.begin(), order.end(), size_t{0});
  if (isPermuted) order = example->dimensionsByStride();
  Dims strides(sizes.size());
  int64_t stride = 1;
  for (const size_t dim : order | std::views::reverse) {
    strides[dim] = stride;
    stride = saturatingMultiply(stride, std::max<int64_t>(sizes[dim], 1));
  }
  return strides;
}

Tensor inRecordedLayout(const Tensor& tensor, const TensorType& type) {
  const std::optional<Geometry> example = type.exampleGeometry();
  if (!example || example->isContiguous() || !example->isDense() ||
      !tensor.geometry.isContiguous() || !tensor.hasValues()) {
    return tensor;
  }
  return withStrides(tensor, recordedStrides(tensor.geometry.sizes, type));
}

}  // namespace pt2opt
