#include "passes/precision/quantize/integer_ports.h"

#include <fmt/format.h>

#include "edit/input_edit.h"
#include "eval/compute.h"
#include "ir/straight_line.h"
#include "support/text.h"

namespace pt2opt::passes {
namespace {

class PortConverter {
 public:
  PortConverter(const IdMap<Node, bool>& isPort, Rewriter& rewriter)
      : rewriter_(rewriter), isPort_(isPort) {
    rewriter.endPhase();
    names_ = uniqueNames(program_);
    for (const Node* call : straightLine(program_)) placeAfter_[*call] = ++end_;
  }

  void run() {
    InputEdit samples(rewriter_);
    // In int8, the program is the part of itself between these quantize calls.
    Correspondence& edit = rewriter_.beginEdit();
    edit.name = "io=convert";
    Correspondence::Part& part = edit.part.emplace();
    std::vector<std::pair<Value*, Node*>> inputs;
    for (Value* input : program_.inputsOfKind(InputKind::User)) {
      Node* quantize = input->soleUser();
      if (!reportOn(quantize, *input, true, part.inputs.size())) {
        part.inputs.push_back({input->name(), 0});
        continue;
      }
      part.inputs.push_back({names_.get(*quantize->result()), placeAfter_.get(*quantize)});
      inputs.emplace_back(input, quantize);
    }
    for (size_t i = 0; i < program_.outputSpecs.size(); ++i) {
      Value* result = program_.graph().outputs()[i].argument.value();
      if (!program_.outputSpecs[i].reachesCaller()) continue;
      if (result == nullptr) {
        part.results.push_back({"", end_});
        continue;
      }
      const Node* last = result->producer();
      const bool isDequantized = last != nullptr && has(*last, Trait::Dequantizes);
      if (reportOn(isDequantized ? last->self()->producer() : nullptr, *result, false,
                   part.results.size())) {
        result = last->self();
        rewriter_.edits().setArgumentAt(program_.graph().exit(), i, Argument::of(*result));
      }
      part.results.push_back({names_.get(*result), end_});
    }
    for (const auto& [input, quantize] : inputs) convert(*input, *quantize, samples);
    samples.renewConditions();
    samples.refitSamples(true);
    if (!floats_.empty()) {
      rewriter_.report().warn(
          "io=convert leaves in floats what is kept, written to or without a range: " +
          listSome(floats_));
    }
  }

 private:
  /// Reports on an input or a result, and returns whether it becomes int8.
  bool reportOn(const Node* quantize, const Value& value, bool isInput, size_t index) {
    const std::string label = isInput ? "input " + value.name() : fmt::format("output {}", index);
    if (quantize == nullptr || !isPort_.get(*quantize)) {
      if (value.tensorType() != nullptr && isInexact(value.tensorType()->dtype))
        floats_.push_back(label);
      return false;
    }
    const QuantizedPort& port = rewriter_.report().log().quantizedPorts.emplace_back(
        isInput, index, isInput ? value.name() : quantize->result()->name(),
        *quantize->passed("scale").number(), *quantize->passed("zero_point").as<int64_t>());
    rewriter_.report().note(fmt::format("{} is int8, with scale {} and zero point {}", label,
                                        static_cast<float>(port.scale), port.zeroPoint));
    return true;
  }

  void convert(Value& input, Node& quantize, InputEdit& samples) {
    Value& integers = *quantize.result();
    samples.changeSample(input, [&](const Datum& floats) {
      KnownData known = {{&input, floats}};
      return compute(integers, known, rewriter_.backend());
    });
    rewriter_.edits().forward(integers, input);
    rewriter_.edits().discard(quantize, "removed", nullptr, "the caller quantizes");
    rewriter_.edits().type(input) = integers.type();
  }

  Rewriter& rewriter_;
  const Program& program_ = rewriter_.program();
  const IdMap<Node, bool>& isPort_;
  IdMap<Value, std::string> names_;
  IdMap<Node, size_t> placeAfter_;
  size_t end_ = 0;
  std::vector<std::string> floats_;
};

}  // namespace

void convertPorts(const IdMap<Node, bool>& isPort, Rewriter& rewriter) {
  PortConverter(isPort, rewriter).run();
}

}  // namespace pt2opt::passes
