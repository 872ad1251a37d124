#include "io/schema/call_signature.h"

#include <fmt/format.h>

#include <algorithm>

#include "io/encoding/json_reader.h"
#include "io/encoding/json_writer.h"
#include "io/schema/call_structure.h"
#include "ir/symbols.h"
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

void setMember(Passthrough& members, std::string_view key, const std::vector<std::string>& texts) {
  const auto without = [](const Passthrough& all, std::optional<std::string_view> dropped) {
    Passthrough left;
    JsonDocument("{" + all + "}").read([&](JsonValue& root) {
      left = root.knownMembers([&](std::string_view own, JsonValue&) { return own == dropped; });
    });
    return left;
  };
  JsonWriter json;
  json.key(key).array(texts, [&](const std::string& text) { json.string(text); });
  json.raw(without(members, key));
  // Reading sorts the members, as they are in every program that was loaded.
  members = without(json.finish(), std::nullopt);
}

}  // namespace

Value& CallSignature::addInput(std::string name, Type type) {
  Graph& graph = program_.graph();
  Value& input = graph.addInput(graph.makeValue(std::move(name), std::move(type)));
  input.spec = std::make_unique<InputSpec>();
  inputsChanged();
  return input;
}

void CallSignature::eraseInput(const Value& input) {
  if (!input.is(InputKind::User) || input.isUsed())
    throw inputError(fmt::format("cannot remove '{}': it is no unused user input", input.name));
  program_.graph().eraseInputsIf([&](const Value& other) { return &other == &input; });
  inputsChanged();
}

void CallSignature::inputsChanged() {
  setGuards({});
  setSampleInputs(nullptr);
  std::vector<std::string> names;
  for (const Value* input : program_.inputsOfKind(InputKind::User)) {
    names.push_back(input->name);
    forEachLoadedExpr(input->type, [&](const SymExpr& expr) {
      // Export gives a dynamic size this range unless it is told another.
      for (const std::string_view symbol : expr.symbols()) {
        if (!program_.ranges.contains(symbol)) setRange(std::string(symbol), 2, std::nullopt);
      }
    });
  }
  if (CallStructure::ofInputs(program_).isKnown) return;
  root().inputTree = positionalTree(names.size());
  if (!program_.origin.predatesPyTorch27())
    setMember(root().signaturePassthrough, "forward_arg_names", names);
}

void CallSignature::setResults(const std::vector<Value*>& results) {
  std::vector<OutputSpec>& specs = program_.outputSpecs;
  program_.graph().exit().editArguments([&](std::vector<NamedArgument>& outputs) {
    // What reaches the caller comes last.
    for (; !specs.empty() && specs.back().reachesCaller(); specs.pop_back()) outputs.pop_back();
    for (Value* result : results) outputs.push_back({"", Argument::of(*result)});
    specs.resize(outputs.size());
  });
  root().outputTree = resultTree(results.size());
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
  if (guards != guardsOf(program_)) setMember(program_.passthrough.program, "guards_code", guards);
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
