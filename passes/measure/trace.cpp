#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

#include "pass/rewriter.h"
#include "passes/passes.h"
#include "run/inputs.h"
#include "run/instance.h"
#include "run/recorder.h"
#include "support/text.h"

namespace pt2opt::passes {
namespace {

using Record = Recorder::Record;

class Tracer {
 public:
  Tracer(Rewriter& rewriter, const Options& options)
      : rewriter_(rewriter),
        options_(options),
        values_(open("out")),
        statistics_(open("stats")),
        recorder_(rewriter.program(), rewriter.backend(), values_ ? &values_->folder() : nullptr) {}

  void run() {
    for (const std::string& glob : idleGlobs(options_.list("only"), rewriter_.program()))
      rewriter_.listener().warn(fmt::format("trace: only={} matches nothing", glob));
    const size_t batches = runBatches();
    reportUntraced();
    if (batches == 0 && (values_ || statistics_)) {
      throw inputError("the program fails on generated inputs",
                       "give it real ones with inputs=PATH");
    }
    std::string text =
        fmt::format("trace: {} over {} {}\n", counted(recorder_.records().size(), "value"), batches,
                    batches == 1 ? "batch" : "batches");
    rewriter_.listener().show(recorder_.records().empty() ? text : text + findings());
    rewriter_.log().valueRanges.clear();
    for (const Record& record : recorder_.records()) {
      const Statistics& seen = record.statistics;
      rewriter_.log().valueRanges.push_back(
          {record.name, seen.min, seen.max, seen.nanCount + seen.infCount});
    }
    if (statistics_) recorder_.writeStatistics(*statistics_, batches);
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

  /// Returns how many ran.
  size_t runBatches() {
    Listener& listener = rewriter_.listener();
    const Program& program = rewriter_.program();
    const std::vector<std::string>& paths = options_.list("inputs");
    const auto warn = [&](const std::string& message) { listener.warn("trace: " + message); };
    const std::vector<Batch> batches =
        paths.empty() ? defaultBatches(program, rewriter_.backend(), false, warn)
                      : batchesFrom(program, paths);

    IdMap<Node, bool> selected;
    forEachNode(program.graph(), [&](const Node& node) { selected[node] = isSelected(node); });
    size_t done = 0;
    const auto onResult = [&](const Value& value, const Datum& datum) {
      if (datum.tensor() != nullptr && selected.get(*value.producer()))
        recorder_.record(value, *datum.tensor(), done);
    };
    std::unordered_set<const Node*> listed;
    const auto onUnknown = [&](const Node& node, const std::string& cause) {
      if (firstObstacle_.empty()) firstObstacle_ = cause;
      if (selected.get(node) && !node.results().empty() && listed.insert(&node).second)
        untraced_.push_back(node.name());
    };
    Instance instance(program, rewriter_.backend(), {onResult, onUnknown});
    for (const Batch& batch : batches) {
      listener.progress("trace", done, batches.size());
      try {
        const std::vector<Datum> inputs = batch.load();
        rewriter_.backend().seed(done);
        within(batch.label, [&] { instance.call(inputs); });
        ++done;
      } catch (const Error& error) {
        if (!batch.isGenerated || error.kind() != ErrorKind::Input) throw;
        warn(std::string("skipped ") + error.what());
      }
    }
    listener.progress("trace", batches.size(), batches.size());
    return done;
  }

  void reportUntraced() {
    if (untraced_.empty()) return;
    const size_t count = untraced_.size();
    untraced_.resize(std::min(count, kMostShown));
    const std::string message =
        fmt::format("{} not traced, since {}: {}{}", counted(count, "call"), firstObstacle_,
                    join(untraced_, ", "), count > kMostShown ? ", ..." : "");
    if (values_ || statistics_)
      throw inputError(
          message, "leave them out with exclude= or only=, or load their operator with --load-ops");
    rewriter_.listener().warn("trace: " + message);
  }

  /// Whether it has NaN, or else infinity, and none of its operands had.
  bool isFirstNonFinite(const Record& record) const {
    const auto count =
        record.statistics.nanCount > 0 ? &Statistics::nanCount : &Statistics::infCount;
    bool isFirst = record.statistics.*count > 0;
    record.value->producer()->forEachOperand([&](const Value& operand) {
      const Record* earlier = recorder_.find(operand);
      isFirst = isFirst && (earlier == nullptr || earlier->statistics.*count == 0);
    });
    return isFirst;
  }

  std::string findings() const {
    std::vector<const Record*> nonFinite;
    std::vector<const Record*> large;
    for (const Record& record : recorder_.records()) {
      if (isFirstNonFinite(record)) nonFinite.push_back(&record);
      if (isInexact(record.dtype) && record.statistics.absMax() > options_.number("threshold"))
        large.push_back(&record);
    }
    std::ranges::stable_sort(large, std::greater(),
                             [](const Record* record) { return record->statistics.absMax(); });
    return list("first to produce NaN or infinity", nonFinite,
                [](const Statistics& seen) {
                  return fmt::format("{} NaN, {} infinite", seen.nanCount, seen.infCount);
                }) +
           list("above " + options_.text("threshold"), large, [](const Statistics& seen) {
             return fmt::format("reaches {:.4g}", seen.absMax());
           });
  }

  static std::string list(const std::string& heading, const std::vector<const Record*>& records,
                          FunctionRef<std::string(const Statistics&)> describe) {
    std::string text = fmt::format("  {}: {}\n", heading,
                                   records.empty() ? "none" : std::to_string(records.size()));
    for (size_t i = 0; i < std::min(records.size(), kMostShown); ++i) {
      const Node& node = *records[i]->value->producer();
      const std::string source = node.metadata.sourceLine();
      text += printable(fmt::format("    {} ({}): {}{}", records[i]->name, node.op(),
                                    describe(records[i]->statistics),
                                    source.empty() ? "" : ", at " + source)) +
              "\n";
    }
    return records.size() > kMostShown ? text + "    ... stats=F.json has all\n" : text;
  }

  static constexpr size_t kMostShown = 20;

  Rewriter& rewriter_;
  const Options& options_;
  std::unique_ptr<OutputFile> values_;
  std::unique_ptr<OutputFile> statistics_;
  Recorder recorder_;
  std::vector<std::string> untraced_;
  std::string firstObstacle_;
};

}  // namespace

Pass trace() {
  using enum OptionSpec::Type;
  return {
      "trace",
      "Run the program, and record statistics or values of every result",
      "Shows where a model first turns NaN, and which values will not fit in half precision. It "
      "runs the program as it stands and leaves it unchanged. It prints the calls that first "
      "produce NaN or infinity, and the floats above `threshold`. `min`, `max`, `mean` and "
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
