#include <algorithm>
#include <span>

#include "io/schema/program_json.h"
#include "io/schema/tags.h"
#include "io/schema/type_json.h"

namespace pt2opt {
namespace {

/// The inputs that PyTorch knows as such, which are all but the inline constants.
std::vector<const Value*> realInputs(const Graph& graph) {
  std::vector<const Value*> inputs;
  for (const auto& input : graph.inputs()) {
    if (!input->is(InputKind::Inline)) inputs.push_back(input.get());
  }
  return inputs;
}

const schema::ScalarTag& tagOf(ScalarType::Kind kind) {
  return schema::kScalarTags.at(static_cast<size_t>(kind));
}

class ProgramWriter {
 public:
  ProgramWriter(JsonWriter& json, const Program& program)
      : json_(json), types_(json, program.origin), program_(program) {}

  void write() {
    json_.key("graph_module").object([&] { writeModule(); }, program_.passthrough.module);
    json_.key("range_constraints").object([&] {
      for (const auto& entry : program_.ranges) writeRange(entry.first, entry.second);
    });
    json_.key("schema_version").object([&] {
      json_.key("major").integer(program_.origin.schemaMajor);
      json_.key("minor").integer(program_.origin.schemaMinor);
    });
    json_.raw(program_.passthrough.program);
  }

  void writeGraph(const Graph& graph) {
    json_.object(
        [&] {
          json_.key("inputs").array(realInputs(graph),
                                    [&](const Value* input) { writeValue(*input); });
          json_.key("outputs").array(graph.outputs(), [&](const NamedArgument& output) {
            writeArgument(output.argument);
          });
          json_.key("nodes").array(graph.nodes(), [&](const Node& node) { writeNode(node); });
          writeTypeTables(graph);
        },
        graph.passthrough());
  }

 private:
  void writeModule() {
    const Graph& graph = program_.graph();
    json_.key("graph");
    writeGraph(graph);
    json_.key("signature")
        .object(
            [&] {
              json_.key("input_specs").array(realInputs(graph), [&](const Value* input) {
                writeInputSpec(*input);
              });
              auto output = graph.outputs().begin();
              json_.key("output_specs").array(program_.outputSpecs, [&](const OutputSpec& spec) {
                writeOutputSpec(spec, (output++)->argument);
              });
            },
            program_.passthrough.signature);
    json_.key("module_call_graph").array(program_.moduleCalls, [&](const ModuleCall& call) {
      writeModuleCall(call);
    });
  }

  void writeTypeTables(const Graph& graph) {
    std::vector<std::pair<const std::string*, const Type*>> types;
    forEachValue(graph,
                 [&](const Value& value) { types.emplace_back(&value.name(), &value.type()); });
    for (const auto& [name, type] : graph.spareTypes()) types.emplace_back(&name, &type);
    const auto writeTable = [&](std::string_view table, const auto& writeEntry) {
      json_.key(table).object([&] {
        for (const auto& [name, type] : types) writeEntry(*name, *type);
      });
    };
    writeTable("tensor_values", [&](const std::string& name, const Type& type) {
      if (const auto* tensor = std::get_if<TensorType>(&type)) {
        json_.key(name);
        types_.write(*tensor);
      }
    });
    for (const auto kind :
         {ScalarType::Kind::Int, ScalarType::Kind::Bool, ScalarType::Kind::Float}) {
      if (kind == ScalarType::Kind::Float && !graph.hasFloatTable()) continue;
      writeTable(tagOf(kind).table, [&](const std::string& name, const Type& type) {
        if (const auto* scalar = std::get_if<ScalarType>(&type);
            scalar != nullptr && scalar->kind == kind) {
          json_.key(name);
          types_.write(*scalar);
        }
      });
    }
    writeTable("custom_obj_values", [&](const std::string& name, const Type& type) {
      if (std::holds_alternative<ObjectType>(type)) {
        json_.key(name);
        writeName(name, type);
      }
    });
  }

  void writeNode(const Node& node) {
    json_.object(
        [&] {
          json_.key("target").string(node.target());
          json_.key("inputs").array(node.arguments(),
                                    [&](const NamedArgument& named) { writeNamedArgument(named); });
          std::span<const std::unique_ptr<Value>> results = node.results();
          json_.key("outputs").array(node.returns(), [&](const Return& returned) {
            writeReturn(returned.form, results.first(returned.count));
            results = results.subspan(returned.count);
          });
          json_.key("metadata").object([&] {
            node.metadata().forEach(
                [&](std::string_view key, std::string_view text) { json_.key(key).string(text); });
          });
          if (!node.ownName().empty()) json_.key("name").string(node.ownName());
        },
        node.passthrough());
  }

  void writeReturn(Return::Form form, std::span<const std::unique_ptr<Value>> values) {
    if (form == Return::Form::Absent) {
      types_.write(Literal());
    } else if (form == Return::Form::Single) {
      writeValue(*values.front());
    } else {
      const auto isScalar = [](const auto& value) { return value->tensorType() == nullptr; };
      const bool holdsInts = !values.empty() && std::ranges::all_of(values, isScalar);
      json_.variant(holdsInts ? "as_sym_ints" : "as_tensors", [&] {
        json_.array(values, [&](const auto& value) {
          holdsInts ? writeScalarName(*value) : writeName(value->name());
        });
      });
    }
  }

  void writeNamedArgument(const NamedArgument& named) {
    json_.object(
        [&] {
          json_.key("name").string(named.name);
          json_.key("arg");
          writeArgument(named.argument);
          if (named.passed) json_.key("kind").integer(static_cast<int>(*named.passed));
        },
        named.passthrough);
  }

