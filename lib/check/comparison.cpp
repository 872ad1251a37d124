#include "check/comparison.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <unordered_map>

#include "check/caller.h"
#include "check/divergence.h"
#include "check/interface.h"
#include "check/specialization.h"
#include "check/stubs.h"
#include "eval/series.h"
#include "io/schema/call_structure.h"
#include "ir/ops/subclass.h"
#include "ir/tensor/relayout.h"
#include "run/numbers.h"
#include "run/signature.h"
#include "support/child_process.h"
#include "support/text.h"

namespace pt2opt {
namespace {

constexpr const char* kSignatures = "their signatures";

std::vector<size_t> inOrder(size_t count) {
  std::vector<size_t> places(count);
  std::iota(places.begin(), places.end(), size_t{0});
  return places;
}

/// The kind of each stored input by its FQN, also for the tensors inside subclasses.
std::unordered_map<std::string, InputKind> kindsOfState(const Program& program) {
  std::unordered_map<std::string, InputKind> kinds;
  for (const auto& input : program.graph().inputs()) {
    if (!input->isStored()) continue;
    kinds.emplace(input->spec()->fqn, input->spec()->kind);
    for (const auto& [path, tensor] : program.storedFor(*input).innerTensors)
      kinds.emplace(innerName(program, input->spec()->fqn, path), input->spec()->kind);
  }
  return kinds;
}

/// Runs the two programs side by side. Each keeps its state from call to call, so a wrong write
/// shows in a later call at the latest. After each call it compares the stubbed calls, the results,
/// the inputs, the state, the aliasing of results and the random generator. In the end it
/// replays all calls up to the first difference, to find the value at which the programs part.
class Comparer {
 public:
  Comparer(const NamedProgram& a, const NamedProgram& b, const Tolerance& tolerance,
           const StubChoice& stubChoice, Backend& backend, const Specialization* specialization)
      : a_(a),
        b_(b),
        stubChoice_(stubChoice),
        backend_(backend),
        specialization_(specialization),
        called_(specialization != nullptr ? specialization->specialized() : a.program),
        match_(called_, specialization != nullptr ? called_ : b.program, tolerance),
        result_{tolerance},
        stubs_(a.program, b.program, stubChoice, tolerance, backend) {}

  Comparison run(const std::vector<Batch>& batches) {
    result_.ranOnOtherSeries =
        !seriesGap(a_.program.origin).empty() || !seriesGap(b_.program.origin).empty();
    noteFault("inputs", match_.inputFault, kSignatures);
    noteFault("outputs", match_.resultFault, kSignatures);
    if (!result_.isEqual()) return std::move(result_);
    for (size_t i = 0; i < batches.size(); ++i) {
      // To agree on an empty batch alone would prove nothing.
      const bool isTried = suitsBoth(batches[i]) && (!batches[i].isDoubtful || result_.calls > 0);
      if (isTried && batches[i].isDoubtful) {
        compareInChildProcess(batches[i]);
      } else if (isTried) {
        compareOn(batches[i], i + 1 == batches.size() || batches[i + 1].isDoubtful);
      }
      result_.endBatch(batches, i);
      keepHistoryOfFailure();
    }
    if (result_.calls == 0 && match_.rangeFault.empty() && result_.isEqual()) {
      throw inputError(fmt::format("{}: could not run: {}", a_.label, result_.skipped.at(0).text),
                       "pass real inputs with --inputs");
    }
    result_.stubbed.assign(stubs_.operators().begin(), stubs_.operators().end());
    if (!untilFailure_.empty()) findDivergence();
    // These come last, so that a difference in the numbers is still found and measured.
    noteFault("ranges", match_.rangeFault, kSignatures);
    for (const auto& [subject, fault] : unmatchedState_) noteFault(subject, fault, "their state");
    if (result_.tolerance.ignoresDType)
      result_.unchecked.emplace_back("whose memory each result is, since that depends on dtypes");
    if (!match_.knowsNesting)
      result_.unchecked.emplace_back("a file does not say how its inputs and results nest");
    if (guardsOf(called_) != guardsOf(b_.program))
      result_.unchecked.emplace_back("their guards_code differs, and is Python, so it was not run");
    return std::move(result_);
  }

