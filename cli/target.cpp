#include "cli/target.h"

#include <algorithm>

#include "ir/copy.h"
#include "pass/runner.h"
#include "passes/passes.h"

namespace pt2opt::cli {
namespace {

/// What is left after `legalize`; nothing if it fails, as on weights that are damaged.
std::optional<Assessment> afterLegalizing(const Program& program, const Target& target) {
  const PassTable table = builtinPasses();
  Program copy = copyOf(program);
  try {
    run(Pipeline(table, legalizing(target).passes.front()), copy, {.liftsAtEnd = false});
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Input) throw;
    return std::nullopt;
  }
  return Assessment::of(copy, target);
}

/// Whether a rule matches, and passes its trial, cannot be told without LibTorch. So only a program
/// that is at fault pays for loading it.
void keepRemediesThatWork(const Program& program, Assessment& assessment) {
  const auto isDoubtful = [&](const Finding& finding) {
    return finding.severity != Severity::Slow &&
           finding.remedy.passes == legalizing(*assessment.target).passes;
  };
  if (std::ranges::none_of(assessment.findings, isDoubtful)) return;
  const std::optional<Assessment> after = afterLegalizing(program, *assessment.target);
  for (Finding& finding : assessment.findings) {
    if (!isDoubtful(finding)) continue;
    const auto isLeft = [&](const Finding& other) {
      return other.message == finding.message ||
             (other.kind == "complex" && finding.kind == "complex");
    };
    if (!after || std::ranges::any_of(after->findings, isLeft)) {
      finding.remedy = {};
    } else {
      finding.advice.clear();
    }
  }
}

std::vector<std::string> argumentsFor(const SourceFlags& source) {
  const std::string& path = source.paths.front();
  std::vector<std::string> words = {path.starts_with('-') ? "./" + path : path};
  for (const std::string& weights : source.weights)
    words.insert(words.end(), {"--weights", weights});
  for (const std::string& tie : source.ties) words.insert(words.end(), {"--tie", tie});
  if (!source.program.empty()) words.insert(words.end(), {"--program", source.program});
  return words;
}

}  // namespace

TargetReport reportOn(const Program& program, const Target& target, const SourceFlags& source) {
  TargetReport report{Assessment::of(program, target), argumentsFor(source)};
  keepRemediesThatWork(program, report.assessment);
  return report;
}

TargetReport reportOnRewritten(const Program& program, const Target& target,
                               const SourceFlags& source, const std::string& output) {
  Assessment assessment = Assessment::of(program, target);
  for (Finding& finding : assessment.findings) {
    if (finding.remedy.passes == legalizing(target).passes && finding.remedy.growth == 0)
      finding.remedy = {};
  }
  const bool isWritten = !output.empty() && !assessment.hasFault();
  return {
      std::move(assessment),
      argumentsFor(isWritten ? SourceFlags{.paths = {output}, .program = source.program} : source)};
}

}  // namespace pt2opt::cli
