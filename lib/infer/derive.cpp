#include "infer/derive.h"

#include <algorithm>
#include <map>

#include "eval/interpreter.h"
#include "eval/python_math.h"
#include "infer/arithmetic.h"
#include "infer/subgraphs.h"
#include "infer/survey.h"
#include "ir/mutation.h"
#include "ir/ops/higher_order.h"
#include "ir/symbolic/algebra.h"
#include "ir/symbolic/symbols.h"
#include "support/text.h"

namespace pt2opt {
namespace {

constexpr size_t kMostSymbols = 8;

void appendKey(std::string& key, const SymInt& number) {
  number.expr ? key.append("(").append(number.expr->text).append(")")
              : key.append("#").append(bytesOf(number.value));
}

void appendKey(std::string& key, const Type& type) {
  const auto* tensor = std::get_if<TensorType>(&type);
  if (tensor == nullptr) {
    key += toString(type);
    return;
  }
  key.append(bytesOf(tensor->dtype))
      .append(bytesOf(tensor->layout))
      .append(toString(Literal(tensor->device)));
  for (const SymInt& size : tensor->sizes) appendKey(key, size);
  for (const SymInt& stride : tensor->strides) appendKey(key, stride);
  appendKey(key, tensor->offset);
  key += tensor->requiresGrad ? '+' : '-';
}

void appendKey(std::string& key, const Argument& argument) {
  if (const Value* value = argument.value()) appendKey(key, value->type());
  if (const auto* literal = argument.as<Literal>()) key += toString(*literal);
  if (const auto* list = argument.as<List>()) {
    key += '[';
    for (const Argument& item : list->items) appendKey(key, item);
  }
  key += ',';
}

std::string keyOf(const Node& call, const ProbeOptions& options) {
  std::string key = call.op() + (options.autocast ? nameOf(*options.autocast) : "");
  for (const NamedArgument& named : call.arguments())
    appendKey(key.append(named.name), named.argument);
  return key;
}

/// The device that the call names, or else that of its tensor operands. An operand on the CPU
/// yields to one on another device.
Device deviceOf(const Node& call) {
  for (const NamedArgument& named : call.arguments()) {
    if (const auto* device = named.argument.literal<Device>()) return *device;
  }
  Device device;
  call.forEachOperand([&](const Value& operand) {
    const TensorType* type = operand.tensorType();
    if (type != nullptr && (device.type == "cpu" || has(call, Trait::Casts))) device = type->device;
  });
  return device;
}

/// The options with which to probe the call. Nothing if it is under autocast for another device
/// than the CPU, whose rules only that device's kernels know.
std::optional<ProbeOptions> optionsAt(const Node& call) {
  for (const Node* region = call.graph().owner(); region != nullptr;
       region = region->graph().owner()) {
    if (HigherOrderCall::of(*region) && castsForAnotherDevice(*region)) return std::nullopt;
  }
  const TensorType* self = call.self() != nullptr ? call.self()->tensorType() : nullptr;
  return ProbeOptions{.autocast = optionsAround(call).autocast,
                      .isTransfer = has(call, Trait::Converts) && self != nullptr &&
                                    self->device != deviceOf(call)};
}

/// Fills in the strides and the offset of a result whose sizes are known. Returns false if no
/// formula fits one of them.
bool deriveLayout(Survey& survey, size_t index, TensorType& type) {
  const ProbeOutcome::Result& example = survey.example().results[index];
  const Geometry geometry = example.datum.asTensor().geometry;
  const std::vector<SymInt> dense = denseStrides(type.sizes, geometry.dimensionsByStride());
  if (!std::ranges::all_of(example.varyingSizes, &Dims::empty)) {
    type.strides = dense;
    return true;
  }
  for (size_t dim = 0; dim <= dense.size(); ++dim) {
    const bool isOffset = dim == dense.size();
    const auto read = [&](const Datum& datum) {
      return isOffset ? datum.asTensor().geometry.offset : datum.asTensor().geometry.strides[dim];
    };
    const std::optional<SymInt> number =
        survey.formulaFor(index, read, isOffset ? SymInt() : dense[dim]);
    if (!number) return false;
    (isOffset ? type.offset : type.strides.emplace_back()) = *number;
  }
  return true;
}

/// Gives the symbol for a size that depends on data. `varying` is as in ProbeOutcome::Result.
using NameSize = FunctionRef<SymInt(size_t dim, const Dims& varying)>;

std::optional<Type> deriveTensor(Survey& survey, size_t index, const Device& device,
                                 NameSize nameSize) {
  const ProbeOutcome::Result example = survey.example().results[index];
  const Tensor& tensor = example.datum.asTensor();
  TensorType type{.dtype = tensor.dtype, .device = device, .layout = tensor.layout};
  for (size_t dim = 0; dim < tensor.geometry.sizes.size(); ++dim) {
    const auto read = [&](const Datum& datum) { return datum.asTensor().geometry.sizes[dim]; };
    const Dims& varying = example.varyingSizes[dim];
    const std::optional<SymInt> size =
        varying.empty() ? survey.formulaFor(index, read) : nameSize(dim, varying);
    if (!size) return std::nullopt;
    type.sizes.push_back(*size);
  }
  if (type.layout != Layout::Strided) return type;
  return deriveLayout(survey, index, type) ? std::optional<Type>(std::move(type)) : std::nullopt;
}

/// The type of a number that follows from sizes alone; nothing if no formula fits.
std::optional<Type> deriveNumber(Survey& survey, size_t index) {
  const Literal example = survey.example().results[index].datum.asLiteral();
  if (!std::holds_alternative<int64_t>(example) && !std::holds_alternative<bool>(example))
    return std::nullopt;
  const std::optional<SymInt> number = survey.formulaFor(index, [](const Datum& datum) {
    const auto* integer = std::get_if<int64_t>(datum.literal());
    return integer != nullptr ? *integer : int64_t{std::get<bool>(datum.asLiteral())};
  });
  if (!number || (number->expr && !isInteger(example))) return std::nullopt;
  return ScalarType{scalarKindOf(example), number->expr, number->expr ? Literal() : example};
}

bool matchesRecord(const ProbeOutcome::Result& seen, const Type& recorded,
                   const SymbolValues& sample) {
  const auto* type = std::get_if<TensorType>(&recorded);
  const Tensor* tensor = seen.datum.tensor();
  const auto isSame = [&](const SymInt& size, int64_t real) {
    return evaluate(size, sample) == real;
  };
  return type != nullptr && tensor != nullptr && type->dtype == tensor->dtype &&
         std::ranges::equal(type->sizes, tensor->geometry.sizes, isSame);
}

}  // namespace

Derivation TypeDeriver::derive(const Node& call) {
  if (isPythonMath(call.op())) return deriveArithmetic(call);
  if (const std::optional<HigherOrderCall> higherOrder = HigherOrderCall::of(call))
    return deriveFromBodies(call, *higherOrder, *this);
  const OperatorSchema* schema = backend_.schema(call.op());
  if (schema == nullptr) return Derivation::unknown("pt2opt does not know the operator");
  if (call.quantization()) return Derivation::unknown("its qparams change what it gives");
  if (schema->returns.empty() && !has(call, Trait::ChecksType)) return {};
  const std::optional<ProbeOptions> options = optionsAt(call);
  if (!options)
    return Derivation::unknown("it runs under autocast for another device than the CPU");
  return deriveOperator(call, *schema, *options);
}

Derivation TypeDeriver::deriveOperator(const Node& call, const OperatorSchema& schema,
                                       const ProbeOptions& options) {
  std::string key = keyOf(call, options);
  if (const auto known = derived_.find(key); known != derived_.end()) return known->second;
  const SampleSpace space = spaceOfOperands(call);
  if (space.symbols().size() > kMostSymbols)
    return Derivation::unknown("it has too many dynamic sizes");
  Survey survey(call, schema, space, options, backend_);
  const ProbeOutcome example = survey.example();
  Derivation derivation{example.verdict, example.cause, example.returns};
  std::map<Dims, SymInt> sizesFromData;
  for (size_t i = 0; i < example.results.size(); ++i) {
    const Type recorded = i < call.results().size() ? call.results()[i]->type() : Type();
    const auto nameSize = [&](size_t dim, const Dims& varying) {
      const auto* before = std::get_if<TensorType>(&recorded);
      if (before != nullptr && dim < before->sizes.size()) return before->sizes[dim];
      SymInt& size = sizesFromData[varying];
      if (size.expr) return size;
      size.expr = newSymbol("u");
      derivation.newSizes.emplace_back(*size.expr->asSymbol());
      return size;
    };
    const ProbeOutcome::Result& seen = example.results[i];
    const std::optional<Type> type =
        seen.isFromData                  ? numberFromData(seen.datum.asLiteral(), recorded)
        : seen.datum.tensor() != nullptr ? deriveTensor(survey, i, deviceOf(call), nameSize)
                                         : deriveNumber(survey, i);
    if (!type) {
      derivation = Derivation::unknown("pt2opt finds no formula for the sizes of its result");
      break;
    }
    derivation.types.push_back(*type);
  }
  // Each call that depends on data needs symbols of its own.
  if (!example.dependsOnData()) derived_.emplace(std::move(key), derivation);
  return derivation;
}

/// The type of a number that is read out of a tensor: the recorded one if it is of the right kind,
/// or else a new symbol.
std::optional<Type> TypeDeriver::numberFromData(const Literal& example, const Type& recorded) {
  if (!toReal(example)) return std::nullopt;
  const ScalarType::Kind kind = scalarKindOf(example);
  if (const auto* before = std::get_if<ScalarType>(&recorded);
      before != nullptr && before->kind == kind)
    return recorded;
  std::shared_ptr<const SymExpr> expr = newSymbol(kind == ScalarType::Kind::Float ? "zuf" : "u");
  // This is how export records a bool.
  if (kind == ScalarType::Kind::Bool) expr = callOf("Equality", {{0, expr}, {1}}).expr;
  return ScalarType{kind, expr};
}

bool TypeDeriver::areEqual(const ScalarType& x, const ScalarType& y) {
  if (x.expr && y.expr && x.expr->isSameAs(*y.expr)) return true;
  if (!x.expr && !y.expr) return x.value == y.value;
  SampleSpace space(program_, examples());
  space.add(x);
  space.add(y);
  if (space.symbols().size() > kMostSymbols) return false;
  std::vector<SymbolValues> samples = space.near();
  std::ranges::move(space.far(), std::back_inserter(samples));
  return std::ranges::all_of(samples, [&](const SymbolValues& sample) {
    const auto valueOf = [&](const ScalarType& one) {
      return one.expr ? evaluate(one.expr->parsed().root, sample) : one.value;
    };
    // Far from the example, both may overflow.
    return valueOf(x) == valueOf(y) && (valueOf(x) || &sample != samples.data());
  });
}

bool TypeDeriver::areEqual(const SymInt& x, const SymInt& y) {
  return x == y || areEqual(ScalarType{.expr = x.expr, .value = x.value},
                            ScalarType{.expr = y.expr, .value = y.value});
}

bool TypeDeriver::agreeInStrides(const TensorType& a, const TensorType& b) {
  if (a.strides.size() != b.strides.size()) return false;
  if (std::ranges::any_of(a.sizes, [](const SymInt& size) { return size.is(0); })) return true;
  for (size_t dim = 0; dim < std::min(a.sizes.size(), a.strides.size()); ++dim) {
    if (!a.sizes[dim].is(1) && !areEqual(a.strides[dim], b.strides[dim])) return false;
  }
  return true;
}

bool TypeDeriver::agree(const Type& a, const Type& b) {
  if (a.index() != b.index()) return false;
  if (const auto* scalar = std::get_if<ScalarType>(&a))
    return scalar->kind == std::get<ScalarType>(b).kind &&
           areEqual(*scalar, std::get<ScalarType>(b));
  const auto* first = std::get_if<TensorType>(&a);
  const auto* second = std::get_if<TensorType>(&b);
  if (first == nullptr) return toString(a) == toString(b);
  return first->dtype == second->dtype && first->device.type == second->device.type &&
         first->layout == second->layout &&
         std::ranges::equal(first->sizes, second->sizes,
                            [&](const SymInt& x, const SymInt& y) { return areEqual(x, y); });
}

bool TypeDeriver::holdsAtSmallSizes(const Node& call) {
  const OperatorSchema* schema = backend_.schema(call.op());
  std::optional<ProbeOptions> options = optionsAt(call);
  if (schema == nullptr || schema->isLoaded || !options || call.quantization() ||
      call.results().empty())
    return false;
  // Only meta kernels are asked: this runs in every analysis, so it has to be cheap, and some CPU
  // kernels crash on empty tensors.
  options->effort = ProbeOptions::Effort::MetaOnly;
  std::string key = keyOf(call, *options);
  for (const auto& result : call.results()) appendKey(key, result->type());
  const auto [entry, isNew] = holds_.try_emplace(std::move(key));
  if (isNew) entry->second = matchesRecordAtSmallSizes(call, *schema, *options);
  return entry->second;
}

/// Probes every combination in which each symbol is 0, 1 or as in the example.
bool TypeDeriver::matchesRecordAtSmallSizes(const Node& call, const OperatorSchema& schema,
                                            const ProbeOptions& options) {
  constexpr size_t kMostCombined = 3;
  const SampleSpace space = spaceOfOperands(call);
  if (space.symbols().size() > kMostCombined) return false;
  SymbolValues twos;
  std::vector<SymbolValues> samples = {space.example()};
  for (const SampleSpace::Symbol& symbol : space.symbols()) {
    if (isDataDependent(symbol.name)) return false;
    twos[symbol.name] = int64_t{2};
    for (SymbolValues sample : std::vector(samples)) {
      for (const int64_t small : {0, 1}) {
        sample[symbol.name] = small;
        samples.push_back(sample);
      }
    }
  }
  // A size such as `s0 // 4` is 0 or 1 at larger values of its symbol too, which the samples miss.
  bool isSmallElsewhere = false;
  call.forEachOperand([&](const Value& operand) {
    forEachLoadedExpr(operand.type(),
                      [&](const SymExpr& expr) { isSmallElsewhere |= expr.evaluate(twos) < 2; });
  });
  return !isSmallElsewhere && std::ranges::all_of(samples, [&](const SymbolValues& sample) {
    const ProbeOutcome seen = probe(call, schema, sample, options, backend_);
    return seen.verdict == Verdict::Known && !seen.dependsOnData() &&
           std::ranges::equal(seen.results, call.results(),
                              [&](const ProbeOutcome::Result& one, const auto& result) {
                                return matchesRecord(one, result->type(), sample);
                              });
  });
}

SampleSpace TypeDeriver::spaceOfOperands(const Node& call) {
  SampleSpace space(program_, examples());
  call.forEachOperand([&](const Value& operand) { space.add(operand.type()); });
  return space;
}

const SymbolValues& TypeDeriver::examples() {
  if (!examples_) examples_ = exampleSymbols(program_);
  return *examples_;
}

std::shared_ptr<const SymExpr> TypeDeriver::newSymbol(std::string_view prefix) {
  if (!nextSymbol_) {
    nextSymbol_ = 0;
    const auto skip = [&](std::string_view symbol) {
      const auto number =
          parseInteger(symbol.substr(std::min(symbol.find_first_of("0123456789"), symbol.size())));
      if (isDataDependent(symbol) && number && *number < INT32_MAX)
        nextSymbol_ = std::max(*nextSymbol_, *number + 1);
    };
    for (const auto& [symbol, range] : program_.ranges) skip(symbol);
    forEachGraph(program_.graph(), [&](const Graph& graph) {
      forEachValue(graph, [&](const Value& value) {
        forEachExpr(value.type(),
                    [&](const SymExpr& expr) { std::ranges::for_each(expr.symbols(), skip); });
      });
    });
  }
  const SymTerm symbol = symbolNamed(std::string(prefix) + std::to_string((*nextSymbol_)++));
  return std::make_shared<SymExpr>(
      SymExpr{spell(symbol, program_.origin.isEdge() ? Spelling::Infix : Spelling::Srepr)});
}

void applyDerivation(const Derivation& derivation, MutableNode call, Program& program,
                     FunctionRef<std::string()> nameFor) {
  for (size_t i = 0; i < derivation.types.size(); ++i) {
    if (i == call.node().results().size()) call.addResult(nameFor(), {});
    mutate(*call.node().results()[i]).type = derivation.types[i];
  }
  call.regroupResults(derivation.returns);
  for (const std::string& symbol : derivation.newSizes)
    program.ranges[symbol] = rangeBetween(0, std::nullopt, program.origin);
}

}  // namespace pt2opt
