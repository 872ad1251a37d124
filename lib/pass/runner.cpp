#include "pass/runner.h"

#include <fmt/format.h>

#include <chrono>

#include "ir/verifier.h"
#include "pass/parameters.h"
#include "pass/rewriter.h"
#include "support/output_file.h"

namespace pt2opt {

class Runner {
 public:
  explicit Runner(Session& session) : session_(session) {}

  void run(const Pipeline& pipeline) {
    for (const Pipeline::Group& group : pipeline.groups()) run(group);
  }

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
    session_.budget.settle(after.storedBytes);
    try {
      if (rewriter.changed()) verify(session_.program);
    } catch (const Error& error) {
      throw internalError(fmt::format("{} left a broken program: {}", pass.name, error.what()));
    }
    if (rewriter.changed()) {
      session_.analysis.reset();
      session_.wasUnused.reset();
      rewriter.report().loosen(pass.exactness);
    }

    ++log.runs;
    log.changed |= rewriter.changed();
    log.change.calls += after.calls - before.calls;
    log.change.storedBytes += after.storedBytes - before.storedBytes;
    log.seconds += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    session_.log.changedAfterSteps |= rewriter.changed();
    if (rewriter.correspondence_) {
      rememberWeights(session_);
      const std::string name = rewriter.correspondence_->name;
      session_.endStep(name.empty() ? pass.name : name, std::move(*rewriter.correspondence_));
    }
    session_.listener.afterPass(pass, session_.program, rewriter.changed());
    return rewriter.changed();
  }

  Session& session_;
};

void Listener::deliver(std::unique_ptr<OutputFile> file) { file->commit(); }

Log run(const Pipeline& pipeline, Program& program, const RunSettings& settings) {
  const OriginalParameters parameters(program);
  Session session(program, settings);
  if (const Target* target = Target::named(pipeline.target())) session.target = target;
  Runner runner(session);
  runner.run(pipeline);
  for (const Pass& pass : pipeline.table().passes) {
    if (pass.liftsInlineConstants && settings.liftsAtEnd &&
        !program.inputsOfKind(InputKind::Inline).empty())
      runner.run(Pipeline(pipeline.table(), pass.name));
  }
  if (session.log.changed()) session.updateNotes();
  session.log.parameters = parameters.changesIn(session);
  return std::move(session.log);
}

Log applyEdit(Program& program, const RunSettings& settings,
              const std::function<void(Rewriter&)>& edit) {
  const PassTable table{
      {{.name = "edit", .run = [&](Rewriter& rewriter, const Options&) { edit(rewriter); }}}};
  return run(Pipeline(table, "edit"), program, settings);
}

}  // namespace pt2opt