 private:
  Caller callerOfFirst(Interpreter::Hooks hooks = {}) {
    hooks.standIn = stubs_.forFirst();
    return callerOf(a_.program, inOrder(match_.inputPlaces.size()),
                    inOrder(match_.resultPlaces.size()), std::move(hooks));
  }

  Caller callerOfSecond(Interpreter::Hooks hooks = {}) {
    hooks.standIn = stubs_.forSecond();
    return callerOf(b_.program, match_.inputPlaces, match_.resultPlaces, std::move(hooks));
  }

  Caller callerOf(const Program& program, const std::vector<size_t>& inputPlaces,
                  const std::vector<size_t>& resultPlaces, Interpreter::Hooks hooks) {
    if (specialization_ == nullptr || &program == &called_) {
      return {program,
              inputPlaces,
              resultPlaces,
              backend_,
              std::move(hooks),
              [this, &program](auto& inputs) { inputs = inDTypesOf(program, inputs, backend_); }};
    }
    Caller caller(program, specialization_->places(), resultPlaces, backend_, std::move(hooks),
                  [this](auto& inputs) { specialization_->addFixed(inputs); });
    caller.passCopies(specialization_->copiedPlaces());
    return caller;
  }

  /// Where the programs accept different ranges of sizes, whether the second accepts this batch.
  bool suitsBoth(const Batch& batch) const {
    if (match_.rangeFault.empty()) return true;
    std::vector<Datum> inputs = batch.load();
    std::vector<Datum> passed(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) passed[match_.inputPlaces[i]] = std::move(inputs[i]);
    return accepts(b_.program, inDTypesOf(b_.program, std::move(passed), backend_));
  }

  /// Compares on a batch with sizes of 0 or 1, on which some kernels crash or write out of bounds.
  /// The child answers "" if the programs agree, `kDiffers` if not, or else why it skipped the
  /// batch. A crash or a difference counts only if the first program agrees with itself on that
  /// batch. A difference is then run again in this process, to describe it.
  void compareInChildProcess(const Batch& batch) {
    constexpr std::string_view kDiffers = "differs";
    const auto attempt = [&](Comparer& comparer) {
      return inChildProcess([&] {
        backend_.setThreads(1);
        comparer.hasFedBack_ = true;
        comparer.result_.skipped.clear();
        comparer.result_.failedOn.clear();
        comparer.compareOn(batch, false);
        comparer.result_.judgePool(batch.label);
        const Comparison& result = comparer.result_;
        if (!result.isEqual()) return std::string(kDiffers);
        return result.skipped.empty() ? "" : result.skipped.front().text;
      });
    };
    const std::optional<std::string> answer = attempt(*this);
    if (answer == "" && result_.tolerance.isLossy()) {
      compareOn(batch, false);  // For its figures.
    } else if (answer == "") {
      result_.calls += callsOn(batch);
    } else if (answer && answer != kDiffers) {
      result_.skipped.push_back({*answer, true});
    } else if (Comparer withItself(a_, a_, result_.tolerance, stubChoice_, backend_,
                                   specialization_);
               attempt(withItself) != "") {
      result_.skipped.push_back({batch.label + ": LibTorch crashes or gives garbage", true});
    } else if (answer) {
      compareOn(batch, false);
      result_.judgePool("the calls on " + batch.label);
      if (result_.isEqual()) noteFault("outputs", "they differ on one thread", batch.label);
    } else {
      noteFault("failure", b_.label + ": LibTorch crashes", "a call on " + batch.label);
    }
  }

