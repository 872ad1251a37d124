#include "measure/memory.h"

#include <algorithm>

#include "eval/sealed_call.h"
#include "ir/liveness.h"
#include "ir/ops/higher_order.h"
#include "measure/aliases.h"
#include "measure/npu_memory.h"
#include "support/sizes.h"
#include "target/fused_conversions.h"

namespace pt2opt {
namespace {

/// Walks through the program as the interpreter would, with reference-counted blocks for storages.
class Simulation {
 public:
  Simulation(const Example& example, ActivationMemory& memory, bool isInIntegers)
      : example_(example), memory_(memory), isInIntegers_(isInIntegers) {}

  /// Stands for a storage, whose bytes count for as long as anything holds it. Those of inputs and
  /// stored tensors are null.
  using Block = std::shared_ptr<void>;
  using Blocks = std::vector<Block>;

  void holdInputs(const Program& program) {
    for (const Value* input : program.inputsOfKind(InputKind::User))
      hold(*input, allocate(bytesOf(*input)));
  }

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

  int64_t bytesOf(const Value& value) const {
    return isInIntegers_ ? bytesOnNpu(value, example_) : example_.bytesOf(value);
  }

  Block allocate(int64_t bytes) {
    bytes = std::min(bytes, kHuge - liveBytes_);
    liveBytes_ += bytes;
    return {this, [this, bytes](void*) { liveBytes_ -= bytes; }};
  }

  /// In integers: the block of an operand that holds the call's result too, or null for a constant.
  std::optional<Block> blockToKeep(const Node& call) const {
    bool isConstant = true;
    call.forEachOperand([&](const Value& operand) { isConstant &= held_.get(operand) == nullptr; });
    if (isConstant) return nullptr;
    if (call.self() == nullptr) return std::nullopt;
    const Block& operand = held_.get(*call.self());
    const bool overwrites = has(call, Trait::Activation, Trait::BatchNorm, Trait::Dropout) &&
                            call.self()->hasOneUse() && operand.use_count() == 1;
    const Node* before = call.self()->producer();
    const bool changesWidth =
        has(call, Trait::Quantizes) && before != nullptr && has(*before, Trait::Dequantizes);
    if (overwrites || (has(call, Trait::Quantizes, Trait::Dequantizes) && !changesWidth))
      return operand;
    return std::nullopt;
  }

  Blocks allocateResults(const Node& call) {
    Blocks blocks;
    int64_t& total = memory_.newBytes[call] = 0;
    if (isInIntegers_) {
      if (const std::optional<Block> block = blockToKeep(call))
        return Blocks(call.results().size(), *block);
    } else if (isFusedIntoIntegerKernel(call)) {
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
      const int64_t before = liveBytes_;
      blocks.push_back(allocate(bytesOf(*result)));
      total += liveBytes_ - before;
    }
    const Block scratch = allocate(isInIntegers_ ? scratchOnNpu(call, total, example_) : 0);
    if (liveBytes_ > memory_.peakBytes) {
      memory_.peakBytes = liveBytes_;
      memory_.peakCall = &call;
    }
    return blocks;
  }

  const Example& example_;
  ActivationMemory& memory_;
  bool isInIntegers_;
  int64_t liveBytes_ = 0;
  IdMap<Value, Block> held_;
};

}  // namespace

ActivationMemory ActivationMemory::of(const Program& program, const Example& example) {
  ActivationMemory memory;
  Simulation(example, memory, false).run(program.graph());
  return memory;
}

ActivationMemory ActivationMemory::inIntegers(const Program& program, const Example& example) {
  ActivationMemory memory;
  Simulation simulation(example, memory, true);
  simulation.holdInputs(program);
  simulation.run(program.graph());
  return memory;
}

}  // namespace pt2opt
