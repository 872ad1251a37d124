#pragma once

#include <string>
#include <utility>
#include <vector>

#include "ir/mutation.h"
#include "ir/program.h"

namespace pt2opt {

/// A float32 tensor of 0, 1, 2, ...
inline Tensor countingTensor(const Dims& sizes) {
  std::string bytes;
  for (int64_t i = 0; i < Geometry::contiguous(sizes).numel(); ++i)
    bytes += bytesOf(static_cast<float>(i));
  return Tensor::fromBytes(DType::Float32, sizes, bytes);
}

/// Makes small programs in which every tensor is float32[2, 2].
struct SmallProgram {
  static Type square() { return TensorType::of(countingTensor({2, 2})); }

  Value& input(const std::string& name) {
    Value& value = mutate(program.graph()).addInput(name, square());
    mutate(value).spec = std::make_unique<InputSpec>();
    return value;
  }

  Value& weight(const std::string& name, Tensor tensor = countingTensor({2, 2})) {
    return addStored(program, name, {InputKind::Parameter, name}, std::move(tensor));
  }

  Value& call(const std::string& op, std::vector<NamedArgument> arguments) {
    Node& node = mutate(program.graph()).append();
    mutate(node).setTarget("torch.ops." + op);
    mutate(node).editArguments(
        [&](std::vector<NamedArgument>& own) { own = std::move(arguments); });
    return mutate(node).addResult("v" + std::to_string(program.graph().nodes().size()), square());
  }

  Value& call(const std::string& op, Value& self) {
    return call(op, {{"self", Argument::of(self)}});
  }

  void output(Value& value, OutputSpec spec = {}) {
    mutate(program.graph().exit()).editArguments([&](std::vector<NamedArgument>& outputs) {
      outputs.push_back({"", Argument::of(value)});
    });
    program.outputSpecs.push_back(std::move(spec));
  }

  Program program;
};

}  // namespace pt2opt
