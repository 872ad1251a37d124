#include "infer/arguments.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "ir/mutation.h"
#include "ir/printer.h"
#include "support/text.h"

namespace pt2opt {
namespace {

using Kind = OperatorSchema::Kind;
using Item = Kind::Item;
using Parameter = OperatorSchema::Parameter;
using Passed = NamedArgument::Passed;

/// What a single argument is, in a schema's terms. A complex number is a Scalar.
Item itemOf(const Argument& argument) {
  using enum Kind::Item;
  constexpr std::array kOfLiteral = {Other, Bool,         Int,    Float,  Scalar, String,
                                     DType, MemoryFormat, Layout, Device, Int};
  static_assert(kOfLiteral.size() == std::variant_size_v<Literal>);
  const Value* value = argument.value();
  if (const Literal* literal =
          value != nullptr ? std::get_if<Literal>(&value->type()) : argument.as<Literal>())
    return kOfLiteral.at(literal->index());
  if (value == nullptr) return Other;
  if (const auto* scalar = std::get_if<ScalarType>(&value->type()))
    return std::array{Int, Float, Bool}.at(static_cast<size_t>(scalar->kind));
  return value->tensorType() != nullptr ? Tensor : Other;
}

bool isNumber(Item item) { return item >= Item::Int && item <= Item::Scalar; }
bool holdsNone(const Argument& argument) { return argument.literal<None>() != nullptr; }

bool fitsItem(const Argument& argument, Item wanted, const Node& call) {
  const Item given = itemOf(argument);
  if (given == wanted || wanted == Item::Other) return true;
  if (given == Item::Tensor)
    return isNumber(wanted) && argument.value()->tensorType()->sizes.empty();
  switch (wanted) {
    case Item::Tensor: return isNumber(given) && has(call, Trait::TakesNumbers);
    case Item::Scalar: return isNumber(given);
    case Item::Float:
    case Item::Int:
    case Item::Bool: return given == Item::Int || given == Item::Bool;
    case Item::Device: return given == Item::String;
    default: return false;
  }
}

bool fits(const Argument& argument, const Kind& kind, const Node& call) {
  if (holdsNone(argument)) return kind.isOptional;
  const auto* list = argument.as<List>();
  if (list == nullptr)
    return (!kind.isList || kind.repeatsItem) && fitsItem(argument, kind.item, call);
  return kind.isList && std::ranges::all_of(list->items, [&](const Argument& item) {
           return holdsNone(item) ? kind.hasOptionalItems : fitsItem(item, kind.item, call);
         });
}

std::string describe(const Kind& kind) {
  constexpr std::array kNames = {"object", "tensor", "int",    "float",         "bool",  "number",
                                 "string", "dtype",  "layout", "memory format", "device"};
  const std::string name = kNames.at(static_cast<size_t>(kind.item));
  if (kind.isList) return "a list of " + name + "s";
  return (kind.item == Item::Int || kind.item == Item::Other ? "an " : "a ") + name;
}

std::string describe(const Argument& argument) {
  const Value* value = argument.value();
  return value != nullptr ? fmt::format("{}, which is {}", value->name(), toString(value->type()))
                          : toString(argument);
}

std::vector<std::string> parameterNames(const OperatorSchema& schema) {
  std::vector<std::string> names;
  for (const Parameter& parameter : schema.parameters) names.push_back(parameter.name);
  return names;
}

/// With `byPlace`, positional arguments go to the parameter at their place, whatever their names.
std::optional<ArgumentFault> faultIn(const Node& call, const OperatorSchema& schema, bool byPlace) {
  const std::vector<Parameter>& parameters = schema.parameters;
  const auto fault = [&](std::optional<size_t> index, const std::string& cause) {
    return ArgumentFault{index, call.op() + " " + cause, "it is " + schema.signature};
  };
  std::vector<bool> isGiven(parameters.size());
  for (size_t i = 0; i < call.arguments().size(); ++i) {
    const auto& [name, argument, passed, passthrough] = call.arguments()[i];
    const bool isPositional = passed == Passed::Positionally;
    const size_t place =
        name.empty() || (byPlace && isPositional)
            ? i
            : std::ranges::find(parameters, name, &Parameter::name) - parameters.begin();
    if (place >= parameters.size() && !name.empty())
      return ArgumentFault{i, fmt::format("{} has no argument '{}'", call.op(), name),
                           suggest(name, parameterNames(schema))};
    if (place >= parameters.size()) return fault(i, "is given too many arguments");
    const Parameter& parameter = parameters[place];
    if (isGiven[place]) return fault(i, fmt::format("is given '{}' twice", parameter.name));
    isGiven[place] = true;
    // PyTorch goes by place here, so after a gap it would hand the argument to another parameter.
    if ((isPositional || name.empty()) && (parameter.isKeywordOnly || place != i))
      return fault(i, fmt::format("needs '{}' as a keyword here", parameter.name));
    if (!fits(argument, parameter.kind, call))
      return fault(i, fmt::format("takes {} for '{}', not {}", describe(parameter.kind),
                                  parameter.name, describe(argument)));
  }
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (!isGiven[i] && !parameters[i].hasDefault)
      return fault(std::nullopt, fmt::format("lacks its argument '{}'", parameters[i].name));
  }
  return std::nullopt;
}

List::Of kindOfEmptyList(const Kind& kind) {
  switch (kind.item) {
    case Item::Tensor: return List::Of::Tensors;
    case Item::Float: return List::Of::Floats;
    case Item::Bool: return List::Of::Bools;
    case Item::String: return List::Of::Strings;
    default: return List::Of::Ints;
  }
}

/// Whether the list's items are ones that a file can hold in a list of its kind.
bool fitsItsKind(const List& list) {
  using enum List::Of;
  const auto fitsKind = [&](const Argument& item) {
    const Item given = itemOf(item);
    const bool isValue = item.value() != nullptr;
    const auto isListOf = [&](List::Of wanted) {
      return item.as<List>() != nullptr && item.as<List>()->of == wanted;
    };
    switch (list.of) {
      // Control flow lists numbers among its tensors.
      case Tensors: return isValue;
      case OptionalTensors: return isValue || holdsNone(item);
      case Ints: return !isValue && given == Item::Int;
      case SymInts: return given == Item::Int;
      case Floats: return !isValue && (given == Item::Float || given == Item::Int);
      case SymFloats: return given == Item::Float;
      case Bools: return !isValue && given == Item::Bool;
      case SymBools: return given == Item::Bool;
      case Strings: return !isValue && given == Item::String;
      case TensorLists: return isListOf(Tensors);
      case IntLists: return isListOf(Ints);
      case FloatLists: return isListOf(Floats);
      case NamedArguments: return true;
    }
    return false;
  };
  return list.keys.size() == (list.of == NamedArguments ? list.items.size() : 0) &&
         std::ranges::all_of(list.items, fitsKind);
}

}  // namespace

