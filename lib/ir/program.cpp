#include "ir/program.h"

#include <array>
#include <unordered_set>

namespace pt2opt {

PayloadKey payloadKey(const Tensor& tensor, bool inStateDict) {
  return {tensor.storage.get(), inStateDict, tensor.dtype, tensor.device};
}

int64_t PayloadCounter::add(const Tensor& tensor, bool inStateDict) {
  if (!tensor.hasValues() || !seen_.insert(payloadKey(tensor, inStateDict)).second) return 0;
  total_ += tensor.storage->size();
  return tensor.storage->size();
}

int64_t PayloadCounter::add(const Stored& stored) {
  return add(stored.pickled ? Tensor{.storage = stored.pickled} : stored.tensor,
             stored.inStateDict);
}

std::vector<Value*> Program::inputsOfKind(InputKind kind) const {
  std::vector<Value*> inputs;
  for (const auto& input : graph_->inputs()) {
    if (input->is(kind)) inputs.push_back(input.get());
  }
  return inputs;
}

std::vector<std::string> Program::stateOrder() const {
  std::vector<std::string> order;
  std::unordered_set<std::string_view> listed;
  const auto list = [&](const std::string& fqn) {
    if (listed.insert(fqn).second) order.push_back(fqn);
  };
  for (const auto& input : graph_->inputs()) {
    if (input->isStored()) list(input->spec()->fqn);
  }
  for (const auto& [fqn, stored] : state) list(fqn);
  return order;
}

int64_t Program::countCalls() const {
  int64_t calls = 0;
  forEachNode(graph(), [&](const Node&) { ++calls; });
  return calls;
}

int64_t Program::storedBytes() const {
  PayloadCounter counter;
  for (const auto& [fqn, stored] : state) counter.add(stored);
  return counter.total();
}

std::string Program::targetFor(std::string_view op) const {
  // A call that gives a size has no Edge form.
  const bool isEdge = origin.isEdge() && !op.starts_with("aten.sym_");
  return (isEdge ? "executorch.exir.dialects.edge.ops." : "torch.ops.") + std::string(op);
}

std::string toString(const Range& range, const std::string& symbol) {
  return (range.min ? std::to_string(*range.min) + " <= " : "") + symbol +
         (range.max ? " <= " + std::to_string(*range.max) : "");
}

std::string_view nameOf(InputKind kind) {
  constexpr std::array kNames = {"token",  "parameter", "buffer", "constant",
                                 "object", "inline",    "input"};
  return kNames.at(static_cast<size_t>(kind));
}

std::string_view nameOf(OutputKind kind) {
  constexpr std::array kNames = {
      "user_output",           "loss_output",           "token",
      "buffer_mutation",       "parameter_mutation",    "user_input_mutation",
      "gradient_to_parameter", "gradient_to_user_input"};
  return kNames.at(static_cast<size_t>(kind));
}

}  // namespace pt2opt
