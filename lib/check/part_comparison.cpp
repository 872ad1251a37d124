#include "check/part_comparison.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "check/stub_results.h"
#include "eval/series.h"
#include "ir/names.h"
#include "ir/ops/wrapped_call.h"
#include "ir/tensor/relayout.h"
#include "run/instance.h"
#include "run/signature.h"
#include "run/taps.h"
#include "support/child_process.h"

namespace pt2opt {
namespace {

/// Stubs for comparing a part with the whole. A part makes only some of the calls, so they cannot
/// be paired off in order as Stubs does. Instead the results of each call are seeded by its
/// arguments, so that a difference in those shows in the results.
class StubsByArguments final : public Interpreter::StandIn {
 public:
  StubsByArguments(const Program& program, const StubChoice& choice, Backend& backend)
      : program_(program), choice_(choice), backend_(backend) {}

  bool covers(const Node& node) const override {
    return !node.hasSubgraphs() && matchesOperator(choice_.stubbed, operatorCalledBy(node));
  }

  std::vector<Datum> resultsOf(const Node& node, Interpreter::Lookup lookup,
                               const SymbolValues& symbols) override {
    uint32_t seed = crc32Of(*operators.insert(operatorCalledBy(node)).first);
    const auto mixIn = [&](std::string_view bytes) { seed = crc32Of(bytes, seed); };
    node.forEachOperand([&](const Value& operand) {
      const Datum datum = lookup(operand);
      mixIn(toString(datum));
      if (datum.tensor() != nullptr) streamElements(backend_.resolved(*datum.tensor()), mixIn);
    });
    return makeUpResults(program_, node, lookup, symbols, seed, backend_);
  }

  std::set<std::string> operators;

 private:
  const Program& program_;
  const StubChoice& choice_;
  Backend& backend_;
};

/// One of the two programs, with its state.
class TappedRun {
 public:
  TappedRun(const Program& program, const std::vector<Tap>& taps, const StubChoice& choice,
            Backend& backend)
      : backend_(backend),
        taps_(program, taps, backend),
        stubs_(program, choice, backend),
        instance_(program, backend, hooks()) {}

  Instance::Outcome call(const std::vector<Datum>& inputs) {
    ++calls_;
    return instance_.call(inputs);
  }

  Instance& instance() { return instance_; }
  Taps& taps() { return taps_; }
  const std::set<std::string>& stubbed() const { return stubs_.operators; }

 private:
  Interpreter::Hooks hooks() {
    Interpreter::Hooks hooks = taps_.hooks();
    hooks.standIn = &stubs_;
    // The part lacks the random calls that were cut off, so each call gets a seed of its own.
    hooks.beforeCall = [this, tap = std::move(hooks.beforeCall)](const Node& call) {
      tap(call);
      backend_.seed(crc32Of(call.name(), calls_));
    };
    return hooks;
  }

  Backend& backend_;
  Taps taps_;
  StubsByArguments stubs_;
  uint32_t calls_ = 0;
  Instance instance_;
};

class PartComparer {
 public:
  PartComparer(const NamedProgram& whole, const NamedProgram& part, const Correspondence::Part& cut,
               const Tolerance& tolerance, const StubChoice& stubs, Backend& backend)
      : whole_(whole),
        part_(part),
        cut_(cut),
        stubs_(stubs),
        backend_(backend),
        result_{tolerance} {
    taps_ = cut.inputs;
    taps_.insert(taps_.end(), cut.results.begin(), cut.results.end());
  }

  Comparison run(const std::vector<Batch>& batches) {
    result_.ranOnOtherSeries = !seriesGap(whole_.program.origin).empty();
    for (size_t i = 0; i < batches.size(); ++i) {
      const Batch& batch = batches[i];
      if (batch.isDoubtful && (result_.calls == 0 || !survives(batch))) continue;
      for (int number = 1; number <= callsOn(batch); ++number) {
        if (!compareCall(batch, fmt::format("call {} on {}", number, batch.label))) break;
      }
      result_.endBatch(batches, i);
    }
    if (result_.calls == 0 && result_.isEqual()) {
      throw inputError(
          fmt::format("{}: could not run: {}", whole_.label, result_.skipped.at(0).text),
          "pass real inputs with --inputs");
    }
    return std::move(result_);
  }

 private:
  /// Whether the batch can be run without a crash, which a child process tries out. Some kernels
  /// crash on sizes of 0 or 1.
  bool survives(const Batch& batch) {
    const auto attempt = [&] {
      backend_.setThreads(1);
      compareCall(batch, batch.label);
      return std::string();
    };
    if (inChildProcess(attempt)) return true;
    result_.skipped.push_back({batch.label + ": LibTorch crashes", true});
    return false;
  }

