#include "passes/edit/specialize/bindings.h"

#include <fmt/format.h>

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "io/schema/guards.h"
#include "ir/symbolic/algebra.h"
#include "ir/symbolic/symbols.h"
#include "ir/tensor/relayout.h"
#include "run/inputs.h"
#include "run/numbers.h"
#include "run/signature.h"
#include "support/sizes.h"
#include "support/text.h"

namespace pt2opt {
namespace {

std::optional<Literal> toNumber(const std::string& word) {
  const std::string lower = lowercase(word);
  if (isOneOf(lower, {"ones", "true"})) return int64_t{1};
  if (isOneOf(lower, {"zeros", "false"})) return int64_t{0};
  if (const std::optional<int64_t> integer = parseInteger(word)) return *integer;
  if (const std::optional<double> real = parseReal(word)) return *real;
  return std::nullopt;
}

bool canRepresent(DType dtype, const Literal& number) {
  if (const double real = toReal(number).value_or(0); isInexact(dtype)) {
    const double largest = dtype == DType::Float16 ? kLargestFloat16
                           : itemSize(dtype) < 8   ? FLT_MAX
                                                   : DBL_MAX;
    return toReal(number) && !(std::isfinite(real) && std::abs(real) > largest);
  }
  const auto* integer = std::get_if<int64_t>(&number);
  if (integer == nullptr) return false;
  if (dtype == DType::Bool) return *integer == 0 || *integer == 1;
  const bool isSigned = nameOf(dtype).starts_with("int");
  const int64_t bits = (8 * itemSize(dtype)) - (isSigned ? 1 : 0);
  return (isSigned || *integer >= 0) &&
         (bits >= 63 || (*integer >> bits) == (*integer < 0 ? -1 : 0));
}

class FixingsReader {
 public:
  explicit FixingsReader(const Program& program)
      : program_(program), inputs_(program.inputsOfKind(InputKind::User)) {}

  void readShape(const std::string& setting) {
    const auto [input, given] = splitAtName(setting, "shape=x=1x3x64x64");
    const TensorType* type = input->tensorType();
    const std::vector<std::string_view> sizes = split(given, 'x');
    if (type == nullptr || sizes.size() != type->sizes.size())
      throw wrongSizes(
          fmt::format("'{}' is {}, not {}", input->name(), toString(input->type()), given));
    for (size_t dim = 0; dim < sizes.size(); ++dim) {
      if (sizes[dim] == "_") continue;
      const size_t dots = sizes[dim].find("..");
      const std::optional<int64_t> least = parseInteger(sizes[dim].substr(0, dots));
      const std::optional<int64_t> most =
          dots != std::string_view::npos ? parseInteger(sizes[dim].substr(dots + 2)) : least;
      if (!least || !most || *least < 0 || *most < *least || *most >= kHuge) {
        throw usageError(fmt::format("'{}' in '{}' is not a size", sizes[dim], setting),
                         "write a number, a range such as 1..8, or _ to leave it as it is");
      }
      const std::string what = fmt::format("dimension {} of '{}'", dim, input->name());
      *least == *most ? fix(type->sizes[dim], *least, what)
                      : bound(type->sizes[dim], *least, *most, what);
    }
  }

  void readValue(const std::string& setting) {
    const auto [input, given] = splitAtName(setting, "value=mask=ones");
    std::optional<Literal> number = toNumber(given);
    if (const auto* literal = std::get_if<Literal>(&input->type())) {
      // Export has built a plain Python value into the graph, so only that very one is right.
      const bool isSame = *literal == Literal(given) || toString(*literal) == given ||
                          (number && toReal(*literal) == toReal(*number));
      if (!isSame)
        throw usageError(
            fmt::format("export has fixed '{}' to {}", input->name(), toString(*literal)));
      number = *literal;
    }
    Leaf value = number ? Leaf(*number) : readFromFile(*input, given);
    if (auto* tensor = std::get_if<Tensor>(&value)) {
      fit(*input, *tensor, given);
    } else if (!std::holds_alternative<Literal>(input->type())) {
      fit(*input, std::get<Literal>(value));
    }
    if (!bindings_.inputs.emplace(input->name(), std::move(value)).second)
      throw usageError(fmt::format("'{}' is given a value twice", input->name()));
  }

