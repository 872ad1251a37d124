#include "precision/half/digits.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <ranges>
#include <unordered_map>

#include "precision/weight_rows.h"
#include "support/text.h"

namespace pt2opt::precision {
namespace {

/// A matrix that is thinner than this is more likely a list of coordinates or rates than a weight.
constexpr int64_t kLeastWidth = 8;

/// Whether at least two of its dimensions have `least` elements or more.
bool isMatrix(const Value& value, int64_t least) {
  const auto isLong = [&](const SymInt& size) { return size.expr || size.value >= least; };
  return std::ranges::count_if(value.tensorType()->sizes, isLong) > 1;
}

bool readsParameter(const Node& call, const Blocklist& blocklist) {
  bool reads = false;
  forEachFloat(call, [&](std::string_view name, const Value& operand) {
    const Value* stored = isAddend(call, name) ? nullptr : blocklist.storedBehind(operand);
    reads |= stored != nullptr && stored->is(InputKind::Parameter);
  });
  return reads;
}

/// Whether the first numbers of the tensor are whole, and some too large for bfloat16 to hold all
/// such, as ids and positions are.
bool holdsLargeIntegers(const Tensor& tensor) {
  constexpr int64_t kMostBytes = 1 << 16;
  constexpr float kLargestExact = 256;
  const std::string bytes = tensor.storage->peek(0, std::min(kMostBytes, tensor.storage->size()));
  std::vector<float> numbers(bytes.size() / sizeof(float));
  std::memcpy(numbers.data(), bytes.data(), numbers.size() * sizeof(float));
  return std::ranges::all_of(numbers, [](float number) { return number == std::trunc(number); }) &&
         largestMagnitude(numbers) > kLargestExact;
}

/// Whether the call is a product whose sums are too short to average errors out: a layer with one
/// input feature, such as a time, or a small transform of the caller's coordinates.
bool multipliesCoordinates(const Node& call, const Analysis& analysis, const Blocklist& blocklist) {
  constexpr int64_t kMostCoordinates = 4;
  if (!isLinear(call)) return false;
  std::vector<const Value*> factors;
  forEachFloat(call, [&](std::string_view name, const Value& operand) {
    if (!isAddend(call, name)) factors.push_back(&operand);
  });
  if (factors.empty() || factors.front()->tensorType()->sizes.empty()) return false;
  const SymInt& terms = factors.front()->tensorType()->sizes.back();
  const auto isStored = [&](const Value* one) { return blocklist.storedBehind(*one) != nullptr; };
  const auto isInput = [&](const Value* one) { return analysis.facts(*one).hasInput; };
  return terms.is(1) ||
         (!terms.expr && terms.value <= kMostCoordinates &&
          std::ranges::none_of(factors, isStored) && std::ranges::any_of(factors, isInput));
}

/// Whether `call` takes `operand`, a view of `stored`, as the weight of a layer. A buffer or a
/// constant may be the frozen weight of a product too.
bool takesAsWeight(const Node& call, std::string_view name, const Value& operand,
                   const Value& stored, const Blocklist& blocklist) {
  const bool isParameter = stored.is(InputKind::Parameter);
  const bool isBroad = isMatrix(operand, kLeastWidth) && isMatrix(stored, kLeastWidth);
  switch (blocklist.roleOf(call)) {
    case Role::Product:
      if (isAddend(call, name)) return isBias(call, name);
      return isParameter ? stored.rank() > 1 || isMatrix(operand, 2)
                         : isBroad && !readsParameter(call, blocklist);
    case Role::Lookup: return isParameter && (isBroad || stored.tensorType()->requiresGrad);
    case Role::Promoting:
      if (has(call, Trait::Normalizes) || contains(atenName(call), "prelu"))
        return isParameter && !staysWideInNarrowCall(call, name);
      // The weights of experts are picked or joined before their product.
      return isParameter && isBroad && has(call, Trait::MovesElements);
    case Role::Other:
      // The weights of recurrent layers, of bags of embeddings, and of rarer products.
      return isParameter && isBroad &&
             (contains(name, "weight") || name.starts_with("w_") || name == "params" ||
              name.starts_with("mat") || atenName(call) == "tensordot");
    default: return false;
  }
}

/// How much a value needs its digits. Each level includes the one before.
enum class Need : uint8_t {
  None,
  /// The calls since the last layer or norm have to be wide.
  Path,
  /// So has that layer, since the absolute error counts, however large the value is.
  Layer,
};

bool comparesWithInfinity(const Node& call) {
  return std::ranges::any_of(call.arguments(), [](const NamedArgument& named) {
    const auto* number = named.argument.literal<double>();
    return number != nullptr && std::isinf(*number);
  });
}

/// What a call needs of its operand `name`, whatever becomes of its results.
Need needOf(const Node& call, Role role, std::string_view name) {
  const std::string_view op = nameOutOfPlace(call);
  const TensorType* result = call.result() != nullptr ? call.result()->tensorType() : nullptr;
  const bool makesIntegers = has(call, Trait::Casts) && result != nullptr &&
                             numberKind(result->dtype) == NumberKind::Integer;
  if (role == Role::Periodic || makesIntegers || isOneOf(name, {"grid", "theta"}) ||
      isOneOf(op, {"round", "floor", "ceil", "trunc", "frac", "fmod", "remainder", "floor_divide",
                   "bucketize", "searchsorted"}))
    return Need::Layer;
  if (role == Role::Delicate) return isOneOf(op, {"sum", "mean"}) ? Need::None : Need::Path;
  // Rounding makes ties. Core ATen's attention only looks for rows that are all -inf.
  const bool compares =
      (has(call, Trait::Compares) && !comparesWithInfinity(call)) || op.starts_with("arg");
  return role == Role::Other || compares ? Need::Path : Need::None;
}

/// Where the numbers of a value come from. Each origin overrides those before it.
enum class Origin : uint8_t { Tables, Data, Integers };

/// Whether the results of the call are of a moderate size, whatever it reads.
bool squashes(const Node& call, Role role) {
  return role == Role::Product || role == Role::Lookup || role == Role::Periodic ||
         has(call, Trait::Normalizes) || has(call, Trait::TakesTemplate) ||
         contains(atenName(call), "softmax") || isOneOf(nameOutOfPlace(call), {"sigmoid", "tanh"});
}

}  // namespace

void keepTablesWide(const Program& program, Blocklist& blocklist) {
  const Obstacle table{Reason::Delicate, "it is not the weight of a layer"};
  IdMap<Value, bool> isRead;
  forEachNode(program.graph(), [&](const Node& call) {
    if (blocklist.roleOf(call) == Role::View || blocklist.roleOf(call) == Role::Neutral) return;
    forEachFloat(call, [&](std::string_view name, const Value& operand) {
      const Value* stored = blocklist.storedBehind(operand);
      if (stored == nullptr) return;
      isRead[*stored] = true;
      if (!takesAsWeight(call, name, operand, *stored, blocklist))
        blocklist.keepWide(operand, table);
    });
  });
  for (const auto& input : program.graph().inputs()) {
    if (!input->isStored() || !isFloat32(*input) || blocklist.of(*input)) continue;
    const bool isIdle =
        !input->is(InputKind::Parameter) && !isRead.get(*blocklist.storedBehind(*input));
    if (isIdle || holdsLargeIntegers(program.storedFor(*input).tensor))
      blocklist.keepWide(*input, table);
  }
}

void keepSensitivePathsWide(const Program& program, const Analysis& analysis,
                            const Request& request, Blocklist& blocklist) {
  struct Demand {
    Need need = Need::None;
    /// The call that has the need; null for the caller.
    const Node* source = nullptr;
  };
  std::unordered_map<Analysis::AliasSet, Demand> demands;
  const auto raise = [](Demand& demand, const Demand& other) {
    if (other.need > demand.need) demand = other;
  };
  for (size_t i = 0; i < program.outputSpecs.size(); ++i) {
    if (request.convertsInterface && program.outputSpecs[i].kind == OutputKind::User) continue;
    for (const Value* output : valuesIn(program.graph().outputs()[i].argument))
      demands[analysis.aliasSetOf(*output)].need = isFloat32(*output) ? Need::Path : Need::None;
  }

  std::vector<const Node*> calls;
  forEachNode(program.graph(), [&](const Node& call) { calls.push_back(&call); });
  for (const Node* call : calls | std::views::reverse) {
    const Role role = blocklist.roleOf(*call);
    if (role == Role::Neutral || role == Role::View) continue;
    Demand demand;
    for (const auto& result : call->results()) raise(demand, demands[analysis.aliasSetOf(*result)]);
    const bool isLayer = role == Role::Product || role == Role::Lookup;
    if (demand.need == Need::Path && (isLayer || has(*call, Trait::Normalizes))) continue;
    const Obstacle obstacle{
        Reason::Delicate,
        "it leads to " + (demand.source != nullptr ? demand.source->op() : "a result")};
    if (demand.need != Need::None) blocklist.keepWide(*call, obstacle);
    const bool endsHere = role == Role::Product && readsParameter(*call, blocklist);
    forEachFloat(*call, [&](std::string_view name, const Value& operand) {
      Demand own{needOf(*call, role, name), call};
      if (!endsHere) raise(own, demand);
      raise(demands[analysis.aliasSetOf(operand)], own);
      const Value* stored = blocklist.storedBehind(operand);
      if (stored != nullptr && std::max(own.need, demand.need) == Need::Layer &&
          !(endsHere && isMatrix(*stored, kLeastWidth)) && !(endsHere && isAddend(*call, name)))
        blocklist.keepWide(operand, obstacle);
    });
  }
}

void keepLayersOnPositionsWide(const Program& program, const Analysis& analysis,
                               Blocklist& blocklist) {
  std::unordered_map<Analysis::AliasSet, Origin> origins;
  const auto originOf = [&](const Value& value) {
    if (const Value* stored = blocklist.storedBehind(value)) {
      const bool isTable = !stored->is(InputKind::Parameter) && !analysis.facts(value).isWritten;
      return isTable ? Origin::Tables : Origin::Data;
    }
    const auto found = origins.find(analysis.aliasSetOf(value));
    return found != origins.end() ? found->second : Origin::Data;
  };
  forEachNode(program.graph(), [&](const Node& call) {
    const Role role = blocklist.roleOf(call);
    if (role == Role::Neutral || role == Role::View) return;
    if (multipliesCoordinates(call, analysis, blocklist))
      blocklist.keepWide(call, {Reason::Delicate, "it reads coordinates, or a single feature"});
    std::optional<Origin> origin;
    forEachFloat(call, [&](std::string_view name, const Value& operand) {
      origin = std::max(origin.value_or(Origin::Tables), originOf(operand));
      if (role == Role::Product && !isAddend(call, name) && originOf(operand) != Origin::Data &&
          blocklist.storedBehind(operand) == nullptr)
        blocklist.keepWide(call,
                           {Reason::Delicate, "it reads positions, or the numbers of a table"});
    });
    if (isOneOf(atenName(call), {"arange", "linspace"}) ||
        (role != Role::Other && takesUnboundedNumbers(call)))
      origin = Origin::Integers;
    if (!origin || squashes(call, role)) return;
    for (const auto& result : call.results()) origins[analysis.aliasSetOf(*result)] = *origin;
  });
}

}  // namespace pt2opt::precision
