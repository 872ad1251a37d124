// With input=a:output=b:
//
//   input x          =>  input a
//   a = aten.cos(x)      b = aten.exp(a)
//   b = aten.exp(a)      return b
//   c = aten.neg(b)
//   return c
//
// The part is found in three steps. The values at the cut are replaced by new inputs. Then the
// slice tells which calls the results still depend on. Last, all else is discarded.

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "edit/input_edit.h"
#include "eval/python_math.h"
#include "ir/preserved_calls.h"
#include "ir/straight_line.h"
#include "pass/builder.h"
#include "passes/edit/extract/cut.h"
#include "passes/edit/extract/input_types.h"
#include "passes/edit/extract/parted_aliases.h"
#include "passes/edit/extract/slice.h"
#include "passes/passes.h"
#include "run/signature.h"
#include "support/text.h"

namespace pt2opt::passes {
namespace {

class Extractor {
 public:
  Extractor(Rewriter& rewriter, Cut cut)
      : rewriter_(rewriter),
        program_(rewriter.program()),
        graph_(program_.graph()),
        cut_(std::move(cut)),
        line_(straightLine(program_)),
        originalInputs_(program_.inputsOfKind(InputKind::User)),
        edit_(rewriter) {}

  void run() {
    Correspondence::Part& part = rewriter_.beginEdit().part.emplace();
    const IdMap<Value, std::string> names = uniqueNames(program_);
    for (const auto& [value, position] : cut_.results)
      part.results.push_back({names.get(*value), position});
    for (const auto& [value, position] : cut_.inputs)
      part.inputs.push_back({names.get(*value), position});
    for (const Value* input : originalInputs_) part.inputs.push_back({input->name(), 0});
    const bool changesInputs = !cut_.inputs.empty();
    std::vector<Datum> samples =
        changesInputs ? edit_.samplesAt(part.inputs) : std::vector<Datum>();

    addInputs();
    cutOffTheRest();
    rewriter_.endPhase();
    for (const std::string& fqn : dropUntrueSignatures(edits_.program())) {
      rewriter_.report().warn(
          fmt::format("the cut runs through '{}', so its call signature is dropped", fqn));
    }

    if (changesInputs) setInputs(part.inputs, std::move(samples));
    edit_.renewConditions();
    rewriter_.report().inform(
        fmt::format("takes {}; gives {}", describeInputs(program_), describeResults()));
  }

 private:
  /// Adds an input for each value at the cut, and makes all reads of the value from its position on
  /// read that input instead.
  void addInputs() {
    for (const auto& [value, position] : cut_.inputs) {
      if (value->is(InputKind::User) && position == 0) {
        inputs_.push_back(value);
        continue;
      }
      Value& input = edits_.addInput(rewriter_.names().valueName(value->name()), value->type());
      inputs_.push_back(&input);
      newInputs_.push_back({&input, value, position});
      wantedNames_.push_back(value->name());
      if (value->isStored()) retargetMutations(*value, input);
    }
    const auto replacementOf = [&](Value& value, size_t position) -> Value* {
      const auto found = std::ranges::find(newInputs_, &originOf(value), &NewInput::original);
      return found != newInputs_.end() && position >= found->position ? found->input : nullptr;
    };
    for (size_t step = 0; step <= line_.size() && !newInputs_.empty(); ++step) {
      Node& call = step < line_.size() ? *line_[step] : graph_.exit();
      edits_.rewire(call, [&](Value& operand) -> std::optional<Argument> {
        Value* input = replacementOf(operand, step);
        if (input == nullptr) return std::nullopt;
        return Argument::of(edits_.bringInto(call.graph(), *input));
      });
    }
    for (Cut::Point& result : cut_.results) {
      if (Value* input = replacementOf(*result.value, result.position)) result.value = input;
    }
    for (const auto& [call, input, dim] : cut_.sizeReads) {
      if (isPythonMath(call->op())) {
        edits_.setOperator(*call, "aten.sym_size.int");
        edits_.dropArguments(*call);
      }
      edits_.setArgument(*call, "self",
                         Argument::of(edits_.bringInto(call->graph(), *inputs_[input])));
      edits_.setArgument(*call, "dim", {Literal(dim)});
    }
  }

  /// State that becomes an input is still written, and now the caller holds it.
  void retargetMutations(const Value& stored, const Value& input) {
    for (OutputSpec& spec : edits_.program().outputSpecs) {
      if (spec.isMutation() && spec.targetsStored() && spec.target == stored.spec()->fqn)
        spec = {OutputKind::UserInputMutation, input.name()};
    }
  }

