#include "text/notes.h"

#include <fmt/format.h>

#include "eval/backend.h"
#include "io/schema/graph_reader.h"
#include "io/schema/program_json.h"
#include "io/schema/qparams_json.h"
#include "ir/mutation.h"
#include "ir/symbolic/symbols.h"
#include "support/bytes.h"
#include "support/text.h"

namespace pt2opt::text {
namespace {

using Passed = NamedArgument::Passed;

constexpr const char* kUsualGraph = R"("is_single_tensor_return":false)";

/// Whether the note on a graph is a whole graph without calls, rather than a few of its members.
bool hasTables(const Passthrough& note) { return contains(note, R"("nodes":)"); }

void copyAllButCalls(const Graph& from, Graph& to) {
  mutate(to).spareTypes = from.spareTypes();
  mutate(to).hasFloatTable = from.hasFloatTable();
  mutate(to).passthrough = from.passthrough();
}

Program withoutLines(const Program& program) {
  Program rest;
  rest.origin = program.origin;
  rest.passthrough = program.passthrough;
  copyAllButCalls(program.graph(), rest.graph());
  for (ModuleCall call : program.moduleCalls) {
    call.inputs.clear();
    call.outputs.clear();
    rest.moduleCalls.push_back(std::move(call));
  }
  for (const auto& [size, range] : program.ranges) {
    if (!isUsual(range, program.origin)) rest.ranges.emplace(size, range);
  }
  return rest;
}

Program newProgram() {
  Program program;
  program.origin.torchVersion = libTorchVersion();
  program.origin.dialect = "TRAINING";
  program.passthrough.program = fmt::format(
      R"("guards_code":[],"opset_version":{{"aten":10}},"torch_version":{},"verifiers":["TRAINING"])",
      quoteJson(program.origin.torchVersion));
  program.passthrough.module = R"("metadata":{},"treespec_namedtuple_fields":{})";
  mutate(program.graph()).passthrough = kUsualGraph;
  return program;
}

void describeArguments(JsonValue& json, std::vector<NamedArgument>& arguments) {
  auto next = arguments.begin();
  json.items([&](JsonValue& item) {
    if (next == arguments.end()) throw item.error("the call has no such argument");
    NamedArgument& named = *next++;
    named.passed.reset();
    named.passthrough = item.knownMembers([&](std::string_view key, JsonValue& member) {
      if (key == "name")
        named.name = member.string();
      else if (key == "kind" && !member.isNull())
        named.passed = static_cast<Passed>(member.integer());
      else
        return key == "arg";
      return true;
    });
  });
}

}  // namespace

uint32_t fingerprintOf(std::string_view piece, uint32_t before) {
  std::string dense(piece);
  std::erase_if(dense,
                [](char letter) { return letter == ' ' || letter == '\t' || letter == '\n'; });
  return crc32Of(dense, before);
}

uint32_t fingerprintWith(uint32_t before, uint32_t other) {
  return crc32Of(bytesOf(other), before);
}

uint32_t fingerprintOfOperands(const Node& call,
                               FunctionRef<uint32_t(const Value&)> declarationOf) {
  std::string declarations;
  const auto add = [&](const Value& value) { declarations += bytesOf(declarationOf(value)); };
  call.forEachOperand(add);
  for (const Graph* body : call.subgraphs()) {
    for (const auto& input : body->inputs()) add(*input);
    declarations += bytesOf(body->outputs().size());
    body->exit().forEachOperand(add);
  }
  return crc32Of(declarations);
}

bool needsKeyword(const NamedArgument& named, size_t index, ParameterNames& names) {
  if (named.passed == Passed::ByKeyword || named.name.size() > limits::kLabelBytes) return true;
  if (index == names.size()) names.push_back(named.name);
  return names[index] != named.name;
}

std::string noteOn(const Node& call, bool describesArguments) {
  JsonWriter json;
  const auto describe = [&](const NamedArgument& named) {
    json.object(
        [&] {
          json.key("name").string(named.name);
          if (named.passed) json.key("kind").integer(static_cast<int>(*named.passed));
        },
        named.passthrough);
  };
  json.object(
      [&] {
        if (!call.ownName().empty()) json.key("name").string(call.ownName());
        if (describesArguments) json.key("inputs").array(call.arguments(), describe);
        json.key("metadata").object([&] {
          call.metadata().forEach(
              [&](std::string_view key, std::string_view text) { json.key(key).string(text); });
        });
      },
      call.passthrough());
  return json.finish();
}

void applyNote(std::string_view note, Node& call, bool isIntact) {
  JsonDocument(std::string(note)).read([&](JsonValue& json) {
    mutate(call).passthrough = json.knownMembers([&](std::string_view key, JsonValue& member) {
      if (key == "name" && !member.isNull())
        mutate(call).ownName = member.string();
      else if (key == "metadata")
        member.members([&](std::string_view name, JsonValue& entry) {
          mutate(call).metadata.set(name, entry.string());
        });
      else if (key == "inputs" && isIntact)
        mutate(call).editArguments([&](auto& arguments) { describeArguments(member, arguments); });
      else
        return isOneOf(key, {"target", "inputs", "outputs"});
      return true;
    });
  });
  mutate(call).quantization = readQuantAnnotation(call);
}

Passthrough noteOn(const Graph& graph, const Program& program) {
  if (graph.spareTypes().empty() && !graph.passthrough().empty() &&
      !hasTables(graph.passthrough()) &&
      graph.hasFloatTable() != program.origin.predatesPyTorch27())
    return graph.passthrough() == kUsualGraph ? "" : graph.passthrough();
  Ids ids;
  Graph rest(ids);
  copyAllButCalls(graph, rest);
  JsonWriter json;
  writeGraphJson(json, rest, program);
  const std::string object = json.finish();
  return object.substr(1, object.size() - 2);
}

void applyNote(const Passthrough& note, Graph& graph, const Program& program) {
  mutate(graph).passthrough = note.empty() ? kUsualGraph : note;
  mutate(graph).hasFloatTable = !program.origin.predatesPyTorch27();
  if (!hasTables(note)) return;
  Ids ids;
  Graph rest(ids);
  const GraphReader::Globals none;
  GraphReader reader(rest, program.origin, none);
  JsonDocument("{" + note + "}").read([&](JsonValue& json) { reader.read(json); });
  reader.finish();
  copyAllButCalls(rest, graph);
}

std::string noteOn(const Program& program) {
  JsonWriter json;
  json.object([&] { writeProgramMembers(json, withoutLines(program)); });
  return json.finish();
}

Program programFrom(std::string_view note) {
  if (note.empty()) return newProgram();
  JsonDocument document{std::string(note)};
  return withoutLines(readProgramJson(document));
}

bool isUsual(const Range& range, const Origin& origin) {
  return range.passthrough == rangeBetween(range.min, range.max, origin).passthrough;
}

}  // namespace pt2opt::text
