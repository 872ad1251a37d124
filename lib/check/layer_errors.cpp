#include "check/layer_errors.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "check/difference.h"
#include "ir/merged_calls.h"
#include "ir/straight_line.h"
#include "run/instance.h"
#include "run/numbers.h"

namespace pt2opt {
namespace {

bool quantizesByLiterals(const Node& call) {
  return has(call, Trait::Quantizes) && call.passed("scale").number() &&
         call.passed("zero_point").number();
}

/// The first result of the call, if that stands for floats. A dequantize only repeats a result.
const Value* floatResultOf(const Node& call) {
  const Value* result = call.results().empty() ? nullptr : call.results().front().get();
  const TensorType* type = result != nullptr ? result->tensorType() : nullptr;
  if (type == nullptr || has(call, Trait::Dequantizes)) return nullptr;
  const bool isFloat = numberKind(type->dtype) == NumberKind::Real || quantizesByLiterals(call);
  return isFloat && result->isUsed() ? result : nullptr;
}

/// By the path of each module, its result. Null where that is no longer computed.
using ModuleResults = std::map<std::string_view, const Value*>;

ModuleResults moduleResultsOf(const Program& program) {
  ModuleResults results;
  forEachNode(program.graph(), [&](const Node& call) {
    const Value* result = floatResultOf(call);
    if (result == nullptr) return;
    std::vector<std::string_view> paths = mergedModulesOf(call);
    if (paths.empty()) paths = {call.metadata().modulePath()};
    for (const std::string_view& whole : paths) {
      const bool givesResult = &whole == &paths.back() && !isRescaled(call);
      for (std::string_view path = whole; !path.empty();
           path = path.substr(0, path.find('.') == std::string_view::npos ? 0 : path.rfind('.')))
        results[path] = givesResult ? result : nullptr;
    }
  });
  return results;
}

/// A module's result in both programs, and the sums of squares so far.
struct ResultPair {
  std::string_view module;
  const Value* first;
  const Value* second;
  long double signal = 0;
  long double noise = 0;
  bool isMeasured = false;
};

std::vector<ResultPair> pairsOf(const Program& a, const Program& b) {
  const ModuleResults ofFirst = moduleResultsOf(a);
  const ModuleResults ofSecond = moduleResultsOf(b);
  // A container such as `ModuleList` is part of paths, but is never called.
  std::set<std::string_view> called;
  IdMap<Node, size_t> places;
  size_t count = 0;
  forEachNode(a.graph(), [&](const Node& call) {
    places[call] = count++;
    for (const ModuleFrame& frame : call.metadata().moduleStack()) called.insert(frame.path);
    for (const std::string_view path : mergedModulesOf(call)) called.insert(path);
  });
  std::vector<ResultPair> pairs;
  for (const auto& [module, first] : ofFirst) {
    const auto second = ofSecond.find(module);
    if (first != nullptr && second != ofSecond.end() && second->second != nullptr &&
        called.contains(module))
      pairs.push_back({module, first, second->second});
  }
  std::ranges::sort(pairs, {}, [&](const ResultPair& pair) {
    return std::pair(places.get(*pair.first->producer()), -std::ssize(pair.module));
  });
  return pairs;
}

Datum asFloats(const Value& value, const Datum& datum, Backend& backend) {
  const Node& call = *value.producer();
  if (!quantizesByLiterals(call)) return datum;
  const Datum steps = backend.apply("aten.sub.Scalar", {backend.cast(datum, DType::Float32),
                                                        *call.passed("zero_point").number()});
  return backend.apply("aten.mul.Scalar", {steps, *call.passed("scale").number()});
}

void addErrorsOn(const std::vector<Batch>& batches, const Program& a, const Program& b,
                 std::vector<ResultPair>& pairs, Backend& backend) {
  IdMap<Value, bool> isWanted;
  IdMap<Value, std::vector<ResultPair*>> pairsWith;
  for (ResultPair& pair : pairs) {
    isWanted[*pair.first] = true;
    pairsWith[*pair.second].push_back(&pair);
  }
  std::optional<Spill> spill;
  // In a loop, a value has a tensor for each round.
  IdMap<Value, std::vector<Tensor>> expected;
  IdMap<Value, size_t> rounds;
  const auto keep = [&](const Value& value, const Datum& datum) {
    if (!isWanted.get(value)) return;
    Tensor tensor = snapshot(backend, asFloats(value, datum, backend).asTensor());
    tensor.storage = spill->keep(tensor.storage);
    expected[value].push_back(std::move(tensor));
  };
  const auto measure = [&](const Value& value, const Datum& datum) {
    const size_t round = rounds[value]++;
    for (ResultPair* pair : pairsWith.get(value)) {
      const std::vector<Tensor>& truths = expected.get(*pair->first);
      const Tensor* truth = round < truths.size() ? &truths[round] : nullptr;
      if (truth == nullptr || truth->geometry.sizes != datum.asTensor().geometry.sizes) continue;
      const Totals::Row sums =
          squaresOf(backend, *truth, asFloats(value, datum, backend).asTensor());
      pair->signal += sums.signal;
      pair->noise += sums.noise;
      pair->isMeasured = true;
    }
  };
  const auto passOver = [](const Node& /*call*/, const std::string& /*cause*/) {};
  Instance first(a, backend, {.onResult = keep, .onUnknown = passOver});
  Instance second(b, backend, {.onResult = measure, .onUnknown = passOver});
  for (size_t i = 0; i < batches.size(); ++i) {
    spill.emplace("");
    expected = {};
    rounds = {};
    const std::vector<Datum> inputs = batches[i].load();
    backend.seed(i);
    first.call(inDTypesOf(a, inputs, backend));
    backend.seed(i);
    second.call(inDTypesOf(b, inputs, backend));
  }
}

}  // namespace

double LayerErrors::Layer::snrDecibels() const { return -10 * std::log10(noise); }

LayerErrors LayerErrors::of(const Program& a, const Program& b, const std::vector<Batch>& batches,
                            Backend& backend) {
  std::vector<ResultPair> pairs = pairsOf(a, b);
  addErrorsOn(batches, a, b, pairs, backend);
  std::erase_if(pairs, [](const ResultPair& pair) { return !pair.isMeasured; });

  LayerErrors errors;
  // For each value, the noise of the last module results that lead to it.
  IdMap<Value, double> noiseOf;
  auto next = pairs.begin();
  forEachNode(a.graph(), [&](const Node& call) {
    double noise = 0;
    call.forEachOperand(
        [&](Value& operand) { noise = std::max(noise, noiseOf.get(originOf(operand))); });
    for (; next != pairs.end() && next->first->producer() == &call; ++next) {
      const double own = next->noise == 0 ? 0 : static_cast<double>(next->noise / next->signal);
      errors.layers.push_back(
          {std::string(next->module), call.op(), own, own > noise ? own - noise : 0});
      noise = own;
    }
    for (const auto& result : call.results()) noiseOf[*result] = noise;
  });
  return errors;
}

std::vector<const LayerErrors::Layer*> LayerErrors::worst(size_t count) const {
  std::vector<const Layer*> growing;
  for (const Layer& layer : layers) {
    if (layer.growth > 0) growing.push_back(&layer);
  }
  std::ranges::stable_sort(growing, std::greater(), &Layer::growth);
  growing.resize(std::min(count, growing.size()));
  return growing;
}

}  // namespace pt2opt
