#include "pass/runner.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>

#include "ir/verifier.h"
#include "pass/parameters.h"
#include "pass/rewriter.h"
#include "support/output_file.h"

namespace pt2opt {
namespace {

class Runner {
 public:
  Runner(Program& program, const RunSettings& settings, Log& log)
      : session_{program, settings, settings.listener != nullptr ? *settings.listener : nobody_,
                 log, Spill(settings.scratchFolder)} {
    constexpr int64_t kLeastGrowth = int64_t{1} << 20;
    log.program = program.name;
    log.before = log.after = Figures::of(program);
    const int64_t growth =
        settings.maxGrowth.value_or(std::max(kLeastGrowth, log.before.storedBytes / 100));
    session_.mostStoredBytes = log.before.storedBytes + growth;
    rememberWeights(session_);
  }

  void run(const Pipeline& pipeline) {
    session_.target = pipeline.target();
    for (const Pipeline::Group& group : pipeline.groups()) run(group);
  }

  void updateNotes() { Rewriter(session_, "").updateNotes(); }

  const Session& session() const { return session_; }

 private:
  /// A group that repeats ends once each of its passes in a row has found nothing to do.
  void run(const Pipeline::Group& group) {
    constexpr size_t kMostRounds = 32;
    std::vector<StageLog>& logs = session_.log.stages;
    const size_t first = logs.size();
    const size_t count = group.stages.size();
    for (const Pipeline::Stage& stage : group.stages) logs.push_back({.name = stage.pass->name});
    size_t idle = 0;
    for (size_t turn = 0; idle < count && turn < count * (group.repeats ? kMostRounds : 1);
         ++turn) {
      idle = run(group.stages[turn % count], logs[first + (turn % count)]) ? 0 : idle + 1;
    }
    if (!group.repeats || idle == count) return;
    session_.listener.warn(
        fmt::format("the passes did not settle in {} rounds, so the result is right but another "
                    "run may change it again",
                    kMostRounds));
  }

  bool run(const Pipeline::Stage& stage, StageLog& log) {
    const auto start = std::chrono::steady_clock::now();
    const Pass& pass = *stage.pass;
    session_.interfaces.remember(session_.program);
    Rewriter rewriter(session_, pass.name);
    within(pass.name, [&] {
      pass.run(rewriter, stage.options);
      rewriter.finish();
    });
    const Figures before = std::exchange(session_.log.after, Figures::of(session_.program));
    const Figures after = session_.log.after;
    try {
      if (!rewriter.changed() && after != before)
        throw inputError("it made a change behind the rewriter's back");
      if (rewriter.changed()) verify(session_.program);
    } catch (const Error& error) {
      throw internalError(fmt::format("{} left a broken program: {}", pass.name, error.what()));
    }
    if (rewriter.changed()) {
      session_.analysis.reset();
      session_.wasUnused.reset();
      noteExactness(pass);
    }

    ++log.runs;
    log.changed |= rewriter.changed();
    log.change.calls += after.calls - before.calls;
    log.change.storedBytes += after.storedBytes - before.storedBytes;
    log.seconds += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    if (rewriter.edit() != nullptr) {
      rememberWeights(session_);
      session_.listener.afterEdit(pass, session_.program, *rewriter.edit());
    }
    session_.listener.afterPass(pass, session_.program, rewriter.changed());
    return rewriter.changed();
  }

  void noteExactness(const Pass& pass) {
    Log& log = session_.log;
    log.changedRounding |= pass.exactness != Exactness::Exact;
    log.exactness = std::max({log.exactness, pass.exactness,
                              log.changedRounding ? Exactness::Rounding : Exactness::Exact});
  }

  Listener nobody_;
  Session session_;
};

}  // namespace

void Listener::deliver(std::unique_ptr<OutputFile> file) { file->commit(); }

Log run(const Pipeline& pipeline, Program& program, const RunSettings& settings) {
  Log log;
  const OriginalParameters parameters(program);
  Runner runner(program, settings, log);
  runner.run(pipeline);
  for (const Pass& pass : pipeline.table().passes) {
    if (pass.liftsInlineConstants && settings.liftsAtEnd &&
        !program.inputsOfKind(InputKind::Inline).empty())
      runner.run(Pipeline(pipeline.table(), pass.name));
  }
  if (log.changed()) runner.updateNotes();
  log.parameters = parameters.changesIn(runner.session());
  return log;
}

}  // namespace pt2opt
