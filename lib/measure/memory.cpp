#include "measure/memory.h"

#include <algorithm>

#include "eval/sealed_call.h"
#include "ir/liveness.h"
#include "ir/ops/higher_order.h"
#include "ir/ops/subclass.h"
#include "support/sizes.h"
#include "target/fused_conversions.h"

namespace pt2opt {
namespace {

/// Whether an operator such as `reshape` or `to`, which copies only where it must, does so here.
bool hasToCopy(const Node& call, const Value& from, const Value& to, const Example& example) {
  const std::optional<Geometry> before = example.geometryOf(from);
  const std::optional<Geometry> after = example.geometryOf(to);
  if (!before || !after || call.passed("copy").number() == 1.0 ||
      from.tensorType()->dtype != to.tensorType()->dtype ||
      from.tensorType()->device != to.tensorType()->device)
    return true;
  return before->sizes != after->sizes ? !before->stridesAsView(after->sizes)
                                       : !addressAlike(*before, *after);
}

/// The operand on whose storage the result at `place` lies; null if it has one of its own.
const Value* baseOf(const Node& call, size_t place, const Example& example) {
  if (const Value* out = call.passed("out").value()) return out;
  const size_t source = has(call, Trait::AliasesSecondArgument) ? 1 : 0;
  if (call.arguments().size() <= source) return nullptr;
  // Operators such as `broadcast_tensors` give a view of each tensor in a list.
  const std::vector<Value*> firsts = valuesIn(call.arguments()[source].argument);
  if (firsts.empty()) return nullptr;
  const Value* base = firsts[std::min(place, firsts.size() - 1)];
  if (has(call, Trait::MayCopy, Trait::Converts))
    return hasToCopy(call, *base, *call.results()[place], example) ? nullptr : base;
  // Such an operator is taken to alias where each result spans just as many bytes as its operand.
  if (has(call, Trait::MayAliasUndeclared) && firsts.size() == call.results().size())
    return example.bytesOf(*base) == example.bytesOf(*call.results()[place]) ? base : nullptr;
  const bool isIdleDropout = has(call, Trait::Dropout) && (call.passed("train").number() == 0.0 ||
                                                           call.passed("p").number() == 0.0);
  const bool writesInPlace =
      namesInPlaceForm(call.family()) || call.family().starts_with("aten.__i");
  return has(call, Trait::View, Trait::AliasesUndeclared) || isIdleDropout || writesInPlace ||
                 accessedAttribute(call) != nullptr
             ? base
             : nullptr;
}

/// Walks through the program as the interpreter would, with reference-counted blocks for storages.
class Simulation {
 public:
  Simulation(const Example& example, ActivationMemory& memory)
      : example_(example), memory_(memory) {}

  /// Stands for a storage, whose bytes count for as long as anything holds it. Those of inputs and
  /// stored tensors are null.
  using Block = std::shared_ptr<void>;
  using Blocks = std::vector<Block>;

  /// Gives a block for each output that is not None.
  Blocks run(const Graph& graph, const std::vector<const Argument*>& operands = {}) {
    for (size_t i = 0; i < operands.size(); ++i) hold(*graph.inputs()[i], blockOf(*operands[i]));
    const LastUses lastUses = findLastUses(graph);
    auto dying = lastUses.begin();
    for (const Node& call : graph.nodes()) {
      Blocks results = resultsOf(call);
      for (size_t i = 0; i < std::min(results.size(), call.results().size()); ++i)
        hold(*call.results()[i], std::move(results[i]));
      for (const Value* value : *dying++) hold(*value, nullptr);
    }
    Blocks outputs;
    for (const NamedArgument& output : graph.outputs()) {
      if (output.argument.literal<None>() == nullptr) outputs.push_back(blockOf(output.argument));
    }
    for (const Value* value : *dying) hold(*value, nullptr);
    return outputs;
  }

 private:
  void hold(const Value& value, Block block) { held_[value] = std::move(block); }

  Block blockOf(const Argument& argument) const {
    return argument.value() != nullptr ? held_.get(*argument.value()) : nullptr;
  }

  Blocks resultsOf(const Node& call) {
    if (const auto sealed = SealedCall::of(call); sealed && sealed->scanned == 0)
      return run(*sealed->body, sealed->operands);
    const std::optional<HigherOrderCall> flow = HigherOrderCall::of(call);
    if (!flow) return allocateResults(call);
    if (flow->isRegion()) return run(*flow->bodies.front(), flow->operands);
    using enum HigherOrderCall::Kind;
    // A loop holds what its earlier rounds gave, and stacks the rows of those at the end.
    Blocks earlier = flow->kind == Cond ? Blocks() : allocateResults(call);
    for (const Graph* body : flow->bodies) run(*body, flow->operands);
    return flow->kind == WhileLoop ? earlier : allocateResults(call);
  }

  Blocks allocateResults(const Node& call) {
    Blocks blocks;
    int64_t& total = memory_.newBytes[call] = 0;
    if (isFusedIntoIntegerKernel(call)) {
      // The kernel has not run yet, so its operands have to stay.
      const auto operands = std::make_shared<Blocks>();
      call.forEachOperand([&](const Value& operand) { operands->push_back(held_.get(operand)); });
      return Blocks(call.results().size(), operands);
    }
    for (const auto& result : call.results()) {
      if (const Value* base = baseOf(call, blocks.size(), example_)) {
        blocks.push_back(held_.get(*base));
        continue;
      }
      const int64_t bytes = std::min(example_.bytesOf(*result), kHuge - liveBytes_);
      liveBytes_ += bytes;
      total += bytes;
      blocks.emplace_back(nullptr, [this, bytes](void*) { liveBytes_ -= bytes; });
    }
    if (liveBytes_ > memory_.peakBytes) {
      memory_.peakBytes = liveBytes_;
      memory_.peakCall = &call;
    }
    return blocks;
  }

  const Example& example_;
  ActivationMemory& memory_;
  int64_t liveBytes_ = 0;
  IdMap<Value, Block> held_;
};

}  // namespace

ActivationMemory ActivationMemory::of(const Program& program, const Example& example) {
  ActivationMemory memory;
  Simulation(example, memory).run(program.graph());
  return memory;
}

}  // namespace pt2opt
