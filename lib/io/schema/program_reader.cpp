#include <fmt/format.h>

#include <algorithm>

#include "io/schema/graph_reader.h"
#include "io/schema/program_json.h"
#include "io/schema/tags.h"
#include "ir/mutation.h"
#include "ir/printer.h"

namespace pt2opt {
namespace {

/// Everything else is read in the terms that these keys set, so they come first.
Origin readOrigin(JsonDocument& document) {
  Origin origin{.schemaMajor = -1, .schemaMinor = 0};
  bool hasGraph = false;
  document.read([&](JsonValue& root) {
    root.members([&](std::string_view key, JsonValue& member) {
      hasGraph |= key == "graph_module";
      if (key == "torch_version" && !member.isNull()) origin.torchVersion = member.string();
      if (key == "dialect" && origin.dialect.empty()) origin.dialect = member.string();
      if (key == "verifiers") {
        bool isFirst = true;
        member.items([&](JsonValue& item) {
          if (std::exchange(isFirst, false)) origin.dialect = item.string();
        });
      }
      if (key != "schema_version") return;
      // The first schemas had a single number.
      if (member.kind() == JsonValue::Kind::Number) {
        origin.schemaMajor = member.integer();
        return;
      }
      member.members([&](std::string_view part, JsonValue& number) {
        if (part == "major") origin.schemaMajor = number.integer();
        if (part == "minor") origin.schemaMinor = number.integer();
      });
    });
  });
  if (origin.schemaMajor < 0) {
    throw inputError(fmt::format("is JSON, but no exported program: it has no '{}'",
                                 hasGraph ? "schema_version" : "graph_module"),
                     "pass what torch.export.save wrote, or the models/model.json inside it");
  }
  const bool isNewer = origin.schemaMajor > Origin::kMajor;
  if (isNewer ||
      (origin.schemaMajor < schema::kOldestMajor && origin.schemaMajor != schema::kEdgeMajor)) {
    throw inputError(
        fmt::format("has schema version {}.{}, and pt2opt reads {}.x to {}.x", origin.schemaMajor,
                    origin.schemaMinor, schema::kOldestMajor, Origin::kMajor),
        isNewer ? "use a newer pt2opt" : "export it again with PyTorch 2.5 or later");
  }
  return origin;
}

class ProgramReader {
 public:
  explicit ProgramReader(Program& program)
      : program_(program), graph_(program.graph(), program.origin, globals_) {}

  void read(JsonDocument& document,
            const std::vector<std::pair<std::string, std::string>>& inlineConstants) {
    std::vector<std::unique_ptr<Value>> inlines;
    for (const auto& [name, fqn] : inlineConstants) {
      Value& value = *inlines.emplace_back(mutate(program_.graph()).makeValue(name));
      mutate(value).spec = std::make_unique<InputSpec>(InputKind::Inline, fqn);
      globals_[name] = &value;
    }
    graph_.reserve(document.size());
    document.read([&](JsonValue& root) {
      program_.passthrough.program =
          root.knownMembers([&](std::string_view key, JsonValue& member) {
            if (key == "graph_module")
              readModule(member);
            else if (key == "range_constraints")
              readRanges(member);
            else
              return key == kExtensionKey || key == "schema_version";
            return true;
          });
      root.require(hasGraph_, "graph_module.graph");
    });
    graph_.finish();
    bindInputs();
    checkOutputs();
    for (std::unique_ptr<Value>& value : inlines)
      mutate(program_.graph()).addInput(std::move(value));
    if (!inlineConstants.empty()) sortInputs(program_);
  }

 private:
  /// An entry of the signature: what it says, and the name or literal that it says it of.
  template <class Spec>
  struct Entry {
    Spec spec;
    std::string subject;
  };

  void readModule(JsonValue& json) {
    program_.passthrough.module = json.knownMembers([&](std::string_view key, JsonValue& member) {
      hasGraph_ |= key == "graph";
      if (key == "graph")
        graph_.read(member);
      else if (key == "signature")
        readSignature(member);
      else if (key == "module_call_graph")
        member.items([&](JsonValue& item) { readModuleCall(item); });
      else
        return false;
      return true;
    });
  }

  void readSignature(JsonValue& json) {
    program_.passthrough.signature =
        json.knownMembers([&](std::string_view key, JsonValue& member) {
          if (key != "input_specs" && key != "output_specs") return false;
          member.items([&](JsonValue& item) {
            item.variant([&](std::string_view tag, JsonValue& body) {
              key == "input_specs" ? readInputSpec(tag, body) : readOutputSpec(tag, body);
            });
          });
          return true;
        });
  }

  std::string readSubject(JsonValue& json, bool isUnion) {
    if (isUnion) return toString(graph_.readArgument(json));
    std::string name;
    json.members([&](std::string_view key, JsonValue& member) {
      if (key == "name") name = member.string();
    });
    return name;
  }