  void compareOn(const Batch& batch, bool isLastBatch) {
    std::optional<Observation> last;
    for (int number = 1; number <= callsOn(batch); ++number) {
      const bool isLast = isLastBatch && number == callsOn(batch);
      last = compareCall({&batch, fmt::format("call {} on {}", number, batch.label)},
                         result_.calls == 0 || isLast);
      if (!last) return;
    }
    if (std::exchange(hasFedBack_, true)) return;
    const std::vector<Datum> inputs = batch.load();
    std::map<std::string, Totals> waiting = std::exchange(result_.pool, {});
    result_.isAside = true;
    for (const Call& call : callsThatShareMemory(batch, inputs, *last)) {
      if (result_.tolerance.isLossy() && feedsBackUnusualValues(call, inputs)) {
        result_.skipped.push_back({call.label + ": they are not in the range of the inputs", true});
        continue;
      }
      const bool hasRun = compareCall(call, false).has_value();
      result_.judgePool(call.label);
      keepHistoryOfFailure();
      if (!hasRun) break;
    }
    result_.isAside = false;
    result_.pool = std::move(waiting);
  }

  void keepHistoryOfFailure() {
    if (!result_.isEqual() && untilFailure_.empty()) untilFailure_ = history_;
  }

  /// Whether the call passes back a result that is far larger than the input which it replaces. A
  /// lossy program is only made for the range of its usual inputs. With static scales that is so
  /// narrow that no result counts as usual.
  bool feedsBackUnusualValues(const Call& call, const std::vector<Datum>& inputs) const {
    constexpr double kFar = 16;
    const bool hasStaticScales =
        hasMoreCallsOf("quantized_decomposed.quantize_per_tensor", b_.program, a_.program);
    return std::ranges::any_of(call.fedBack, [&](const auto& entry) {
      const Datum* fed = std::get_if<Datum>(&entry.second);
      const Tensor* usual = inputs[entry.first].tensor();
      return fed != nullptr && usual != nullptr && isInexact(usual->dtype) &&
             (hasStaticScales ||
              Statistics::of(backend_, fed->asTensor()).absMax() >
                  kFar * std::max(1.0, Statistics::of(backend_, *usual).absMax()));
    });
  }

  /// Makes one call of both programs, and compares them. Returns what the first did; nothing if
  /// either fails, or their state differs.
  std::optional<Observation> compareCall(Call next, bool readsAllState) {
    if (history_.empty()) {
      stubs_.restart();
      first_.emplace(callerOfFirst());
      second_.emplace(callerOfSecond());
    }
    const Call& call = history_.emplace_back(std::move(next));
    std::vector<Datum> inputs;
    Observation expected;
    try {
      inputs = call.batch->load();
      expected = within(a_.label, [&] { return first_->call(call, inputs); });
    } catch (const Error& error) {
      const bool isFedBack = !call.fedBack.empty();
      if ((!call.batch->isGenerated && !isFedBack) || error.kind() != ErrorKind::Input) throw;
      result_.skipped.push_back({fmt::format("{}: {}", isFedBack ? call.label : call.batch->label,
                                             replaceAll(error.what(), a_.label + ": ", "")),
                                 call.isDoubtful() || call.batch->isLarge});
      history_.clear();  // Its state may be half updated, so both start afresh.
      return std::nullopt;
    }
    Observation actual;
    try {
      actual = within(b_.label, [&] { return second_->call(call, inputs); });
    } catch (const Error& error) {
      compareStubbedCalls(call.label, false);
      // If the second program has run before, pt2opt lacks nothing to run it, so its failure is a
      // difference between the programs.
      if ((result_.calls == 0 && result_.isEqual()) || error.kind() != ErrorKind::Input) throw;
      noteFault("failure", error.what(), call.label);
      keepHistoryOfFailure();
      history_.clear();
      return std::nullopt;
    }
    ++result_.calls;
    compareStubbedCalls(call.label, true);
    compareValues(call, inputs, expected, actual);
    const bool hasEqualState = compareState(call.label, readsAllState);
    compareAliasesAndGenerator(call.label, expected, actual);
    keepHistoryOfFailure();
    if (!hasEqualState) history_.clear();  // Or all later results would differ for that reason.
    return hasEqualState ? std::optional(std::move(expected)) : std::nullopt;
  }

