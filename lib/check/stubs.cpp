#include "check/stubs.h"

#include <fmt/format.h>

#include <algorithm>

#include "check/stub_results.h"
#include "ir/names.h"
#include "ir/ops/wrapped_call.h"
#include "ir/printer.h"
#include "ir/tensor/relayout.h"
#include "run/numbers.h"

namespace pt2opt {
namespace {

using Subject = Comparison::Subject;

bool agree(const std::vector<Subject>& findings) {
  return std::ranges::all_of(findings,
                             [](const Subject& one) { return one.difference.fault.empty(); });
}

Subject faultOfCalls(const std::string& op, std::string fault) {
  return {"calls of " + op, {.fault = std::move(fault)}};
}

/// Each program gets its own copy of the results, since it may write to them.
std::vector<Datum> copiesOf(std::vector<Datum> results) {
  for (Datum& result : results) {
    if (Tensor* tensor = result.tensor())
      tensor->storage = memoryStorage(tensor->storage->readCopy());
  }
  return results;
}

}  // namespace

bool Stubs::Side::covers(const Node& node) const {
  // A call with subgraphs is never stubbed, since a difference between its bodies would go unseen.
  return !node.hasSubgraphs() && matchesOperator(stubs_.choice_.stubbed, operatorCalledBy(node));
}

std::vector<Datum> Stubs::Side::resultsOf(const Node& node, Interpreter::Lookup lookup,
                                          const SymbolValues& symbols) {
  Call call{&node, operatorCalledBy(node)};
  call.isPure = matchesOperator(stubs_.choice_.pure, call.op) && !node.results().empty() &&
                tokenOf(node) == nullptr;
  for (size_t i = 0; const NamedArgument& named : node.arguments()) {
    stubs_.addArgument(call, named.name.empty() ? std::to_string(i) : named.name, named.argument,
                       lookup);
    ++i;
  }
  stubs_.operators_.insert(call.op);

  const bool isFirst = this == &stubs_.first_;
  const Call* counterpart = !isFirst      ? stubs_.findCounterpart(call)
                            : call.isPure ? stubs_.findIdentical(call)
                                          : nullptr;
  if (counterpart != nullptr) return copiesOf(counterpart->results);
  call.results = makeUpResults(program_, node, lookup, symbols, stubs_.seed_++, stubs_.backend_);
  if (!isFirst) return call.results;
  stubs_.calls_.push_back(std::move(call));
  return copiesOf(stubs_.calls_.back().results);
}

void Stubs::addArgument(Call& call, const std::string& name, const Argument& argument,
                        Interpreter::Lookup lookup) {
  if (const auto* list = argument.as<List>()) {
    call.arguments.emplace_back("length of " + name, Datum{std::ssize(list->items)});
    for (size_t i = 0; i < list->items.size(); ++i) {
      const std::string key = list->keys.empty() ? std::to_string(i) : list->keys[i];
      addArgument(call, fmt::format("{}[{}]", name, key), list->items[i], lookup);
    }
    return;
  }
  Datum datum = argument.as<OpaqueArgument>() != nullptr ? Datum{toString(argument)}
                                                         : toDatum(argument, lookup);
  if (Tensor* tensor = datum.tensor()) *tensor = snapshot(backend_, *tensor);
  call.arguments.emplace_back(name, std::move(datum));
}

const Stubs::Call* Stubs::findIdentical(const Call& call) const {
  const auto isSameArgument = [](const auto& a, const auto& b) {
    const Tensor* x = a.second.tensor();
    const Tensor* y = b.second.tensor();
    return a.first == b.first && toString(a.second) == toString(b.second) &&
           (x == nullptr || y == nullptr ||
            (addressAlike(x->geometry, y->geometry) && haveSameElements(*x, *y)));
  };
  const auto found = std::ranges::find_if(calls_, [&](const Call& earlier) {
    return earlier.op == call.op && earlier.results.size() == call.node->results().size() &&
           std::ranges::equal(earlier.arguments, call.arguments, isSameArgument);
  });
  return found != calls_.end() ? &*found : nullptr;
}

const Stubs::Call* Stubs::findCounterpart(const Call& call) {
  std::vector<const Call*> candidates;
  if (!call.isPure) {
    while (next_ < calls_.size() && calls_[next_].isPure) ++next_;
    if (next_ < calls_.size()) candidates.push_back(&calls_[next_++]);
  } else if (const Call* identical = findIdentical(call)) {
    candidates.push_back(identical);
  } else {
    for (const Call& earlier : calls_) {
      if (earlier.op == call.op) candidates.push_back(&earlier);
    }
    // If none agrees, the difference to report is that from the namesake.
    std::ranges::stable_partition(
        candidates, [&](const Call* one) { return one->node->name() != call.node->name(); });
  }
  std::vector<Subject> findings = {faultOfCalls(call.op, "the second program makes more")};
  const auto found = std::ranges::find_if(candidates, [&](const Call* candidate) {
    return agree(findings = compareCalls(*candidate, call));
  });
  findings_.insert(findings_.end(), findings.begin(), findings.end());
  return found != candidates.end() ? *found : nullptr;
}

std::vector<Subject> Stubs::compareCalls(const Call& expected, const Call& actual) const {
  if (expected.op != actual.op)
    return {faultOfCalls(expected.op, "the second program calls " + actual.op + " in its place")};
  const auto nameOf = [](const auto& argument) -> const std::string& { return argument.first; };
  if (!std::ranges::equal(expected.arguments, actual.arguments, {}, nameOf, nameOf) ||
      expected.results.size() != actual.node->results().size()) {
    return {faultOfCalls(expected.op, "they differ in which arguments or results they have")};
  }
  std::vector<Subject> findings;
  for (size_t i = 0; i < expected.arguments.size(); ++i) {
    const auto& [name, datum] = expected.arguments[i];
    const bool isTensor = datum.tensor() != nullptr;
    // Numbers such as a threshold are no result of rounding, so they have to be equal.
    const Difference difference =
        compare(backend_, datum, actual.arguments[i].second, isTensor ? tolerance_ : Tolerance());
    if (isTensor || !difference.fault.empty())
      findings.push_back(
          {fmt::format("argument {} of '{}'", name, expected.node->name()), difference});
  }
  return findings;
}

std::vector<Subject> Stubs::takeFindings(bool hasEnded) {
  for (; hasEnded && next_ < calls_.size(); ++next_) {
    if (!calls_[next_].isPure)
      findings_.push_back(faultOfCalls(calls_[next_].op, "the first program makes more"));
  }
  calls_.clear();
  next_ = 0;
  return std::exchange(findings_, {});
}

void Stubs::restart() {
  takeFindings(false);
  seed_ = 0;
}

}  // namespace pt2opt
