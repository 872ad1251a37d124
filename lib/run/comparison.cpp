#include "run/comparison.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <unordered_map>

#include "io/json_writer.h"
#include "ir/relayout.h"
#include "run/instance.h"
#include "run/signature.h"
#include "support/text.h"

namespace pt2opt {
namespace {

constexpr int kCallsPerBatch = 2;

/// What a caller sees of one call, by name.
using Observation = std::vector<std::pair<std::string, Datum>>;

class Comparer {
 public:
  Comparer(const NamedProgram& a, const NamedProgram& b, const Tolerance& tolerance,
           Backend& backend)
      : a_(a), b_(b), backend_(backend), result_{tolerance} {}

  Comparison run(const std::vector<Batch>& batches) {
    if (!takeSameInputs()) return std::move(result_);
    std::optional<Instance> first;
    std::optional<Instance> second;
    for (const Batch& batch : batches) {
      if (!first) {
        first.emplace(a_.program, backend_);
        second.emplace(b_.program, backend_);
        history_.clear();
      }
      if (!compareOn(batch, *first, *second)) first.reset();  // Its state may be half updated.
      if (!result_.isEqual()) break;
    }
    if (result_.calls == 0) {
      throw inputError(fmt::format("{}: could not run: {}", a_.label, result_.skipped.at(0)),
                       "pass real inputs with --inputs");
    }
    if (!result_.isEqual()) findDivergence();
    return std::move(result_);
  }

 private:
  bool takeSameInputs() {
    const auto alike = [](const Value* x, const Value* y) {
      const TensorType* first = x->tensorType();
      const TensorType* second = y->tensorType();
      const auto fits = [](const SymInt& p, const SymInt& q) { return p.expr || q.expr || p == q; };
      if (first == nullptr || second == nullptr) return x->type.index() == y->type.index();
      return first->dtype == second->dtype && std::ranges::equal(first->sizes, second->sizes, fits);
    };
    if (std::ranges::equal(a_.program.inputsOfKind(InputKind::User),
                           b_.program.inputsOfKind(InputKind::User), alike)) {
      return true;
    }
    note("inputs",
         {.fault =
              fmt::format("{} against {}", describeInputs(a_.program), describeInputs(b_.program))},
         "their signatures");
    return false;
  }

  /// False if the batch had to be skipped.
  bool compareOn(const Batch& batch, Instance& first, Instance& second) {
    for (int call = 1; call <= kCallsPerBatch && result_.isEqual(); ++call) {
      history_.push_back(&batch);
      Observation expected;
      std::vector<Datum> inputs;
      try {
        inputs = batch.load();
        expected =
            within(a_.label, [&] { return observe(first, a_.program, inputs, history_.size()); });
      } catch (const Error& error) {
        if (!batch.isGenerated || error.kind() != ErrorKind::Input) throw;
        result_.skipped.push_back(
            fmt::format("{}: {}", batch.label, replaceAll(error.what(), a_.label + ": ", "")));
        return false;
      }
      const Observation actual =
          within(b_.label, [&] { return observe(second, b_.program, inputs, history_.size()); });
      ++result_.calls;
      const std::string place = fmt::format("call {} on {}", call, batch.label);
      if (expected.size() != actual.size()) {
        note("outputs",
             {.fault = fmt::format("{} against {}", expected.size() - inputs.size(),
                                   actual.size() - inputs.size())},
             place);
        break;
      }
      for (size_t i = 0; i < expected.size(); ++i) {
        const bool isInput = i < inputs.size();
        if (isInput && isUnchanged(inputs[i], expected[i].second) &&
            isUnchanged(inputs[i], actual[i].second)) {
          continue;
        }
        note(expected[i].first,
             compare(backend_, expected[i].second, actual[i].second, result_.tolerance), place);
      }
      compareBuffers(first, second, place);
    }
    return true;
  }

  static bool isUnchanged(const Datum& before, const Datum& after) {
    return before.tensor() == nullptr || haveSameElements(*before.tensor(), after.asTensor());
  }

  Observation observe(Instance& instance, const Program& program, const std::vector<Datum>& inputs,
                      size_t seed) {
    backend_.seed(seed);
    const Instance::Outcome outcome = instance.call(inputs);
    Observation seen;
    const auto see = [&](std::string name, const Datum& datum) {
      seen.emplace_back(std::move(name), datum.tensor() != nullptr
                                             ? Datum{snapshot(backend_, *datum.tensor())}
                                             : datum);
    };
    for (const Value* input : program.inputsOfKind(InputKind::User))
      see("input " + input->name, outcome.inputs[seen.size()]);
    for (size_t i = 0; i < outcome.results.size(); ++i)
      see(fmt::format("output {}", i), outcome.results[i]);
    for (const Datum& result : outcome.results) {
      const Tensor* tensor = result.tensor();
      if (tensor != nullptr && tensor->hasValues() && tensor->geometry.isDense()) {
        backend_.apply("aten.copy_.default",
                       {result, Datum{Tensor::fromBytes(DType::UInt8, {}, "\7")}});
      }
    }
    return seen;
  }

  /// State that reaches no result can still be read from the module.
  void compareBuffers(Instance& first, Instance& second, const std::string& place) {
    for (const Value* buffer : a_.program.inputsOfKind(InputKind::Buffer)) {
      const std::string& fqn = buffer->spec->fqn;
      const auto other = b_.program.state.find(fqn);
      if (other == b_.program.state.end()) continue;
      const Datum x{first.stateOf(fqn)};
      const Datum y{second.stateOf(fqn)};
      if (isUnchanged({a_.program.storedFor(*buffer).tensor}, x) &&
          isUnchanged({other->second.tensor}, y)) {
        continue;
      }
      note("buffer " + fqn, compare(backend_, x, y, result_.tolerance), place);
    }
  }