  /// Makes one call of both programs, and compares them. Returns false if the batch is skipped.
  bool compareCall(const Batch& batch, const std::string& place) {
    if (!first_) {
      first_.emplace(whole_.program, taps_, stubs_, backend_);
      second_.emplace(part_.program, std::vector<Tap>(), stubs_, backend_);
    }
    first_->instance().limitIterations(batch.isDoubtful ? limits::kDoubtfulLoopIterations
                                                        : limits::kRunLoopIterations);
    Instance::Outcome expected;
    std::vector<Datum> inputs;
    try {
      expected = within(whole_.label, [&] { return first_->call(batch.load()); });
      inputs = first_->taps().take();
      const auto firstResult = inputs.begin() + std::ssize(cut_.inputs);
      if (!cut_.results.empty()) expected.results.resize(cut_.results.size());
      for (size_t i = 0; i < cut_.results.size(); ++i) {
        if (!cut_.results[i].value.empty()) expected.results[i] = inputs[cut_.inputs.size() + i];
      }
      inputs.erase(firstResult, inputs.end());
      // At sizes 0 and 1 a value may not have its recorded type, and the part then rejects it.
      if (batch.isDoubtful) checkInputs(part_.program, inputs);
    } catch (const Error& error) {
      if (!batch.isGenerated || error.kind() != ErrorKind::Input) throw;
      result_.skipped.push_back(
          {batch.label + ": " + error.what(), batch.isDoubtful || batch.isLarge});
      first_.reset();  // Its state may be half updated, so both start afresh.
      return false;
    }
    ++result_.calls;
    result_.stubbed.assign(first_->stubbed().begin(), first_->stubbed().end());
    try {
      checkInputs(part_.program, inputs);
      compareOutcomes(expected, second_->call(inputs), place);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Input) throw;
      result_.note("failure", {.fault = part_.label + ": " + error.what()}, place);
      first_.reset();
    }
    return true;
  }

  void compareOutcomes(const Instance::Outcome& expected, const Instance::Outcome& actual,
                       const std::string& place) {
    const auto note = [&](const std::string& name, const Datum& a, const Datum& b) {
      result_.note(name, compare(backend_, withoutGaps(a), withoutGaps(b), result_.tolerance),
                   place);
    };
    for (size_t i = 0; i < expected.results.size(); ++i)
      note(fmt::format("output {}", i), expected.results[i], actual.results.at(i));

    const std::vector<Value*> ofWhole = whole_.program.inputsOfKind(InputKind::User);
    const std::vector<Value*> ofPart = part_.program.inputsOfKind(InputKind::User);
    for (size_t i = 0; i < ofPart.size(); ++i) {
      const auto shared = std::ranges::find(ofWhole, cut_.inputs[i].value, &Value::name);
      if (shared != ofWhole.end() && cut_.inputs[i].position == 0 && ofPart[i]->isUsed())
        note("input " + ofPart[i]->name(), expected.inputs[shared - ofWhole.begin()],
             actual.inputs[i]);
    }
    // To compare all weights takes as long as a call, so that is done after the first call only.
    for (const auto& input : part_.program.graph().inputs()) {
      const bool isWorthReading = result_.calls == 1 || !input->is(InputKind::Parameter);
      if (!input->isStored() || !input->isUsed() || !isWorthReading) continue;
      const Tensor a = first_->instance().stateOf(input->spec()->fqn);
      const Tensor b = second_->instance().stateOf(input->spec()->fqn);
      if (!haveSameElements(a, b))
        note(fmt::format("{} {}", nameOf(input->spec()->kind), input->spec()->fqn), {a}, {b});
    }
  }

  /// Makes a tensor dense, so that layouts can be compared. The part may return a copy where the
  /// whole has a view with gaps.
  Datum withoutGaps(const Datum& datum) {
    const Tensor* tensor = datum.tensor();
    if (tensor == nullptr || !tensor->hasValues()) return datum;
    const Datum plain{backend_.resolved(*tensor)};
    return plain.asTensor().geometry.isDense() ? plain : backend_.apply("aten.clone", {plain});
  }

  const NamedProgram& whole_;
  const NamedProgram& part_;
  const Correspondence::Part& cut_;
  const StubChoice& stubs_;
  Backend& backend_;
  Comparison result_;
  /// The taps for the inputs of the part, then those for its results.
  std::vector<Tap> taps_;
  std::optional<TappedRun> first_;
  std::optional<TappedRun> second_;
};

}  // namespace

Comparison compareWithPart(const NamedProgram& whole, const NamedProgram& part,
                           const Correspondence::Part& cut, const std::vector<Batch>& batches,
                           const Tolerance& tolerance, const StubChoice& stubs, Backend& backend) {
  return PartComparer(whole, part, cut, tolerance, stubs, backend).run(batches);
}

std::vector<Datum> inputsOfPart(const Program& whole, const Correspondence::Part& cut,
                                const std::vector<Datum>& inputs, const StubChoice& stubs,
                                Backend& backend) {
  TappedRun side(whole, cut.inputs, stubs, backend);
  side.call(inputs);
  return side.taps().take();
}

}  // namespace pt2opt