  void cutOffTheRest() {
    std::vector<Value*> transient;
    for (const NewInput& added : newInputs_) {
      if (!added.original->isStored()) transient.push_back(added.input);
    }
    const Analysis analysis(program_, rewriter_.backend(), rewriter_.protection());
    Slice slice(program_, analysis, transient);
    fillSlice(slice, analysis);
    refusePartedAliases(slice, newInputs_, rewriter_.analysis(), analysis, rewriter_.report());

    dropSignaturesOutside(slice);
    for (size_t output = program_.outputSpecs.size(); output-- > 0;) {
      if (program_.outputSpecs[output].isMutation() && !slice.hasMutation(output))
        rewriter_.signature().eraseOutput(output);
    }
    discardOutside(slice);
    retypeInputs(slice);
    if (!cut_.results.empty()) setResults(slice);
    for (Value* input : transient) {
      const Node* writer = slice.writerFrom(*input, 0);
      if (writer != nullptr && !analysis.effects(*writer).isUnknown) copyOnEntry(*input);
    }
  }

  /// Adds the results, the calls that `--skip` protects, and the checks that cost nothing more.
  void fillSlice(Slice& slice, const Analysis& analysis) {
    size_t end = 0;
    for (const auto& [value, position] : cut_.results) {
      slice.addValue(*value, position);
      end = std::max(end, position);
    }
    for (size_t output = 0; cut_.results.empty() && output < graph_.outputs().size(); ++output) {
      const OutputSpec& spec = program_.outputSpecs[output];
      if (!spec.reachesCaller()) continue;
      if (!spec.target.empty()) throw usageError("the program gives gradients", "name an output=");
      for (Value* value : valuesIn(graph_.outputs()[output].argument))
        slice.addValue(*value, end = line_.size());
    }
    for (size_t step = 0; step < line_.size(); ++step) {
      const Reason reason = analysis.whyUntouchable(*line_[step]);
      if (reason == Reason::Skipped && !slice.hasCall(step)) {
        slice.addCall(step);
        rewriter_.report().kept(*line_[step], reason);
      } else if (step >= end && slice.hasCall(step) &&
                 !analysis.effects(*line_[step]).writes.empty()) {
        rewriter_.report().kept(*line_[step],
                                reason == Reason::UnknownOperator ? reason : Reason::Written,
                                "it may write to state that the part reads");
      }
    }
    slice.addChecks();
  }

  /// Drops each preserved call signature that names a value which is cut off.
  void dropSignaturesOutside(const Slice& slice) {
    for (ModuleCall& call : edits_.program().moduleCalls) {
      const auto isInside = [&](const Argument& argument) {
        return std::ranges::all_of(valuesIn(argument),
                                   [&](Value* value) { return slice.hasValue(originOf(*value)); });
      };
      if (!std::ranges::all_of(call.inputs, isInside) ||
          !std::ranges::all_of(call.outputs, isInside))
        dropSignature(call);
    }
  }

  void discardOutside(const Slice& slice) {
    edits_.discardAllUnused();
    for (size_t step = 0; step < line_.size(); ++step) {
      if (!slice.hasCall(step)) edits_.discard(*line_[step], "removed", nullptr, "cut off");
    }
    for (const auto& input : graph_.inputs()) {
      // The sweeper decides on the tied names of a tensor that stays.
      if (!input->isStored() || slice.hasValue(*input) || slice.isState(*input)) continue;
      if (const Reason reason = rewriter_.protection().ofName(*input); reason != Reason::None) {
        rewriter_.report().kept(*input, reason);
      } else {
        edits_.discard(*input, "removed", "cut off");
      }
    }
  }

  void retypeInputs(const Slice& slice) {
    std::vector<Value*> added;
    for (const NewInput& one : newInputs_) added.push_back(one.input);
    std::vector<Value*> others = originalInputs_;
    std::erase_if(others, [&](Value* input) {
      return !slice.hasValue(*input) && std::ranges::count(inputs_, input) == 0;
    });
    IdMap<Node, bool> goes;
    for (size_t step = 0; step < line_.size(); ++step) goes[*line_[step]] = !slice.hasCall(step);
    const auto stays = [&](const Node& call) {
      const Node* outer = &call;
      while (outer != nullptr && !goes.get(*outer)) outer = outer->graph().owner();
      return outer == nullptr;
    };
    retypeAsInputs(added, others, stays, rewriter_);
  }