std::optional<ArgumentFault> faultIn(const Node& call, const OperatorSchema& schema) {
  return faultIn(call, schema, false);
}

void bindArguments(MutableNode call, const OperatorSchema& schema) {
  const std::vector<Parameter>& parameters = schema.parameters;
  call.editArguments([&](std::vector<NamedArgument>& arguments) {
    for (size_t i = 0; i < arguments.size(); ++i) {
      NamedArgument& named = arguments[i];
      if (named.name.empty() && i < parameters.size() && !parameters[i].isKeywordOnly)
        named.name = parameters[i].name;
      const auto parameter = std::ranges::find(parameters, named.name, &Parameter::name);
      if (auto* list = named.argument.as<List>();
          list != nullptr && list->items.empty() && parameter != parameters.end())
        list->of = kindOfEmptyList(parameter->kind);
    }
  });
}

std::optional<Passed> usuallyPassed(bool byKeyword, const Origin& origin) {
  if (origin.predatesPyTorch27()) return std::nullopt;
  return byKeyword ? Passed::ByKeyword : Passed::Positionally;
}

List::Of kindOfList(const List& list) {
  using enum List::Of;
  if (!list.keys.empty()) return NamedArguments;
  const auto any = [&](const auto& test) { return std::ranges::any_of(list.items, test); };
  const auto holds = [&](Item wanted) {
    return any([&](const Argument& item) { return itemOf(item) == wanted; });
  };
  const auto holdsListOf = [&](List::Of wanted) {
    return any([&](const Argument& item) {
      return item.as<List>() != nullptr && item.as<List>()->of == wanted;
    });
  };
  const bool isSymbolic = any([](const Argument& item) { return item.value() != nullptr; });
  if (any(holdsNone)) return OptionalTensors;
  const auto isObject = [](const Argument& item) {
    return item.value() != nullptr && itemOf(item) == Item::Other;
  };
  if (holds(Item::Tensor) || any(isObject)) return Tensors;
  if (holds(Item::String)) return Strings;
  if (holds(Item::Float)) return isSymbolic ? SymFloats : Floats;
  if (holds(Item::Bool)) return isSymbolic ? SymBools : Bools;
  if (holdsListOf(Tensors)) return TensorLists;
  if (holdsListOf(Floats)) return FloatLists;
  if (holdsListOf(Ints)) return IntLists;
  return isSymbolic ? SymInts : Ints;
}