  void readCopy(const std::string& name) {
    if (inputNamed(name).tensorType() == nullptr)
      throw usageError(fmt::format("'{}' is no tensor, so it cannot be copied", name));
    // One with a value is copied in any case.
    if (!bindings_.inputs.contains(name)) bindings_.copies.push_back(name);
  }

  Bindings finish(const Guards& guards) {
    checkDemands();
    checkBounds();
    if (!acceptsSizes(program_, bindings_.symbols))
      throw wrongSizes("a size is outside its range at " + describeSymbols());
    if (const std::string guard = guards.firstBrokenBy(bindings_.symbols); !guard.empty()) {
      throw wrongSizes(fmt::format("the program was exported for `{}`, which is false at {}", guard,
                                   describeSymbols()));
    }
    return std::move(bindings_);
  }

 private:
  struct Demand {
    SymInt size;
    int64_t wanted;
    std::string what;
  };

  std::pair<const Value*, std::string> splitAtName(const std::string& setting,
                                                   std::string_view example) const {
    const size_t equals = setting.find('=');
    if (equals == std::string::npos || equals + 1 == setting.size()) {
      throw usageError(fmt::format("'{}' does not name an input and say what it is to be", setting),
                       fmt::format("write it as in {}", example));
    }
    return {&inputNamed(setting.substr(0, equals)), setting.substr(equals + 1)};
  }

  const Value& inputNamed(const std::string& name) const {
    std::vector<std::string> names;
    for (const Value* input : inputs_) {
      if (input->name() == name) return *input;
      names.push_back(input->name());
    }
    throw usageError(fmt::format("there is no input '{}'", name), suggest(name, names));
  }

  /// The file may hold just that input, or a whole batch.
  Leaf readFromFile(const Value& input, const std::string& path) {
    bindings_.files.push_back(path);
    return within(path, [&]() -> Leaf {
      const std::vector<SavedLeaf> leaves = readLeaves(path);
      for (const SavedLeaf& leaf : leaves) {
        const bool isOnlyOne = leaves.size() == 1 && leaf.keys.empty();
        if (isOnlyOne || lowercase(join(leaf.keys, "_")) == input.name()) return leaf.value;
      }
      const bool isFlatDict = std::ranges::all_of(leaves, &SavedLeaf::isTopLevelMember);
      const Datum datum = matchInputs(program_, leaves, isFlatDict)
                              .at(std::ranges::find(inputs_, &input) - inputs_.begin());
      return datum.tensor() != nullptr ? Leaf(*datum.tensor()) : Leaf(datum.asLiteral());
    });
  }

  /// Checks a tensor against the type of the input, fixes the sizes, and gives it the layout and
  /// the device of the input.
  void fit(const Value& input, Tensor& tensor, const std::string& path) {
    const TensorType* type = input.tensorType();
    if (type == nullptr || tensor.dtype != type->dtype ||
        tensor.geometry.sizes.size() != type->sizes.size()) {
      throw wrongSizes(fmt::format("'{}' is {}, and {} has {}", input.name(),
                                   toString(input.type()), path, toString(tensor)));
    }
    if (!tensor.hasValues() || type->device.isMeta()) {
      throw inputError(fmt::format("'{}' cannot have values on the meta device", input.name()),
                       "give a real tensor, and run set-weights first");
    }
    for (size_t dim = 0; dim < type->sizes.size(); ++dim) {
      fix(type->sizes[dim], tensor.geometry.sizes[dim],
          fmt::format("dimension {} of '{}'", dim, input.name()));
    }
    tensor = withStrides(tensor, recordedStrides(tensor.geometry.sizes, *type));
    tensor.device = type->device;
    tensor.requiresGrad = false;
  }

  void fit(const Value& input, const Literal& number) {
    const auto* scalar = std::get_if<ScalarType>(&input.type());
    const TensorType* type = input.tensorType();
    const bool isSize =
        scalar != nullptr && scalar->expr && std::holds_alternative<int64_t>(number);
    if (isSize) fix({0, scalar->expr}, std::get<int64_t>(number), "'" + input.name() + "'");
    if (isSize ||
        (type != nullptr && type->layout == Layout::Strided && canRepresent(type->dtype, number)))
      return;
    throw usageError(fmt::format("'{}' is {}, so it cannot be {}", input.name(),
                                 toString(input.type()), toString(number)));
  }