  /// Whether a call has left an input as it was. A program that takes another dtype was passed a
  /// cast of `before`.
  bool isUnchanged(const Datum& before, const Datum& after) const {
    if (before.tensor() == nullptr) return true;
    const DType dtype = after.asTensor().dtype;
    const Datum passed = before.tensor()->dtype == dtype ? before : backend_.cast(before, dtype);
    return haveSameElements(passed.asTensor(), after.asTensor());
  }

  void compareStubbedCalls(const std::string& place, bool hasEnded) {
    for (const auto& [name, difference] : stubs_.takeFindings(hasEnded))
      result_.note(name, difference, place);
  }

  void compareValues(const Call& call, const std::vector<Datum>& inputs,
                     const Observation& expected, const Observation& actual) {
    const std::vector<Value*> names = called_.inputsOfKind(InputKind::User);
    for (size_t i = 0; i < inputs.size(); ++i) {
      const auto fed = call.fedBack.find(i);
      const Datum* before =
          fed == call.fedBack.end() ? &inputs[i] : std::get_if<Datum>(&fed->second);
      if (before != nullptr &&
          !(isUnchanged(*before, expected.inputs[i]) && isUnchanged(*before, actual.inputs[i]))) {
        compare("input " + names[i]->name(), expected.inputs[i], actual.inputs[i], call.label);
      }
    }
    for (size_t i = 0; i < expected.results.size(); ++i) {
      compare(fmt::format("output {}", i), expected.results[i].datum, actual.results[i].datum,
              call.label);
    }
  }

  /// Compares the state that either program has changed, since a user can read it from the module
  /// even if it reaches no result. To scan all weights takes as long as a call. So unless
  /// `readsAll`, only buffers are scanned for new changes. Returns whether it passes.
  bool compareState(const std::string& place, bool readsAll) {
    const auto noteChanges = [&](const Program& program, Caller& caller) {
      const std::unordered_map<std::string, InputKind> kinds = kindsOfState(program);
      const auto kindOf = [&](const std::string& fqn) {
        return kinds.contains(fqn) ? kinds.at(fqn) : InputKind::Constant;
      };
      const auto isWorthReading = [&](const std::string& fqn) {
        return !changed_.contains(fqn) && (readsAll || kindOf(fqn) == InputKind::Buffer);
      };
      for (const std::string& fqn : caller.instance().changedState(isWorthReading))
        changed_.emplace(fqn, kindOf(fqn));
    };
    noteChanges(a_.program, *first_);
    noteChanges(b_.program, *second_);
    bool passes = true;
    for (const auto& [fqn, kind] : changed_) {
      const std::string subject = fmt::format("{} {}", nameOf(kind), fqn);
      const bool isInFirst = first_->instance().hasState(fqn);
      if (isInFirst && second_->instance().hasState(fqn)) {
        passes &= compare(subject, {first_->instance().stateOf(fqn)},
                          {second_->instance().stateOf(fqn)}, place);
      } else if (isVisibleByName(kind)) {
        unmatchedState_[subject] =
            fmt::format("it changes, and only {} has it", (isInFirst ? a_ : b_).label);
      }
    }
    return passes;
  }

  /// Whether state of this kind has to keep its name. An inline constant has no name for a caller,
  /// and gets a new one when it is lifted, so with any of those the names of constants prove
  /// nothing.
  bool isVisibleByName(InputKind kind) const {
    return kind == InputKind::Parameter || kind == InputKind::Buffer ||
           (a_.program.inputsOfKind(InputKind::Inline).empty() &&
            b_.program.inputsOfKind(InputKind::Inline).empty());
  }