  void note(const std::string& name, const Difference& difference, const std::string& place) {
    const auto [entry, isNew] = subjectAt_.try_emplace(name, result_.subjects.size());
    if (isNew) result_.subjects.push_back({name});
    result_.subjects[entry->second].difference.include(difference);
    if (!difference.fault.empty() && result_.isEqual()) result_.failedOn = place;
  }

  /// Replays both up to the call that differed, and looks at every value of that call.
  void findDivergence() {
    Spill spill("");
    std::unordered_map<std::string, std::deque<Datum>> expected;
    replay(a_.program, [&](const std::string& name, const Value&, Datum datum) {
      if (Tensor* tensor = datum.tensor()) {
        *tensor = snapshot(backend_, *tensor);
        tensor->storage = spill.keep(tensor->storage);
      }
      expected[name].push_back(std::move(datum));
    });
    replay(b_.program, [&](const std::string& name, const Value& value, const Datum& datum) {
      std::deque<Datum>& namesakes = expected[name];
      if (result_.divergence || namesakes.empty()) return;
      const Difference difference = compare(backend_, namesakes.front(), datum, result_.tolerance);
      namesakes.pop_front();
      if (!difference.fault.empty()) {
        result_.divergence = {name, value.producer()->op(), value.producer()->metadata.sourceLine(),
                              difference};
      }
    });
  }

  void replay(const Program& program,
              FunctionRef<void(const std::string&, const Value&, const Datum&)> watch) {
    const IdMap<Value, std::string> names = uniqueNames(program);
    size_t call = 0;
    const auto onResult = [&](const Value& value, const Datum& datum) {
      if (call == history_.size()) watch(names.get(value), value, datum);
    };
    Instance instance(program, backend_, {onResult});
    for (const Batch* batch : history_) observe(instance, program, batch->load(), ++call);
  }

  const NamedProgram& a_;
  const NamedProgram& b_;
  Backend& backend_;
  Comparison result_;
  std::unordered_map<std::string, size_t> subjectAt_;
  /// The batch of each call that the current instances have had.
  std::vector<const Batch*> history_;
};

void writeDifference(JsonWriter& json, const Difference& difference) {
  json.key("equal").boolean(difference.fault.empty());
  json.key("max_abs_error").real(difference.mostAbsolute);
  json.key("max_rel_error").real(difference.mostRelative);
  json.key("difference").string(difference.fault);
}

}  // namespace

Comparison compare(const NamedProgram& a, const NamedProgram& b, const std::vector<Batch>& batches,
                   const Tolerance& tolerance, Backend& backend) {
  return Comparer(a, b, tolerance, backend).run(batches);
}

std::string verdictOf(const Comparison& comparison) {
  const Tolerance& tolerance = comparison.tolerance;
  const std::string strictness =
      tolerance.isExact()
          ? "bit for bit"
          : fmt::format("within rtol {:g} and atol {:g}", tolerance.relative, tolerance.absolute);
  return comparison.isEqual()
             ? fmt::format("equal {} over {} of the program", strictness,
                           counted(comparison.calls, "call"))
             : fmt::format("not equal {}: they differ in {}", strictness, comparison.failedOn);
}

std::string toText(const Comparison& comparison) {
  std::string text;
  const auto line = [&](const std::string& content) { text += printable(content) + "\n"; };
  for (const auto& [name, difference] : comparison.subjects) {
    std::vector<std::string> parts = {name};
    // A difference of type has no size.
    if (difference.fault.empty() || difference.mostAbsolute != 0) {
      parts.push_back(fmt::format("largest error {:.3g} (relative {:.3g})", difference.mostAbsolute,
                                  difference.mostRelative));
    }
    if (!difference.fault.empty()) parts.push_back(difference.fault);
    line(join(parts, ": "));
  }
  for (const std::string& skipped : comparison.skipped) line("skipped " + skipped);
  if (const auto& divergence = comparison.divergence) {
    line(fmt::format("they part at '{}' ({}): {}", divergence->node, divergence->op,
                     divergence->difference.fault));
    if (!divergence->sourceLine.empty()) line("  at " + divergence->sourceLine);
  }
  line(verdictOf(comparison));
  return text;
}

std::string toJson(const Comparison& comparison) {
  JsonWriter json;
  json.object([&] {
    json.key("equal").boolean(comparison.isEqual());
    json.key("rtol").real(comparison.tolerance.relative);
    json.key("atol").real(comparison.tolerance.absolute);
    json.key("calls").integer(comparison.calls);
    json.key("outputs").array(comparison.subjects, [&](const Comparison::Subject& subject) {
      json.object([&] {
        json.key("name").string(subject.name);
        writeDifference(json, subject.difference);
      });
    });
    comparison.isEqual() ? json.key("failed_on").null()
                         : json.key("failed_on").string(comparison.failedOn);
    json.key("first_divergence");
    if (const auto& divergence = comparison.divergence) {
      json.object([&] {
        json.key("node").string(divergence->node);
        json.key("op").string(divergence->op);
        json.key("source").string(divergence->sourceLine);
        writeDifference(json, divergence->difference);
      });
    } else {
      json.null();
    }
    json.key("skipped").array(comparison.skipped,
                              [&](const std::string& skipped) { json.string(skipped); });
  });
  return json.finish() + "\n";
}

}  // namespace pt2opt