  /// Demands that `size` be `wanted`. That is checked only once all options are read, since `s0*s1`
  /// may come before `s0`.
  void fix(const SymInt& size, int64_t wanted, std::string what) {
    if (size.expr) solve(*size.expr, wanted, bindings_.symbols);
    demands_.push_back({size, wanted, std::move(what)});
  }

  /// Keeps `size` between two numbers. Of several ranges for one symbol, what they share is left.
  void bound(const SymInt& size, int64_t least, int64_t most, const std::string& what) {
    const std::string is = fmt::format("{} is {}", what, toString(size));
    if (!size.expr) throw wrongSizes(is + ", and only a new export can make it dynamic");
    SymbolValues low;
    SymbolValues high;
    solve(*size.expr, least, low);
    solve(*size.expr, most, high);
    if (low.empty()) throw wrongSizes(is + ", so bound the inputs that have those symbols instead");
    // Solving rounds down, as for `2*s0` from 3 on.
    const int64_t first =
        std::get<int64_t>(low.begin()->second) + (evaluate(size, low) < least ? 1 : 0);
    const int64_t last = std::get<int64_t>(high.begin()->second);
    Range& range = bindings_.bounds[low.begin()->first];
    range = {std::max(range.min.value_or(0), first), std::min(range.max.value_or(last), last)};
    if (range.min > range.max)
      throw wrongSizes(fmt::format("{}, so it cannot be from {} to {}", is, least, most));
  }

  void checkBounds() {
    for (const auto& [symbol, range] : std::exchange(bindings_.bounds, {})) {
      const auto fixed = bindings_.symbols.find(symbol);
      if (fixed != bindings_.symbols.end()) {
        const int64_t value = std::get<int64_t>(fixed->second);
        if (value >= range.min && value <= range.max) continue;
        throw wrongSizes(
            fmt::format("{} cannot be {} with {}", symbol, value, toString(range, symbol)));
      }
      // Beyond its range, export has not traced the model.
      for (const std::optional<int64_t>& end : {range.min, range.max}) {
        if (!acceptsSizes(program_, {{symbol, end.value_or(0)}}))
          throw wrongSizes(toString(range, symbol) + " is wider than what was exported");
      }
      if (range.min == range.max) {
        bindings_.symbols[symbol] = range.min.value_or(0);
      } else {
        bindings_.bounds[symbol] = range;
      }
    }
  }

  void checkDemands() {
    for (const auto& [size, wanted, what] : demands_) {
      if (size.expr) solve(*size.expr, wanted, bindings_.symbols);
    }
    for (const auto& [size, wanted, what] : demands_) {
      const std::optional<int64_t> value = evaluate(size, bindings_.symbols);
      if (value == wanted) continue;
      const std::string is = fmt::format("{} is {}", what, toString(size));
      if (!value) throw wrongSizes(is + ", so fix the inputs that have those symbols instead");
      throw wrongSizes(fmt::format("{}{}, so it cannot be {}", is,
                                   size.expr ? fmt::format(" = {}", *value) : "", wanted));
    }
  }

  std::string describeSymbols() const {
    std::vector<std::string> settings;
    for (const auto& [symbol, value] : bindings_.symbols)
      settings.push_back(symbol + " = " + toString(value));
    return join(settings, ", ");
  }

  Error wrongSizes(const std::string& cause) const {
    return usageError(cause, "the program takes " + describeInputs(program_));
  }

  const Program& program_;
  std::vector<Value*> inputs_;
  Bindings bindings_;
  std::vector<Demand> demands_;
};

}  // namespace

Bindings Bindings::read(const Program& program, const Guards& guards,
                        const std::vector<std::string>& shapes,
                        const std::vector<std::string>& values,
                        const std::vector<std::string>& copies) {
  FixingsReader reader(program);
  for (const std::string& shape : shapes) reader.readShape(shape);
  for (const std::string& value : values) reader.readValue(value);
  for (const std::string& name : copies) reader.readCopy(name);
  return reader.finish(guards);
}

}  // namespace pt2opt