  /// These two show in no value of this call, but would in what the caller does next.
  void compareAliasesAndGenerator(const std::string& place, const Observation& expected,
                                  const Observation& actual) {
    // Aliases are not compared across dtypes: `to` copies in one program, and may not in the other.
    const bool ignoresAliases = result_.tolerance.ignoresAliases || result_.tolerance.ignoresDType;
    for (size_t i = 0; i < expected.results.size() && !ignoresAliases; ++i) {
      const std::string& before = expected.results[i].memory;
      const std::string& after = actual.results[i].memory;
      if (before != after && !before.empty() && !after.empty())
        noteFault(fmt::format("memory of output {}", i), before + " against " + after, place);
    }
    if (!std::ranges::equal(expected.draws, actual.draws, haveSameElements, &Datum::asTensor,
                            &Datum::asTensor))
      noteFault("random generator", "they leave it in different states", place);
  }

  /// Returns whether the two pass.
  bool compare(const std::string& name, const Datum& a, const Datum& b, const std::string& place) {
    const Difference difference = pt2opt::compare(backend_, a, b, result_.tolerance);
    result_.note(name, difference, place);
    return difference.fault.empty();
  }

  void noteFault(const std::string& name, const std::string& fault, const std::string& place) {
    if (!fault.empty()) result_.note(name, {.fault = fault}, place);
  }

  void findDivergence() {
    first_.reset();
    second_.reset();
    stubs_.restart();
    using Watch = FunctionRef<void(const Value&, const Datum&)>;
    const auto replay = [&](Caller (Comparer::*makeCaller)(Interpreter::Hooks), Watch watch) {
      const Call* current = nullptr;
      Caller caller = (this->*makeCaller)({[&](const Value& value, const Datum& datum) {
        if (current == &untilFailure_.back()) watch(value, datum);
      }});
      try {
        for (const Call& call : untilFailure_) caller.call(*(current = &call), call.batch->load());
      } catch (const Error& error) {
        // The failure is on record already, and the values before it may tell its cause.
        if (error.kind() != ErrorKind::Input) throw;
      }
    };
    const auto replayOldValues = [&](Watch watch) {
      replay(&Comparer::callerOfSecond, [&](const Value& value, const Datum& datum) {
        if (value.id() < b_.firstNewValue) watch(value, datum);
      });
    };
    result_.divergence = pt2opt::findDivergence(
        a_.program, [&](Watch watch) { replay(&Comparer::callerOfFirst, watch); }, b_.program,
        replayOldValues, result_.tolerance, backend_);
  }

  const NamedProgram& a_;
  const NamedProgram& b_;
  const StubChoice& stubChoice_;
  Backend& backend_;
  const Specialization* specialization_;
  /// The program whose inputs the batches have.
  const Program& called_;
  InterfaceMatch match_;
  Comparison result_;
  Stubs stubs_;
  std::optional<Caller> first_;
  std::optional<Caller> second_;
  /// The calls that `first_` and `second_` have made since they were set up.
  std::vector<Call> history_;
  /// What `history_` was when the programs first differed.
  std::vector<Call> untilFailure_;
  /// The state that either program was seen to change.
  std::map<std::string, InputKind> changed_;
  /// Changed state that only one program has: the fault to report, by subject.
  std::map<std::string, std::string> unmatchedState_;
  bool hasFedBack_ = false;
};

}  // namespace

bool hasMoreCallsOf(std::string_view family, const Program& program, const Program& other) {
  int more = 0;
  forEachNode(program.graph(), [&](const Node& call) { more += call.family() == family ? 1 : 0; });
  forEachNode(other.graph(), [&](const Node& call) { more -= call.family() == family ? 1 : 0; });
  return more > 0;
}

Comparison compare(const NamedProgram& a, const NamedProgram& b, const std::vector<Batch>& batches,
                   const Tolerance& tolerance, const StubChoice& stubs, Backend& backend,
                   const Specialization* specialization) {
  return Comparer(a, b, tolerance, stubs, backend, specialization).run(batches);
}

}  // namespace pt2opt
