// It changes nothing, and tells what it has seen:
//
//   y = aten.exp(x)  =>  y = aten.exp(x), and "y reaches 2.7e4"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <unordered_set>

#include "calibrate/calibration.h"
#include "measure/blame.h"
#include "measure/trace_text.h"
#include "pass/rewriter.h"
#include "passes/passes.h"
#include "run/recorder.h"
#include "support/text.h"

namespace pt2opt::passes {
namespace {

class Tracer final : public Observer {
 public:
  Tracer(Rewriter& rewriter, const Options& options)
      : rewriter_(rewriter),
        options_(options),
        values_(open("out")),
        statistics_(open("stats")),
        recorder_(rewriter.program(), rewriter.backend(), values_ ? &values_->folder() : nullptr),
        blame_(rewriter.program(), rewriter.backend()) {}

  void run() {
    for (const std::string& glob : idleGlobs(options_.list("only"), rewriter_.program()))
      rewriter_.report().warn(fmt::format("only={} matches nothing", glob));
    runBatches();
    reportUntraced();
    if (found_.batches == 0 && (values_ || statistics_)) throw Calibration::lackOfBatches();
    reportFindings();
    if (statistics_) recorder_.writeStatistics(*statistics_, found_.batches);
    if (values_) recorder_.writeValues(*values_);
    for (std::unique_ptr<OutputFile>* file : {&statistics_, &values_}) {
      if (*file) rewriter_.listener().deliver(std::move(*file));
    }
  }

 private:
  std::unique_ptr<OutputFile> open(std::string_view option) {
    const std::string path = options_.text(option);
    if (path.empty()) return nullptr;
    for (const std::string& input : options_.list("inputs")) {
      if (isSameFile(input, path))
        throw usageError(fmt::format("{}={} would overwrite its inputs", option, path));
    }
    rewriter_.listener().willWrite(path);
    return std::make_unique<OutputFile>(path);
  }

  bool isSelected(const Node& node) const {
    return (options_.list("only").empty() || matchesNode(options_.list("only"), node)) &&
           !matchesNode(options_.list("exclude"), node);
  }

  void runBatches() {
    Calibration calibration(rewriter_, options_.list("inputs"));
    const Program& program = rewriter_.program();
    forEachNode(program.graph(), [&](const Node& node) { isSelected_[node] = isSelected(node); });
    calibration.runExactly({this}, std::bind_front(&Tracer::noteUnknown, this));
  }

  void onInput(const Value& input, const Datum& datum) override { blame_.noteInput(input, datum); }

  void onCall(const Node& call, Interpreter::Lookup operands, const CallOptions& options) override {
    blame_.noteOperands(call, operands, options);
  }

  void onOutcome(const Batch& batch, const Instance::Outcome& outcome) override {
    blame_.noteOutcome(outcome.results, batch.label);
    ++found_.batches;
  }

  /// Only selected calls are recorded. The blame sees all, since a NaN may come from any.
  void onResult(const Value& value, const Datum& datum) override {
    if (datum.tensor() == nullptr || !isSelected_.get(*value.producer()))
      return blame_.noteResult(value, datum, countsIn(datum, rewriter_.backend()));
    const Statistics seen = Statistics::of(rewriter_.backend(), *datum.tensor());
    recorder_.record(value, *datum.tensor(), seen, found_.batches);
    blame_.noteResult(value, datum, countsOf(seen));
  }

  void noteUnknown(const Node& node, const std::string& cause) {
    if (found_.obstacle.empty()) found_.obstacle = cause;
    if (isSelected_.get(node) && !node.results().empty() && !std::exchange(isListed_[node], true))
      untraced_.push_back(node.name());
  }

  void reportUntraced() {
    if (untraced_.empty()) return;
    const size_t count = untraced_.size();
    untraced_.resize(std::min(count, kMostShown));
    const std::string message =
        fmt::format("{} not traced, since {}: {}{}", counted(count, "call"), found_.obstacle,
                    join(untraced_, ", "), count > kMostShown ? ", ..." : "");
    if (values_ || statistics_)
      throw inputError(
          message, "leave them out with exclude= or only=, or load their operator with --load-ops");
    rewriter_.report().warn(message);
  }

  void reportFindings() {
    Log& log = rewriter_.report().log();
    for (const Recorder::Record& record : recorder_.records()) {
      const Statistics& seen = record.statistics;
      found_.values.push_back(
          {Site::of(*record.value->producer(), record.name), record.dtype, seen});
    }
    found_.threshold = options_.number("threshold");
    found_.culprits = blame_.culprits();
    std::unordered_set<std::string_view> selected;
    for (const Recorder::Record& record : recorder_.records()) selected.insert(record.name);
    // Whatever spoils a result is shown, selected or not.
    std::erase_if(found_.culprits, [&](const Culprit& culprit) {
      return culprit.results.empty() && !selected.contains(culprit.site.name);
    });
    rewriter_.listener().show(toText(found_, false));
    log.trace = std::make_shared<Trace>(found_);
  }

  static constexpr size_t kMostShown = 20;

  Rewriter& rewriter_;
  const Options& options_;
  std::unique_ptr<OutputFile> values_;
  std::unique_ptr<OutputFile> statistics_;
  Recorder recorder_;
  Blame blame_;
  Trace found_;
  IdMap<Node, bool> isSelected_;
  IdMap<Node, bool> isListed_;
  std::vector<std::string> untraced_;
};

}  // namespace

Pass trace() {
  using enum OptionSpec::Type;
  return {
      "trace",
      "Run the program, and record statistics or values of every result",
      "Shows where a model first turns NaN, and which values will not fit in half precision. It "
      "runs the program as it stands and leaves it unchanged. It prints the calls that made the "
      "NaN or infinity in a result, and the floats above `threshold`, by source line. `pt2opt "
      "trace` is the same as a command. `min`, `max`, `mean` and "
      "`abs_max` are over the finite elements, and of magnitudes for complex ones. Values that "
      "cannot be computed are listed as not traced, which is an error only with `out` or `stats`.",
      {{"inputs", List, "PATH", "",
        "A safetensors file keyed by input name, a `torch.save` of tensors, or a folder of them: "
        "one batch each. By default the sample inputs, or else seeded random ones"},
       {"stats", Text, "F.json", "", "Write the statistics of every value"},
       {"out", Text, "F.safetensors", "",
        "Save every value under its name, with batches joined along dimension 0 (0-dim ones "
        "stacked), or else as `NAME/BATCH`"},
       {"threshold", Number, "X", "512",
        "Report values above this, which are unsafe in half precision"},
       {"only", List, "GLOB", "", "Only these calls, by operator, name or module"},
       {"exclude", List, "GLOB", "", "Not these calls"}},
      [](Rewriter& rewriter, const Options& options) { Tracer(rewriter, options).run(); }};
}

}  // namespace pt2opt::passes
