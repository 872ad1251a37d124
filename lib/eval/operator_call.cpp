// How the interpreter hands a call of an operator to its kernel.

#include <fmt/format.h>

#include <algorithm>

#include "eval/interpreter.h"
#include "eval/qparams.h"
#include "eval/wide_products.h"
#include "ir/ops/moves.h"
#include "support/text.h"

namespace pt2opt {
namespace {

/// Whether there is nothing to do for a call but to hand its arguments to the kernel, which gives
/// one tensor on the CPU.
bool isPlainCall(const Node& node, const OperatorSchema& schema) {
  const TensorType* type = node.result() != nullptr ? node.result()->tensorType() : nullptr;
  return type != nullptr && type->device == Device() && schema.returns.size() == 1 &&
         !schema.returns.front().isList && !isTransfer(node) && !node.quantization() &&
         !has(node, Trait::PerChannelVectors, Trait::LeavesUninitialized);
}

bool startsWithTensorInFile(const Backend::Arguments& arguments) {
  const Tensor* self = !arguments.empty() && arguments[0] ? arguments[0]->tensor() : nullptr;
  return self != nullptr && self->hasValues() && !self->storage->isInMemory();
}

bool mayReturnView(const OperatorSchema& schema) {
  // A loaded kernel may read the bytes that a meta tensor does not have.
  return !schema.isLoaded && !schema.returnAliases.empty() &&
         !schema.returnAliases.front().empty() &&
         std::ranges::none_of(schema.parameters, &OperatorSchema::Parameter::isWritten);
}

}  // namespace

void checkChannels(const OperatorSchema& schema, const Backend::Arguments& arguments) {
  const Tensor* input = !arguments.empty() && arguments[0] ? arguments[0]->tensor() : nullptr;
  if (input == nullptr || input->geometry.sizes.size() < 2) return;
  for (size_t i = 1; i < arguments.size(); ++i) {
    const std::string& name = schema.parameters[i].name;
    const std::optional<Datum>& argument = arguments[i];
    const Tensor* vector = argument ? argument->tensor() : nullptr;
    if (vector != nullptr && isOneOf(name, {"weight", "bias", "running_mean", "running_var"}) &&
        vector->geometry.numel() != input->geometry.sizes[1]) {
      throw inputError(fmt::format("its {} does not have one number per channel", name));
    }
  }
}

std::optional<Interpreter::Binding> Interpreter::bind(const Node& node) {
  const OperatorSchema* schema = node.callsOperator() ? backend_.schema(node.op()) : nullptr;
  auto arguments = schema != nullptr ? schema->bind(node) : std::nullopt;
  if (!arguments) return std::nullopt;
  Binding binding{schema, Backend::Arguments(arguments->size()), {}};
  for (size_t place = 0; place < arguments->size(); ++place) {
    const Argument* argument = (*arguments)[place];
    if (argument == nullptr) continue;
    if (argument->as<Literal>() != nullptr || argument->integers())
      binding.arguments[place] = toDatum(*argument, [](const Value&) { return Datum(); });
    else
      binding.operands.push_back({place, argument, argument->value()});
  }
  binding.isPlain = !hooks_.mayRoundDifferently && isPlainCall(node, *schema);
  return binding;
}

std::vector<Datum> Interpreter::callOperator(const Node& node, Binding& binding, Lookup lookup,
                                             const CallOptions& options) {
  for (const auto& [place, argument, value] : binding.operands)
    binding.arguments[place] = value != nullptr ? lookup(*value) : toDatum(*argument, lookup);
  const bool isPlain = binding.isPlain && !startsWithTensorInFile(binding.arguments);
  std::vector<Datum> returned = isPlain
                                    ? backend_.call(*binding.schema, binding.arguments, options)
                                    : callKernel(node, *binding.schema, binding.arguments, options);
  for (const Binding::Operand& operand : binding.operands) binding.arguments[operand.place].reset();
  if (isPlain) return returned;
  // A move to another device makes a copy. Here everything runs on the CPU, where `to` may return
  // its argument.
  if (isTransfer(node)) returned = {backend_.apply("aten.clone", {returned.at(0)})};
  return toResults(node, std::move(returned), false);
}

std::vector<Datum> Interpreter::callKernel(const Node& node, const OperatorSchema& schema,
                                           const Backend::Arguments& arguments,
                                           const CallOptions& options) {
  if (has(node, Trait::PerChannelVectors)) checkChannels(schema, arguments);
  if (node.quantization())
    return callQuantized(backend_, schema, arguments, *node.quantization(), options);
  if (hooks_.mayRoundDifferently) {
    if (auto product = multiplyInFloat32(node, schema, arguments, backend_)) return {*product};
  }

  if (startsWithTensorInFile(arguments) && mayReturnView(schema)) {
    if (auto views = backend_.callView(schema, arguments)) return std::move(*views);
  }
  CallOptions own = options;
  own.zeroesMemory |= has(node, Trait::LeavesUninitialized);
  return backend_.call(schema, arguments, own);
}

}  // namespace pt2opt
