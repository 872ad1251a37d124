#include "check/caller.h"

#include <fmt/format.h>

#include <unordered_map>
#include <utility>

#include "ir/tensor/relayout.h"
#include "run/numbers.h"

namespace pt2opt {
namespace {

bool hasMemory(const Datum& datum) {
  const Tensor* tensor = datum.tensor();
  return tensor != nullptr && tensor->hasValues() && tensor->bytes() > 0 &&
         tensor->layout == Layout::Strided;
}

/// Names each storage after the first input or result that lies on it.
class Owners {
 public:
  /// Describes whose memory the tensor is on. If it is the first on its storage, `name` becomes the
  /// owner.
  std::string place(const Tensor& tensor, const std::string& name) {
    const int64_t start = tensor.geometry.offset * itemSize(tensor.dtype);
    const auto [entry, isNew] = firstOn_.try_emplace(tensor.storage.get(), name, start);
    if (isNew) return "memory of its own";
    const auto& [owner, ownersStart] = entry->second;
    return "the memory of " + owner +
           (start == ownersStart ? "" : fmt::format(" ({:+} bytes)", start - ownersStart));
  }

 private:
  std::unordered_map<const Storage*, std::pair<std::string, int64_t>> firstOn_;
};

/// Whether `result` may be passed for `input`. The layouts have to match too, since a program is
/// only promised inputs in the layout that it was exported with.
bool canStandFor(const Datum& result, const Datum& input) {
  if (!hasMemory(result) || !hasMemory(input)) return false;
  const Geometry& a = result.tensor()->geometry;
  const Geometry& b = input.tensor()->geometry;
  return result.tensor()->dtype == input.tensor()->dtype && a.sizes == b.sizes &&
         (a.strides == b.strides || (a.isContiguous() && b.isContiguous()));
}

/// Fills a result with a number that depends on its index. If the result is a view of state, the
/// state then shows which result that was.
void overwrite(Backend& backend, Tensor result, size_t index) {
  Geometry& geometry = result.geometry;
  for (size_t dim = 0; dim < geometry.sizes.size(); ++dim) {
    if (geometry.strides[dim] == 0) geometry.sizes[dim] = 1;
  }
  const auto number = static_cast<uint8_t>(7 + (index % 100));
  backend.apply("aten.copy_", {result, Tensor::fromBytes(DType::UInt8, {}, bytesOf(number))});
}

}  // namespace

Observation Caller::call(const Call& call, std::vector<Datum> inputs) {
  for (const auto& [input, source] : call.fedBack) {
    const auto* own = std::get_if<Call::OwnResult>(&source);
    inputs[input] = own != nullptr ? lastResults_[own->index] : std::get<Datum>(source);
  }
  std::vector<Datum> passed(inputCount_);
  for (size_t i = 0; i < inputs.size(); ++i) passed[inputPlaces_[i]] = std::move(inputs[i]);
  if (adapt_) adapt_(passed);
  lastResults_.clear();
  backend_.seed(++calls_);
  instance_.limitIterations(call.isDoubtful() ? limits::kDoubtfulLoopIterations
                                              : limits::kRunLoopIterations);
  const auto copyOf = [&](const Datum& datum) {
    return datum.tensor() != nullptr ? Datum{snapshot(backend_, *datum.tensor())} : datum;
  };
  // The caller's own tensors go along unused, and so still share memory with the other inputs.
  for (const size_t place : copiedPlaces_)
    passed.push_back(std::exchange(passed[place], copyOf(passed[place])));
  Instance::Outcome outcome = instance_.call(passed);
  for (size_t i = 0; i < copiedPlaces_.size(); ++i)
    outcome.inputs[copiedPlaces_[i]] = outcome.inputs[inputCount_ + i];

  Observation seen;
  Owners owners;
  for (const size_t place : inputPlaces_) {
    const Datum& input = outcome.inputs[place];
    if (hasMemory(input))
      owners.place(*input.tensor(), fmt::format("input {}", seen.inputs.size()));
    seen.inputs.push_back(copyOf(input));
  }
  for (const size_t place : resultPlaces_) {
    const Datum& result = outcome.results.at(place);
    const std::string name = fmt::format("output {}", seen.results.size());
    Observation::Result& noted = seen.results.emplace_back(Observation::Result{copyOf(result)});
    noted.isState = hasMemory(result) && instance_.isState(*result.tensor());
    lastResults_.push_back(noted.isState ? result : Datum());
    if (const Tensor* tensor = result.tensor();
        tensor != nullptr && tensor->layout != Layout::Strided)
      noted.memory = fmt::format("a {} tensor", toString(Literal(tensor->layout)));
    if (!hasMemory(result)) continue;
    noted.memory = noted.isState ? "the program's state" : owners.place(*result.tensor(), name);
    if (result.tensor()->isConjugate) noted.memory += ", conjugated by a flag";
    if (result.tensor()->isNegated) noted.memory += ", negated by a flag";
  }
  // The generator keeps a normal number in reserve, which a uniform draw would not show.
  for (const char* op : {"aten.randn.default", "aten.rand.default"})
    seen.draws.push_back(backend_.apply(op, {Datum::of({2}), Datum{DType::Float64}}));

  for (size_t i = 0; i < resultPlaces_.size(); ++i) {
    const Datum& result = outcome.results[resultPlaces_[i]];
    if (hasMemory(result)) overwrite(backend_, *result.tensor(), i);
  }
  return seen;
}

std::vector<Call> callsThatShareMemory(const Batch& batch, const std::vector<Datum>& inputs,
                                       const Observation& last) {
  constexpr size_t kMostCalls = 16;
  Call withAll{&batch, fmt::format("a call on {} with results passed back in", batch.label)};
  std::vector<Call> calls;
  for (size_t index = 0; index < last.results.size(); ++index) {
    const Observation::Result& result = last.results[index];
    bool isPlaced = false;
    for (size_t input = 0; input < inputs.size(); ++input) {
      if (!canStandFor(result.datum, inputs[input])) continue;
      // A view of state is an alias as well as values, so it is worth a call for each input. All
      // other results share one call.
      if (!result.isState) {
        isPlaced = isPlaced || withAll.fedBack.try_emplace(input, result.datum).second;
      } else if (calls.size() < kMostCalls) {
        calls.push_back({&batch,
                         fmt::format("a call on {} with output {} passed back as input {}",
                                     batch.label, index, input),
                         {{input, Call::OwnResult{index}}}});
      }
    }
  }
  if (!withAll.fedBack.empty()) calls.push_back(std::move(withAll));
  for (size_t written = 0; written < inputs.size(); ++written) {
    const Datum& tensor = inputs[written];
    if (!hasMemory(tensor) || haveSameElements(*tensor.tensor(), last.inputs[written].asTensor()))
      continue;
    for (size_t other = 0; other < inputs.size() && calls.size() < kMostCalls; ++other) {
      if (other == written || !canStandFor(tensor, inputs[other])) continue;
      calls.push_back({&batch,
                       fmt::format("a call on {} with input {} also passed as input {}",
                                   batch.label, written, other),
                       {{written, tensor}, {other, tensor}}});
    }
  }
  return calls;
}

}  // namespace pt2opt