bool classify(Argument& argument) {
  auto* list = argument.as<List>();
  if (list == nullptr) return true;
  if (!std::ranges::all_of(list->items, classify)) return false;
  if (!fitsItsKind(*list)) list->of = kindOfList(*list);
  return fitsItsKind(*list);
}

std::optional<ArgumentFault> classifyLists(MutableNode call) {
  std::optional<ArgumentFault> fault;
  call.editArguments([&](std::vector<NamedArgument>& arguments) {
    for (size_t i = 0; i < arguments.size() && !fault; ++i) {
      if (classify(arguments[i].argument)) continue;
      fault = {i, "a program cannot hold the list " + toString(arguments[i].argument),
               "give all of its items one type"};
    }
  });
  return fault;
}

std::optional<ArgumentFault> faultInDialect(const Node& call, const OperatorSchema& schema,
                                            const Origin& origin) {
  if (!isOneOf(origin.dialect, {"ATEN", "EDGE"}) ||
      std::ranges::none_of(schema.parameters, &Parameter::isWritten))
    return std::nullopt;
  return ArgumentFault{std::nullopt,
                       fmt::format("{} writes to an argument, which no call of an {} program may",
                                   call.op(), origin.dialect),
                       "use the form of the operator that returns a new tensor"};
}

std::string suggestOperator(const Node& call, Backend& backend) {
  const std::vector<std::string> operators = backend.operatorNames();
  std::vector<std::string> families;
  for (const std::string& op : operators) {
    const std::string family = op.substr(0, op.rfind('.'));
    if (families.empty() || families.back() != family) families.push_back(family);
  }
  const bool isFamily = std::ranges::find(families, call.family()) != families.end();
  const std::vector<std::string> near =
      isFamily ? std::vector{std::string(call.family())} : nearest(call.family(), families, 1);
  if (near.empty()) return "";
  std::vector<std::string> overloads;
  for (const std::string& op : operators) {
    const OperatorSchema* schema =
        op.starts_with(near[0] + ".") && op != call.op() ? backend.schema(op) : nullptr;
    if (schema == nullptr) continue;
    overloads.push_back(op.ends_with(".default") ? near[0] : op);
    if (!faultIn(call, *schema, true)) return fmt::format("did you mean '{}'?", overloads.back());
  }
  if (!isFamily) return fmt::format("did you mean '{}'?", near[0]);
  return backend.schema(call.op()) == nullptr ? "choose from " + join(overloads, ", ") : "";
}

}  // namespace pt2opt