  void writeArgument(const Argument& argument) {
    std::visit(Overloaded{
                   [&](const Literal& literal) { types_.write(literal); },
                   [&](const Use& use) { writeValue(use.value()); },
                   [&](const OpaqueArgument& opaque) {
                     json_.variant(opaque.tag, [&] { json_.raw(opaque.body); });
                   },
                   [&](const List& list) {
                     json_.variant(schema::kListTags.at(static_cast<size_t>(list.of)).tag,
                                   [&] { writeItems(list); });
                   },
                   [&](const Subgraph& subgraph) {
                     json_.variant("as_graph", [&] { writeSubgraph(subgraph); });
                   },
               },
               argument.content);
  }

  void writeSubgraph(const Subgraph& subgraph) {
    json_.object([&] {
      json_.key("name").string(subgraph.name);
      json_.key("graph");
      writeGraph(*subgraph.graph);
    });
  }

  void writeItems(const List& list) {
    if (list.of == List::Of::NamedArguments) {
      json_.object([&] {
        for (size_t i = 0; i < list.items.size(); ++i) {
          json_.key(list.keys[i]);
          writeArgument(list.items[i]);
        }
      });
      return;
    }
    const std::string_view itemTag = schema::kListTags.at(static_cast<size_t>(list.of)).itemTag;
    const bool isSymbolic = itemTag.starts_with("as_sym_");
    json_.array(list.items, [&](const Argument& item) {
      if (itemTag.empty() || (isSymbolic && item.value() == nullptr)) {
        writeArgument(item);
      } else if (const Value* value = item.value()) {
        isSymbolic ? writeScalarName(*value) : writeName(value->name());
      } else if (const auto* inner = item.as<List>()) {
        writeItems(*inner);
      } else {
        types_.writeBody(std::get<Literal>(item.content));
      }
    });
  }

  void writeValue(const Value& value) {
    if (const auto* literal = std::get_if<Literal>(&value.type())) {
      types_.write(*literal);
    } else if (const auto* scalar = std::get_if<ScalarType>(&value.type())) {
      json_.variant(tagOf(scalar->kind).tag, [&] { writeScalarName(value); });
    } else {
      json_.variant(value.tensorType() != nullptr ? "as_tensor" : "as_custom_obj",
                    [&] { writeName(value.name(), value.type()); });
    }
  }

  void writeScalarName(const Value& value) {
    json_.variant("as_name", [&] { json_.string(value.name()); });
  }

  void writeName(const std::string& name, const Type& type = {}) {
    json_.object([&] {
      json_.key("name").string(name);
      if (const auto* object = std::get_if<ObjectType>(&type))
        json_.key("class_fqn").string(object->className);
    });
  }

  void writeInputSpec(const Value& input) {
    const InputSpec& spec = *input.spec();
    const schema::InputTag& known = schema::kInputTags.at(static_cast<size_t>(spec.kind));
    const bool isFixed = std::holds_alternative<Literal>(input.type()) && !input.name().empty();
    const auto writeMembers = [&] {
      if (isFixed) json_.key("name").string(input.name());
      json_.key(isFixed ? "value" : "arg");
      spec.kind == InputKind::User ? writeValue(input) : writeName(input.name(), input.type());
      if (spec.isStored()) json_.key(known.fqnKey).string(spec.fqn);
      if (spec.kind == InputKind::Buffer) json_.key("persistent").boolean(spec.persistent);
    };
    json_.variant(isFixed ? "constant_input" : known.tag,
                  [&] { json_.object(writeMembers, spec.passthrough); });
  }

  void writeOutputSpec(const OutputSpec& spec, const Argument& output) {
    const std::string_view targetKey = schema::kOutputTargetKeys.at(static_cast<size_t>(spec.kind));
    const auto writeMembers = [&] {
      json_.key("arg");
      spec.kind == OutputKind::User || output.value() == nullptr
          ? writeArgument(output)
          : writeName(output.value()->name());
      if (!targetKey.empty()) json_.key(targetKey).string(spec.target);
    };
    json_.variant(nameOf(spec.kind), [&] { json_.object(writeMembers, spec.passthrough); });
  }

  void writeModuleCall(const ModuleCall& call) {
    const auto writeItem = [&](const Argument& argument) { writeArgument(argument); };
    const auto writeSignature = [&] {
      json_.key("inputs").array(call.inputs, writeItem);
      json_.key("outputs").array(call.outputs, writeItem);
      json_.key("in_spec").string(call.inputTree);
      if (!call.outputTree.empty()) json_.key("out_spec").string(call.outputTree);
    };
    json_.object(
        [&] {
          json_.key("fqn").string(call.fqn);
          if (call.hasSignature)
            json_.key("signature").object(writeSignature, call.signaturePassthrough);
        },
        call.passthrough);
  }

  void writeRange(const std::string& symbol, const Range& range) {
    json_.key(symbol).object(
        [&] {
          if (range.min) json_.key("min_val").integer(*range.min);
          if (range.max) json_.key("max_val").integer(*range.max);
        },
        range.passthrough);
  }

  JsonWriter& json_;
  TypeWriter types_;
  const Program& program_;
};

}  // namespace

void writeGraphJson(JsonWriter& json, const Graph& graph, const Program& program) {
  ProgramWriter(json, program).writeGraph(graph);
}

void writeProgramMembers(JsonWriter& json, const Program& program) {
  ProgramWriter(json, program).write();
}

}  // namespace pt2opt