  /// A result is copied if the part goes on to write to it, or if the caller would get state. So is
  /// one that is an input or already an output, since PyTorch wants a call of its own for each
  /// output.
  void setResults(const Slice& slice) {
    std::set<const Value*> outputs;
    for (size_t output = 0; output < graph_.outputs().size(); ++output) {
      if (program_.outputSpecs[output].isMutation())
        outputs.insert(&originOf(*graph_.outputs()[output].argument.value()));
    }
    std::vector<Value*> results;
    for (auto [value, position] : cut_.results) {
      const bool isShared = !outputs.insert(value).second || value->producer() == nullptr ||
                            slice.isState(*value) || slice.writerFrom(*value, position) != nullptr;
      if (isShared && value->tensorType() != nullptr)
        value = &Builder(rewriter_, position < line_.size() ? *line_[position] : graph_.exit())
                     .copy(*value);
      results.push_back(&edits_.bringInto(graph_, *value));
    }
    rewriter_.signature().setResults(results);
  }

  /// Makes the part work on a copy of `input`. The whole program wrote to a tensor of its own
  /// there, so the part must not write to that of its caller.
  void copyOnEntry(Value& input) {
    edits_.interpose(input, Builder(rewriter_, graph_.nodes().front()).copy(input));
  }

  /// Makes the user inputs those of the cut, followed by the original ones that are still needed.
  /// `taps` and `samples` come with an entry for each input of the cut and each original one, and
  /// lose the entries that are left over.
  void setInputs(std::vector<Tap>& taps, std::vector<Datum> samples) {
    std::vector<Value*> inputs = inputs_;
    for (Value* input : originalInputs_) {
      const bool isInCut = std::ranges::count(inputs_, input) > 0;
      if (input->isUsed() && !isInCut) {
        inputs.push_back(input);
        continue;
      }
      taps.erase(taps.begin() + std::ssize(inputs));
      samples.erase(samples.begin() + std::ssize(inputs));
      if (!isInCut) edits_.rename(*input, "");  // A new input may want it.
    }
    for (const NewInput& added : newInputs_) makeSizesCheckable(*added.input, inputs, rewriter_);
    nameInputs();
    rewriter_.signature().setInputs(inputs);
    edit_.setSamples(std::move(samples));
    for (const NewInput& added : newInputs_) warnOfPitfalls(*added.input, rewriter_.report());
  }

  /// Gives each new input the name of the value that it stands for, if that name is free by now.
  void nameInputs() {
    for (size_t i = 0; i < newInputs_.size(); ++i) {
      Value& input = *newInputs_[i].input;
      if (definesName(graph_, wantedNames_[i])) continue;
      for (OutputSpec& spec : edits_.program().outputSpecs) {
        if (!spec.targetsStored() && spec.target == input.name()) spec.target = wantedNames_[i];
      }
      edits_.rename(input, wantedNames_[i]);
    }
  }

  std::string describeResults() const {
    std::vector<std::string> results;
    for (size_t output = 0; output < graph_.outputs().size(); ++output) {
      const Value* value = graph_.outputs()[output].argument.value();
      if (value != nullptr && program_.outputSpecs[output].reachesCaller())
        results.push_back(value->name() + ": " + toString(value->type()));
    }
    return join(results, ", ");
  }

  Rewriter& rewriter_;
  Edits edits_ = rewriter_.edits();
  const Program& program_;
  Graph& graph_;
  Cut cut_;
  std::vector<Node*> line_;
  std::vector<Value*> originalInputs_;
  InputEdit edit_;
  /// One for each input of the cut.
  std::vector<Value*> inputs_;
  std::vector<NewInput> newInputs_;
  std::vector<std::string> wantedNames_;
};

void runExtract(Rewriter& rewriter, const Options& options) {
  const std::string module = options.text("module");
  const std::vector<std::string>& inputs = options.list("input");
  const std::vector<std::string>& outputs = options.list("output");
  const bool namesValues = !inputs.empty() || !outputs.empty();
  if (!module.empty() && namesValues)
    throw usageError("module= says where to cut, so it takes no input= or output=");
  if (module.empty() && !namesValues)
    return rewriter.report().warn("no output=, input= or module= says where to cut");
  Extractor(rewriter,
            namesValues ? Cut::between(inputs, outputs, rewriter) : Cut::around(module, rewriter))
      .run();
}

}  // namespace

Pass extract() {
  using enum OptionSpec::Type;
  return {"extract",
          "Cut out a part of the program",
          "Cuts off a head, takes an embedding from the middle, splits a model in two, or isolates "
          "one block. A `NAME` is a value as `inspect --graph` prints it, or a module path, which "
          "stands for that module's results. Writes to state that the part reads stay, and weights "
          "that it does not need go. The new sample inputs are traced from the old. See "
          "[Editing](editing.md#extract).",
          {{"output", List, "NAME", "", "The results: one tensor, or a tuple in this order"},
           {"input", List, "NAME", "",
            "The positional inputs. Any original input that is still needed follows them"},
           {"module", Text, "MODULE", "", "Just this module; `MODULE@1` is its second call"}},
          runExtract};
}

}  // namespace pt2opt::passes
