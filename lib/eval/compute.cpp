#include "eval/compute.h"

#include <algorithm>

#include "eval/interpreter.h"

namespace pt2opt {

Datum compute(const Value& wanted, KnownData& known, Backend& backend, uint64_t mostBytes,
              FunctionRef<const Value&(const Value&)> resolve) {
  const auto lookUp = [&](const Value& value) { return known.at(&resolve(value)); };
  for (std::vector pending = {&resolve(wanted)}; !pending.empty();) {
    if (known.contains(pending.back())) {
      pending.pop_back();
      continue;
    }
    const Node& call = *pending.back()->producer();
    const auto count = std::ssize(pending);
    call.forEachOperand([&](const Value& operand) {
      if (!known.contains(&resolve(operand))) pending.push_back(&resolve(operand));
    });
    // The first operand is computed first.
    std::reverse(pending.begin() + count, pending.end());
    if (std::ssize(pending) > count) continue;

    CallOptions options = optionsAround(call);
    options.mostBytes = mostBytes;
    std::vector<Datum> results = Interpreter(backend, {}).evaluate(call, lookUp, options);
    for (size_t i = 0; i < call.results().size(); ++i)
      known[call.results()[i].get()] = std::move(results.at(i));
  }
  return lookUp(wanted);
}

}  // namespace pt2opt
