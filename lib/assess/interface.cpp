// Findings on how a lowered program is called: its inputs and their sizes.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <map>
#include <set>

#include "analysis/sizes.h"
#include "assess/findings.h"
#include "ir/straight_line.h"
#include "ir/symbolic/algebra.h"
#include "ir/symbolic/symbols.h"
#include "run/signature.h"
#include "support/text.h"

namespace pt2opt {
namespace {

bool hasBound(const Program& program, std::string_view symbol) {
  return acceptedRange(program, symbol).max.has_value();
}

/// "1..16" for a size whose symbol has no bound; else empty. The bound is a guess from the example.
std::string rangeToSuggest(const SymInt& size, const Dataflow& dataflow,
                           std::set<std::string>& done) {
  const std::vector<std::string_view> symbols =
      size.expr ? size.expr->symbols() : decltype(symbols)();
  if (symbols.size() != 1 || hasBound(dataflow.program(), symbols.front())) return "";
  const std::string symbol(symbols.front());
  const auto example = dataflow.example().symbols().find(symbol);
  if (example == dataflow.example().symbols().end() || !done.insert(symbol).second) return "";
  const auto room = static_cast<uint64_t>(std::max<int64_t>(std::get<int64_t>(example->second), 1));
  const int64_t least = acceptedRange(dataflow.program(), symbol).min.value_or(1);
  const auto most = static_cast<int64_t>(std::bit_ceil(std::min<uint64_t>(4 * room, INT32_MAX)));
  return fmt::format("{}..{}", evaluate(size, {{symbol, least}}).value_or(1),
                     evaluate(size, {{symbol, most}}).value_or(most));
}

void findUnboundedInputs(const Dataflow& dataflow, Assessment& assessment) {
  std::set<std::string> done;
  std::string pass = "specialize";
  std::vector<std::string> places;
  std::vector<const Node*> readers;
  for (Value* input : dataflow.program().inputsOfKind(InputKind::User)) {
    std::vector<std::string> sizes;
    const size_t before = places.size();
    for (const SymInt& size : input->sizes()) {
      const std::string range = rangeToSuggest(size, dataflow, done);
      if (!range.empty())
        places.push_back(fmt::format("dimension {} of '{}'", sizes.size(), input->name()));
      sizes.push_back(!range.empty() ? range : size.expr ? "_" : toString(size));
    }
    if (places.size() == before) continue;
    pass += fmt::format(":shape={}={}", input->name(), join(sizes, "x"));
    readers.push_back(dataflow.firstReaderOf(*input));
  }
  for (const Node* reader : readers) {
    assessment.add({"unbounded-size",
                    Severity::Fails,
                    fmt::format("{} {} no upper bound, so the .pte takes no larger size than the "
                                "example's",
                                join(places, " and "), places.size() == 1 ? "has" : "have"),
                    {{pass}},
                    "put in the largest sizes that you need: memory is planned for them"},
                   reader);
  }
}

void findDynamicInputs(const Dataflow& dataflow, Assessment& assessment) {
  std::string pass = "specialize";
  std::vector<std::string> names;
  std::vector<const Node*> readers;
  for (Value* input : dataflow.program().inputsOfKind(InputKind::User)) {
    const std::optional<Geometry> example = dataflow.example().geometryOf(*input);
    if (!isDynamic(*input) || !example) continue;
    pass += fmt::format(":shape={}={}", input->name(), fmt::join(example->sizes, "x"));
    names.push_back(input->name());
    readers.push_back(dataflow.firstReaderOf(*input));
  }
  for (const Node* reader : readers) {
    assessment.add({"dynamic-size",
                    Severity::Fails,
                    fmt::format("{} has dynamic sizes, so lowering fails or gives {} nothing",
                                listSome(names), assessment.target->delegate.name),
                    {{pass}},
                    "put in the sizes that you need"},
                   reader);
  }
}

/// PyTorch loads the range of a size such as `2*s0` as if that were a symbol, and then cannot
/// decompose the program. And ExecuTorch needs an input that has `s0` itself.
void findDerivedSizes(const Dataflow& dataflow, Assessment& assessment) {
  const Program& program = dataflow.program();
  std::set<std::string_view> given;
  std::vector<std::pair<Value*, const SymExpr*>> derived;
  for (Value* input : program.inputsOfKind(InputKind::User)) {
    for (const SymInt& size : input->sizes()) {
      if (!size.expr) continue;
      if (const std::optional<std::string_view> symbol = size.expr->asSymbol()) {
        given.insert(*symbol);
      } else {
        derived.emplace_back(input, size.expr.get());
      }
    }
  }
  const auto isGiven = [&](std::string_view symbol) { return given.contains(symbol); };
  const auto isDerived = [](const auto& range) { return !SymExpr{range.first}.asSymbol(); };
  const bool hasDerivedRange = std::ranges::any_of(program.ranges, isDerived);
  for (const auto& [input, size] : derived) {
    if (!hasDerivedRange && std::ranges::all_of(size->symbols(), isGiven)) continue;
    assessment.add({"derived-size", Severity::Fails,
                    "an input with a size such as 2*s0 or s0 + 1 fails while lowering",
                    legalizing(*assessment.target),
                    "fix it with specialize, or export with a Dim of its own for that size"},
                   dataflow.firstReaderOf(*input));
  }
}

/// Memory is planned ahead, and a size that depends on data has not even an example to go by. With
/// a bound, lowering may still ask something of the size that cannot be answered.
void findSizesFromData(const Dataflow& dataflow, Assessment& assessment) {
  for (const Node* call : dataflow.calls()) {
    const auto isFromData = [](const Value* tensor) { return hasSizeFromData(*tensor); };
    const auto isUnbounded = [&](const SymInt& size) {
      return size.expr && std::ranges::any_of(size.expr->symbols(), [&](std::string_view symbol) {
               return isDataDependent(symbol) && !hasBound(dataflow.program(), symbol);
             });
    };
    if (std::ranges::any_of(tensorsReadBy(*call), isFromData)) {
      assessment.addUnjudged("no call was measured on a size that depends on data", call);
    } else if (touchesTensor(*call, [&](const Value& one) {
                 return std::ranges::any_of(one.sizes(), isUnbounded);
               })) {
      assessment.add({.kind = "unbounded-size",
                      .message = "a size that depends on data has no upper bound, so its memory "
                                 "cannot be planned",
                      .advice = "bound it in the model, as with torch._check(n <= 1000)"},
                     call);
    }
  }
}

/// PyTorch asks whether a result that is a view has the sizes of its base. If the example says yes
/// by chance, as with a batch of 2 and a length of 2, it may take the dynamic one for fixed.
void findSizesThatCoincide(const Dataflow& dataflow, Assessment& assessment) {
  dataflow.program().graph().exit().forEachOperand([&](Value& output) {
    const Node* call = originOf(output).producer();
    const std::optional<Geometry> example = dataflow.example().geometryOf(output);
    if (call == nullptr || !example || example->isContiguous() ||
        !(has(*call, Trait::Permutes) || call->passed("batch_first").is(true)))
      return;
    for (size_t dim = 0; dim < example->sizes.size(); ++dim) {
      if (!output.sizes()[dim].expr || std::ranges::count(example->sizes, example->sizes[dim]) < 2)
        continue;
      return assessment.addUnjudged(
          "a dynamic size of a transposed result equals another of its sizes in the example, so "
          "lowering may fix it; export with an example in which they differ",
          call);
    }
  });
}

void findOddInputs(const Dataflow& dataflow, Assessment& assessment) {
  for (Value* input : dataflow.program().inputsOfKind(InputKind::User)) {
    const auto* literal = std::get_if<Literal>(&input->type());
    const bool isPlain = input->tensorType() != nullptr ||
                         (literal != nullptr && (isNone(*literal) || toReal(*literal)));
    if (!isPlain) {
      assessment.addUnjudged(fmt::format("an input such as '{}', which is {}, was not measured",
                                         input->name(), toString(input->type())),
                             dataflow.firstReaderOf(*input));
    }
  }
}

/// Lowering renames the calls, and then misses those that such a signature names.
void findPreservedSignatures(const Program& program, Assessment& assessment) {
  for (const ModuleCall& module : program.moduleCalls) {
    if (!module.hasSignature || module.fqn.empty()) continue;
    const Value* output = module.outputs.empty() ? nullptr : module.outputs.front().value();
    assessment.add(
        {"preserved-signature", Severity::Fails, "a preserved call signature fails while lowering",
         legalizing(*assessment.target)},
        output != nullptr ? output->producer() : nullptr);
  }
}

}  // namespace

void findFaultsOfInterface(const Dataflow& dataflow, Assessment& assessment) {
  if (assessment.target->needsIntegers()) {
    findDynamicInputs(dataflow, assessment);
  } else {
    findUnboundedInputs(dataflow, assessment);
  }
  findDerivedSizes(dataflow, assessment);
  findSizesFromData(dataflow, assessment);
  findSizesThatCoincide(dataflow, assessment);
  findOddInputs(dataflow, assessment);
  findPreservedSignatures(dataflow.program(), assessment);
}

}  // namespace pt2opt
