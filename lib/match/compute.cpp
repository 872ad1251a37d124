#include "match/compute.h"

#include "eval/interpreter.h"

namespace pt2opt::match {

Datum compute(const Value& value, Data& known, Backend& backend, uint64_t mostBytes) {
  if (!known.contains(&value)) {
    const Node& call = *value.producer();
    call.forEachOperand([&](const Value& operand) { compute(operand, known, backend, mostBytes); });
    CallOptions options = optionsAround(call);
    options.mostBytes = mostBytes;
    const auto lookUp = [&](const Value& operand) { return known.at(&operand); };
    std::vector<Datum> results = Interpreter(backend, {}).evaluate(call, lookUp, options);
    for (size_t i = 0; i < results.size(); ++i)
      known[call.results()[i].get()] = std::move(results[i]);
  }
  return known.at(&value);
}

}  // namespace pt2opt::match
