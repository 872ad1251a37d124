#include "eval/wrappers.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "support/text.h"

namespace pt2opt {
namespace {

using Kind = WrappedCall::Kind;

/// The arguments of a wrapped operator, by name, and one way to call it for each kind of wrapper.
class Wrapper {
 public:
  Wrapper(Backend& backend, const WrappedCall& call, Interpreter::Lookup lookup,
          const CallOptions& options)
      : backend_(backend), schema_(backend.schema(call.op)), options_(options) {
    if (schema_ == nullptr) throw inputError("there is no operator " + call.op);
    size_t position = 0;
    for (const NamedArgument& named : call.arguments) {
      if (named.name.empty() && position == schema_->parameters.size())
        throw inputError("it has too many arguments for " + call.op);
      given_[named.name.empty() ? schema_->parameters[position++].name : named.name] =
          toDatum(named.argument, lookup);
    }
  }

  /// An operator without results gives one None, as in Python.
  std::vector<Datum> callOperator() {
    Backend::Arguments arguments;
    for (const OperatorSchema::Parameter& parameter : schema_->parameters)
      arguments.push_back(takeIfGiven(parameter.name));
    if (!given_.empty())
      throw inputError(fmt::format("its operator takes no argument '{}'", given_.begin()->first));
    std::vector<Datum> returned = backend_.call(*schema_, arguments, options_);
    if (returned.empty()) returned.emplace_back();
    return returned;
  }

  std::vector<Datum> outDType(DType dtype) {
    // What all operands promote to, together with a tensor of `dtype` that has dimensions.
    Datum wide = backend_.apply("aten.ones", {Dims{1}, dtype});
    for (const auto& [name, datum] : given_) {
      const Tensor* tensor = datum.tensor();
      const bool isReal =
          datum.literal() != nullptr && std::holds_alternative<double>(*datum.literal());
      if (tensor == nullptr && !isReal) continue;
      const Datum sample =
          isReal ? datum
                 : backend_.apply("aten.ones", {tensor->geometry.sizes.empty() ? Dims() : Dims{1},
                                                tensor->dtype});
      wide = backend_.apply("aten.mul.Tensor", {wide, sample});
    }
    for (auto& [name, datum] : given_) {
      if (datum.tensor() != nullptr) datum = backend_.cast(datum, wide.asTensor().dtype);
    }
    return {backend_.cast(callOperator().front(), dtype)};
  }

  std::vector<Datum> writeToCopiesOfArguments() {
    std::vector<Datum> copies;
    for (const OperatorSchema::Parameter& parameter : schema_->parameters) {
      if (parameter.isWritten)
        given_[parameter.name] = copies.emplace_back(copyOf(take(parameter.name)));
    }
    return followedBy(copies);
  }

  /// Written arguments may overlap, so each is described as a view of one of `_all_bases`.
  std::vector<Datum> writeToCopiesOfBases() {
    const Datum copies = copyOf(takeIfGiven("_all_bases").value_or(Datum::of({})));
    if (copies.list() == nullptr) throw inputError("its bases are no list");
    for (const OperatorSchema::Parameter& parameter : schema_->parameters) {
      if (!parameter.isWritten) continue;
      const std::string prefix = "_" + parameter.name;
      const std::optional<Datum> length = takeIfGiven(prefix + "_length");
      if (!length || isNone(length->literal())) {
        given_[parameter.name] = length ? Datum() : viewOf(*copies.list(), prefix);
        continue;
      }
      std::vector<Datum> views;
      for (int64_t i = 0; i < toInteger(*length); ++i)
        views.push_back(viewOf(*copies.list(), fmt::format("{}_{}", prefix, i)));
      given_[parameter.name] = {std::move(views)};
    }
    return followedBy(*copies.list());
  }

 private:
  std::optional<Datum> takeIfGiven(const std::string& name) {
    auto entry = given_.extract(name);
    return entry ? std::optional(std::move(entry.mapped())) : std::nullopt;
  }

  Datum take(const std::string& name) {
    std::optional<Datum> datum = takeIfGiven(name);
    if (!datum) throw inputError(fmt::format("the argument '{}' is missing", name));
    return std::move(*datum);
  }

  static int64_t toInteger(const Datum& datum) {
    const auto* integer = std::get_if<int64_t>(&datum.asLiteral());
    if (integer == nullptr) throw inputError("expected an integer, found " + toString(datum));
    return *integer;
  }

  /// Calls the operator, and returns its results followed by `copies`.
  std::vector<Datum> followedBy(const std::vector<Datum>& copies) {
    std::vector<Datum> returned = callOperator();
    returned.insert(returned.end(), copies.begin(), copies.end());
    return returned;
  }

  /// A copy with the same strides and offset, which the descriptions of views rely on.
  static Datum copyOf(Datum datum) {
    if (Tensor* tensor = datum.tensor(); tensor != nullptr && tensor->hasValues())
      tensor->storage = memoryStorage(tensor->storage->readCopy());
    if (auto* items = std::get_if<std::vector<Datum>>(&datum.content))
      std::ranges::transform(*items, items->begin(), copyOf);
    return datum;
  }

  Datum viewOf(const std::vector<Datum>& bases, const std::string& prefix) {
    const Datum index = take(prefix + "_base_index");
    if (isNone(index.literal())) return {};
    if (toInteger(index) < 0 || toInteger(index) >= std::ssize(bases))
      throw inputError(fmt::format("it has no base {}", toString(index)));
    const Datum& base = bases[toInteger(index)];
    takeIfGiven(prefix + "_alias");
    if (const std::optional<Datum> offset = takeIfGiven(prefix + "_storage_offset")) {
      return backend_.apply("aten.as_strided",
                            {base, take(prefix + "_size"), take(prefix + "_stride"), *offset});
    }
    if (const std::optional<Datum> dim = takeIfGiven(prefix + "_slice_dim")) {
      return backend_.apply("aten.slice.Tensor", {base, *dim, take(prefix + "_slice_start"),
                                                  take(prefix + "_slice_end")});
    }
    return base;
  }

  Backend& backend_;
  const OperatorSchema* schema_;
  const CallOptions& options_;
  std::map<std::string, Datum> given_;
};

}  // namespace

bool onlyPrints(std::string_view op) {
  return isOneOf(op, {"aten._print.default", "higher_order.print"});
}

Datum newToken() { return {Tensor::fromBytes(DType::Float32, {0}, {})}; }

std::vector<Datum> callWrapped(Backend& backend, const Node& node, const WrappedCall& call,
                               Interpreter::Lookup lookup, const CallOptions& options) {
  if (onlyPrints(call.op)) return {newToken(), Datum()};
  Wrapper wrapper(backend, call, lookup, options);
  if (call.kind == Kind::AutoFunctionalized) return wrapper.writeToCopiesOfArguments();
  if (call.kind == Kind::AutoFunctionalizedV2) return wrapper.writeToCopiesOfBases();
  if (call.kind == Kind::OutDType) {
    const auto* dtype = node.arguments()[1].argument.literal<DType>();
    if (dtype == nullptr) throw inputError("it names no dtype");
    return wrapper.outDType(*dtype);
  }
  std::vector<Datum> returned = wrapper.callOperator();
  returned.insert(returned.begin(), newToken());
  return returned;
}

}  // namespace pt2opt