  void readInputSpec(std::string_view tag, JsonValue& body) {
    const bool isFixed = tag == "constant_input";
    const auto* known =
        std::ranges::find(schema::kInputTags, isFixed ? "user_input" : tag, &schema::InputTag::tag);
    if (known == schema::kInputTags.end()) throw body.error("this kind of input is not supported");
    auto& [spec, subject] = inputs_.emplace_back();
    spec.kind = static_cast<InputKind>(known - schema::kInputTags.begin());
    spec.passthrough = body.knownMembers([&](std::string_view key, JsonValue& member) {
      if (key == (isFixed ? "value" : "arg"))
        subject = readSubject(member, spec.kind == InputKind::User);
      else if (isFixed && key == "name")
        fixedNames_[inputs_.size() - 1] = member.string();
      else if (key == known->fqnKey)
        spec.fqn = member.string();
      else if (key == "persistent")
        spec.persistent = member.boolean();
      else
        return false;
      return true;
    });
    body.require(known->fqnKey.empty() || !spec.fqn.empty(), known->fqnKey);
  }

  void readOutputSpec(std::string_view tag, JsonValue& body) {
    size_t kind = 0;
    while (kind < schema::kOutputTargetKeys.size() && nameOf(static_cast<OutputKind>(kind)) != tag)
      ++kind;
    if (kind == schema::kOutputTargetKeys.size())
      throw body.error("this kind of output is not supported");
    auto& [spec, subject] = outputs_.emplace_back();
    spec.kind = static_cast<OutputKind>(kind);
    spec.passthrough = body.knownMembers([&](std::string_view key, JsonValue& member) {
      if (key == "arg")
        subject = readSubject(member, spec.kind == OutputKind::User);
      else if (key == schema::kOutputTargetKeys.at(kind))
        spec.target = member.string();
      else
        return false;
      return true;
    });
  }

  void readModuleCall(JsonValue& json) {
    ModuleCall& call = program_.moduleCalls.emplace_back();
    call.passthrough = json.knownMembers([&](std::string_view key, JsonValue& member) {
      if (key == "fqn")
        call.fqn = member.string();
      else if (key == "signature" && !member.isNull())
        readCallSignature(member, call);
      else
        return false;
      return true;
    });
  }

  void readCallSignature(JsonValue& json, ModuleCall& call) {
    const auto readPinned = [&](JsonValue& list, std::vector<Argument>& arguments) {
      list.items([&](JsonValue& item) {
        arguments.push_back(graph_.readArgument(item));
        if (arguments.back().as<Subgraph>() != nullptr)
          throw item.error("a subgraph cannot stand here");
        for (Value* value : valuesIn(arguments.back())) mutate(*value).pin();
      });
    };
    call.hasSignature = true;
    call.signaturePassthrough = json.knownMembers([&](std::string_view key, JsonValue& member) {
      if (key == "inputs")
        readPinned(member, call.inputs);
      else if (key == "outputs")
        readPinned(member, call.outputs);
      else if (key == "in_spec")
        call.inputTree = member.string();
      else if (key == "out_spec")
        call.outputTree = member.string();
      else
        return false;
      return true;
    });
  }

  void readRanges(JsonValue& json) {
    json.members([&](std::string_view symbol, JsonValue& bounds) {
      Range& range = program_.ranges[std::string(symbol)];
      range.passthrough = bounds.knownMembers([&](std::string_view key, JsonValue& member) {
        // No size comes near a bound past int64, so that is only passed through.
        if (member.isNull() || member.wideInteger() || (key != "min_val" && key != "max_val"))
          return false;
        (key == "min_val" ? range.min : range.max) = member.integer();
        return true;
      });
    });
  }

  static void checkCount(std::string_view what, size_t inGraph, size_t inSignature) {
    if (inGraph == inSignature) return;
    throw inputError(
        fmt::format("the graph has {} {}s but its signature {}", inGraph, what, inSignature));
  }

  static void checkSubject(std::string_view what, size_t index, const std::string& inGraph,
                           const std::string& inSignature) {
    if (inGraph == inSignature) return;
    throw inputError(fmt::format("{} {} is '{}' in the graph but '{}' in its signature", what,
                                 index, inGraph, inSignature));
  }

  void bindInputs() {
    const auto& inputs = program_.graph().inputs();
    checkCount("input", inputs.size(), inputs_.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      Value& input = *inputs[i];
      const auto* literal = std::get_if<Literal>(&input.type());
      checkSubject("input", i, literal != nullptr ? toString(*literal) : input.name(),
                   inputs_[i].subject);
      if (literal != nullptr) mutate(input).name = fixedNames_[i];
      mutate(input).spec = std::make_unique<InputSpec>(std::move(inputs_[i].spec));
    }
  }

  void checkOutputs() {
    const std::vector<NamedArgument>& outputs = program_.graph().outputs();
    checkCount("output", outputs.size(), outputs_.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      checkSubject("output", i, toString(outputs[i].argument), outputs_[i].subject);
      program_.outputSpecs.push_back(std::move(outputs_[i].spec));
    }
  }

  Program& program_;
  GraphReader::Globals globals_;
  GraphReader graph_;
  bool hasGraph_ = false;
  std::vector<Entry<InputSpec>> inputs_;
  std::vector<Entry<OutputSpec>> outputs_;
  /// The names of the inputs that export fixed to a literal, by position.
  std::map<size_t, std::string> fixedNames_;
};

}  // namespace

Program readProgramJson(JsonDocument& document,
                        const std::vector<std::pair<std::string, std::string>>& inlineConstants) {
  Program program;
  program.origin = readOrigin(document);
  ProgramReader(program).read(document, inlineConstants);
  return program;
}

}  // namespace pt2opt
