#include "run/instance.h"

#include <algorithm>
#include <unordered_map>

#include "eval/default_dtype.h"
#include "eval/series.h"
#include "eval/wrappers.h"
#include "ir/ops/subclass.h"
#include "ir/tensor/relayout.h"

namespace pt2opt {
namespace {

/// For the result of each in-place reshape in the top graph, the input that it reshapes, if any.
IdMap<Value, const Value*> reshapedInputs(const Program& program, Backend& backend) {
  IdMap<Value, const Value*> sameAs;
  IdMap<Value, const Value*> reshapes;
  for (const auto& input : program.graph().inputs()) sameAs[*input] = input.get();
  for (const Node& node : program.graph().nodes()) {
    if (!node.family().ends_with('_') || node.self() == nullptr || node.result() == nullptr)
      continue;
    const OperatorSchema* schema = backend.schema(node.op());
    if (schema == nullptr || schema->parameters.empty() || !schema->parameters.front().isWritten)
      continue;
    const Value* input = sameAs.get(*node.self());
    sameAs[*node.result()] = input;
    if (schema->isInplaceView) reshapes[*node.result()] = input;
  }
  return reshapes;
}

/// Makes an input sparse if the program declares it so. A file of inputs holds only dense tensors.
Datum asDeclared(const Datum& datum, const Value& input, Backend& backend) {
  const TensorType* type = input.tensorType();
  if (type == nullptr || type->layout == Layout::Strided) return datum;
  return backend.apply("aten.to_sparse", {datum, type->layout});
}

}  // namespace

Instance::Instance(const Program& program, Backend& backend, Interpreter::Hooks hooks)
    : program_(program),
      backend_(backend),
      defaultDType_(exportersDefaultDType(program.graph())),
      interpreter_(backend, watchingReshapes(std::move(hooks))) {
  interpreter_.blameMissingOperatorsOn(seriesGap(program.origin));
  for (const auto& [fqn, stored] : program.state) {
    saved_[fqn] = {&stored.tensor, stored.inStateDict};
    for (const auto& [path, tensor] : stored.innerTensors) {
      std::string name = innerName(program, fqn, path);
      while (saved_.contains(name)) name += "_1";  // Two subclasses may come to one name.
      saved_[name] = {&tensor, stored.inStateDict};
    }
  }
}

Interpreter::Hooks Instance::watchingReshapes(Interpreter::Hooks hooks) {
  hooks.onResult = [watch = std::move(hooks.onResult), inputs = reshapedInputs(program_, backend_),
                    reshaped = reshaped_,
                    &backend = backend_](const Value& value, const Datum& datum) {
    if (inputs.get(value) != nullptr) (*reshaped)[inputs.get(value)] = datum.asTensor().geometry;
    const bool isSparse = datum.tensor() != nullptr && datum.tensor()->layout != Layout::Strided;
    if (watch) watch(value, isSparse ? Datum{backend.resolved(*datum.tensor())} : datum);
  };
  return hooks;
}

Tensor Instance::copyOf(const Saved& saved) {
  Tensor tensor = *saved.tensor;
  if (!tensor.hasValues()) return tensor;
  StoragePtr& copy = state_[payloadKey(tensor, saved.inStateDict)];
  if (!copy) copy = *stateStorages_.insert(memoryStorage(tensor.storage->readCopy())).first;
  tensor.storage = copy;
  return tensor;
}

Tensor Instance::stateOf(const std::string& fqn) {
  Tensor tensor = copyOf(saved_.at(fqn));
  if (reshapedState_.contains(fqn)) tensor.geometry = reshapedState_.at(fqn);
  return tensor;
}

/// What to pass for an input that is not the user's.
Datum Instance::datumFor(const Value& input) {
  if (input.is(InputKind::Token)) return newToken();
  if (!input.isStored() || !input.isUsed()) return Datum::unknown();
  const Stored& stored = program_.storedFor(input);
  if (stored.form != Stored::Form::Subclass)
    return {isReadOnly_ && isReadOnly_(input) ? stored.tensor : stateOf(input.spec()->fqn)};
  InnerTensors copies;
  for (const auto& [path, tensor] : stored.innerTensors)
    copies.emplace(path, copyOf({&tensor, stored.inStateDict}));
  return {stored.tensor, std::make_shared<InnerTensors>(std::move(copies))};
}

std::vector<std::string> Instance::changedState(FunctionRef<bool(const std::string&)> wanted) {
  std::vector<std::string> changed;
  // Tensors may be thousands of views of one storage, which is then read once.
  std::map<PayloadKey, bool> isIntact;
  for (const auto& [fqn, entry] : saved_) {
    const Tensor& saved = *entry.tensor;
    const auto copy = state_.find(payloadKey(saved, entry.inStateDict));
    if (copy == state_.end() || !wanted(fqn)) continue;
    const auto [known, isNew] = isIntact.try_emplace(copy->first);
    if (isNew) known->second = haveSameElements(bytesIn(saved.storage), bytesIn(copy->second));
    const bool mayDiffer = !known->second || reshapedState_.contains(fqn);
    if (mayDiffer && !haveSameElements(saved, stateOf(fqn))) changed.push_back(fqn);
  }
  return changed;
}

void Instance::restore(const std::vector<std::string>& fqns) {
  if (!std::exchange(reshapedState_, {}).empty()) keptInputs_ = {};
  for (const std::string& fqn : fqns) {
    const Saved& saved = saved_.at(fqn);
    copyInto(bytesIn(copyOf(saved).storage), bytesIn(saved.tensor->storage));
  }
}

std::vector<Datum> Instance::copiesOf(std::vector<Datum> userInputs) const {
  std::map<StoragePtr, StoragePtr> copies;
  for (Datum& input : userInputs) {
    Tensor* tensor = input.tensor();
    if (tensor == nullptr || !tensor->hasValues() || isState(*tensor)) continue;
    StoragePtr& copy = copies[tensor->storage];
    if (!copy) copy = memoryStorage(tensor->storage->readCopy());
    tensor->storage = copy;
  }
  return userInputs;
}

std::vector<Datum> Instance::asArguments(const std::vector<Datum>& userInputs) const {
  std::vector<Datum> arguments = copiesOf(userInputs);
  auto next = arguments.begin();
  for (const Value* input : program_.inputsOfKind(InputKind::User)) {
    *next = asDeclared(*next, *input, backend_);
    ++next;
  }
  return arguments;
}

const Datum& Instance::argumentFor(const Value& input) {
  std::optional<Datum>& kept = keptInputs_[input];
  if (!kept || !reshapedState_.empty()) kept = datumFor(input);
  return *kept;
}

void Instance::reset() {
  state_.clear();
  stateStorages_.clear();
  reshapedState_.clear();
  keptInputs_ = {};
}

std::vector<Datum> Instance::withState(std::vector<Datum>& userInputs) {
  std::vector<Datum> inputs;
  inputs.reserve(program_.graph().inputs().size());
  auto next = userInputs.begin();
  for (const auto& input : program_.graph().inputs()) {
    if (input->is(InputKind::User)) {
      *next = asDeclared(*next, *input, backend_);
      inputs.push_back(*next++);
    } else {
      inputs.push_back(argumentFor(*input));
    }
  }
  return inputs;
}

Interpreter::Checkpoint Instance::runUpTo(size_t position, const std::vector<Datum>& userInputs,
                                          Interpreter::Checkpoint from) {
  std::vector<Datum> own = copiesOf(userInputs);
  return interpreter_.runUpTo(position, program_.graph(), withState(own), std::move(from),
                              {.defaultDType = defaultDType_});
}

Instance::Outcome Instance::callWithoutCopying(std::vector<Datum> userInputs,
                                               Interpreter::Checkpoint from) {
  Outcome outcome{.inputs = std::move(userInputs)};
  std::vector<Datum> inputs = withState(outcome.inputs);
  const std::vector<Value*> users = program_.inputsOfKind(InputKind::User);
  std::unordered_map<std::string_view, Datum> passed;
  for (size_t i = 0; i < users.size(); ++i) passed[users[i]->name()] = outcome.inputs[i];

  const std::vector<Datum> outputs = interpreter_.resume(
      program_.graph(), std::move(inputs), std::move(from), {.defaultDType = defaultDType_});
  for (const auto& [input, geometry] : std::exchange(*reshaped_, {})) {
    if (input->isStored()) reshapedState_[input->spec()->fqn] = geometry;
    const auto user = std::ranges::find(users, input);
    if (user != users.end()) outcome.inputs[user - users.begin()].tensor()->geometry = geometry;
  }
  // A value that is both a mutation and a result is returned as the tensor that it was written to.
  IdMap<Value, std::optional<Datum>> writtenTo;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const OutputSpec& spec = program_.outputSpecs[i];
    const Value* value = program_.graph().outputs()[i].argument.value();
    if (spec.reachesCaller())
      outcome.results.push_back(value != nullptr ? writtenTo.get(*value).value_or(outputs[i])
                                                 : outputs[i]);
    if (!spec.isMutation()) continue;
    const Datum target =
        spec.targetsStored() ? Datum{stateOf(spec.target)} : passed.at(spec.target);
    if (!target.asTensor().hasValues() || !outputs[i].asTensor().hasValues()) continue;
    backend_.apply("aten.copy_", {target, outputs[i]});
    if (value != nullptr) writtenTo[*value] = target;
  }
  return outcome;
}

}  // namespace pt2opt
