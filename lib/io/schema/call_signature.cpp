#include "io/schema/call_signature.h"

#include <fmt/format.h>

#include <algorithm>

#include "io/encoding/json_writer.h"
#include "io/schema/call_structure.h"
#include "io/schema/passthrough.h"
#include "ir/mutation.h"
#include "ir/symbolic/symbols.h"
#include "support/text.h"

namespace pt2opt {
namespace {

constexpr const char* kLeaf = R"({"type": null, "context": null, "children_spec": []})";
constexpr const char* kNoKeywords =
    R"({"type": "builtins.dict", "context": "[]", "children_spec": []})";

std::string tupleOf(const std::vector<std::string>& children) {
  return fmt::format(R"({{"type": "builtins.tuple", "context": "null", "children_spec": [{}]}})",
                     join(children, ", "));
}

std::string tupleOfLeaves(size_t count) { return tupleOf(std::vector<std::string>(count, kLeaf)); }

void setList(Passthrough& members, std::string_view key, const std::vector<std::string>& texts) {
  JsonWriter json;
  json.array(texts, [&](const std::string& text) { json.string(text); });
  setMember(members, key, json.finish());
}

}  // namespace

Value& CallSignature::addInput(std::string name, Type type) {
  Graph& graph = program_.graph();
  Value& input = mutate(graph).addInput(std::move(name), std::move(type));
  mutate(input).spec = std::make_unique<InputSpec>();
  inputsChanged();
  return input;
}

bool CallSignature::eraseInput(const Value& input) {
  if (!input.is(InputKind::User) || input.isUsed())
    throw inputError(fmt::format("cannot remove '{}': it is no unused user input", input.name()));
  const std::vector<Value*> inputs = program_.inputsOfKind(InputKind::User);
  const std::optional<ForwardArguments> left =
      argumentsWithout(program_, std::ranges::find(inputs, &input) - inputs.begin());
  mutate(program_.graph()).eraseInputsIf([&](const Value& other) { return &other == &input; });
  if (left) setArguments(left->tree, left->names);
  inputsChanged();
  return left.has_value();
}

void CallSignature::setInputs(const std::vector<Value*>& inputs) {
  const auto placeOf = [&](const Value& input) {
    return static_cast<int>(std::ranges::find(inputs, &input) - inputs.begin());
  };
  Graph& graph = program_.graph();
  mutate(graph).eraseInputsIf([&](const Value& input) {
    return input.is(InputKind::User) && !input.isUsed() && placeOf(input) == std::ssize(inputs);
  });
  mutate(graph).sortInputsBy(
      [&](const Value& input) { return input.is(InputKind::User) ? placeOf(input) : -1; });
  passByPosition();
  inputsChanged();
}

void CallSignature::inputsChanged() {
  setGuards({});
  setSampleInputs(nullptr);
  for (const Value* input : program_.inputsOfKind(InputKind::User)) {
    forEachLoadedExpr(input->type(), [&](const SymExpr& expr) {
      // Export gives a dynamic size this range unless it is told another.
      for (const std::string_view symbol : expr.symbols()) {
        if (!program_.ranges.contains(symbol)) setRange(std::string(symbol), 2, std::nullopt);
      }
    });
  }
  if (!CallStructure::ofInputs(program_).isKnown) passByPosition();
}

void CallSignature::passByPosition() {
  std::vector<std::string> names;
  for (const Value* input : program_.inputsOfKind(InputKind::User)) names.push_back(input->name());
  setArguments(positionalTree(names.size()), names);
}

void CallSignature::setArguments(std::string tree, const std::vector<std::string>& names) {
  root().inputTree = std::move(tree);
  // The old schemas have no such list, and their loaders reject a member that they do not know.
  if (!program_.origin.hasOldSchema())
    setList(root().signaturePassthrough, "forward_arg_names", names);
}

void CallSignature::setResults(const std::vector<Value*>& results) {
  std::vector<OutputSpec>& specs = program_.outputSpecs;
  mutate(program_.graph().exit()).editArguments([&](std::vector<NamedArgument>& outputs) {
    // What reaches the caller comes last.
    for (; !specs.empty() && specs.back().reachesCaller(); specs.pop_back()) outputs.pop_back();
    for (Value* result : results) outputs.push_back({"", Argument::of(*result)});
    specs.resize(outputs.size());
  });
  root().outputTree = resultTree(results.size());
}

void CallSignature::eraseOutput(size_t index) {
  const auto place = static_cast<ptrdiff_t>(index);
  program_.outputSpecs.erase(program_.outputSpecs.begin() + place);
  mutate(program_.graph().exit()).editArguments([&](std::vector<NamedArgument>& outputs) {
    outputs.erase(outputs.begin() + place);
  });
}

void CallSignature::resultsChanged() {
  if (CallStructure::ofResults(program_).isKnown) return;
  root().outputTree =
      resultTree(std::ranges::count_if(program_.outputSpecs, &OutputSpec::reachesCaller));
}

void CallSignature::setRange(const std::string& size, std::optional<int64_t> min,
                             std::optional<int64_t> max) {
  program_.ranges[size] = rangeBetween(min, max, program_.origin);
}

std::vector<std::string> CallSignature::guards() const { return guardsOf(program_); }

void CallSignature::setGuards(const std::vector<std::string>& guards) {
  // Older schemas have no such key, and must not get an empty one.
  if (guards != guardsOf(program_)) setList(program_.passthrough.program, "guards_code", guards);
}

std::string CallSignature::positionalTree(size_t count) {
  return "[1, " + tupleOf({tupleOfLeaves(count), kNoKeywords}) + "]";
}

std::string CallSignature::resultTree(size_t count) {
  return "[1, " + (count == 1 ? kLeaf : tupleOfLeaves(count)) + "]";
}

ModuleCall& CallSignature::root() {
  std::vector<ModuleCall>& calls = program_.moduleCalls;
  if (calls.empty() || !calls.front().fqn.empty()) calls.insert(calls.begin(), ModuleCall());
  calls.front().hasSignature = true;
  return calls.front();
}

}  // namespace pt2opt
