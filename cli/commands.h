#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "check/strictness.h"
#include "io/package.h"

/// Each command is its flags and a function. cli/flags.cpp says how each flag is spelt.
namespace pt2opt::cli {

enum class Exit : uint8_t { Done = 0, Differs = 1, Usage = 2, Input = 3, Io = 4 };

/// How every command finds its programs.
struct SourceFlags {
  /// Loads each path. The n-th --weights goes with the n-th JSON. The packages last until the
  /// process ends, which is quicker than taking them apart.
  std::vector<Package>& load(bool showsWarnings = true) const;
  /// A program of each package. One that is alone in its file is taken whatever its name.
  std::vector<const Program*> pick(std::vector<Package>& packages) const;
  /// The two programs to compare.
  std::pair<const Program*, const Program*> pickPair(std::vector<Package>& packages) const;

  std::vector<std::string> paths;
  std::vector<std::string> weights;
  std::vector<std::string> ties;
  std::string program;
};

/// What the user knows of operators that pt2opt does not.
struct OperatorFlags {
  std::vector<std::string> libraries;
  std::vector<std::string> pure;
  std::vector<std::string> stubbed;
};

/// How `verify` and `--check` compare.
struct CheckFlags : Demands {
  std::vector<std::string> inputs;
};

struct RewriteFlags {
  SourceFlags source;
  std::string output;
  std::string weightsOut;
  std::vector<std::string> passes;
  std::string pipelineFile;
  std::string target;
  std::vector<std::string> calibration;
  std::vector<std::string> stateDicts;
  std::string maxGrowth;
  std::string freeze = "all";
  std::vector<std::string> skip;
  std::vector<std::string> reports;
  std::vector<std::string> printAfter;
  OperatorFlags operators;
  CheckFlags comparison;
  int threads = 0;
  bool check = false;
  bool dryRun = false;
  bool exitCode = false;
  bool upgrade = false;
  bool timing = false;
  bool json = false;
};

struct InspectFlags {
  SourceFlags source;
  std::vector<std::string> nodes;
  std::string target;
  std::vector<std::string> failOnOp;
  std::vector<std::string> reports;
  int depth = 1;
  bool cost = false;
  bool json = false;
  bool graph = false;
  bool dot = false;
};

struct VerifyFlags {
  SourceFlags source;
  OperatorFlags operators;
  CheckFlags comparison;
  std::vector<std::string> reports;
  int threads = 0;
  bool ignoreDType = false;
  bool layers = false;
  bool json = false;
};

struct RunFlags {
  SourceFlags source;
  OperatorFlags operators;
  std::vector<std::string> inputs;
  std::string output;
  int threads = 0;
};

struct TraceFlags {
  SourceFlags source;
  OperatorFlags operators;
  /// Those of the pass, by name.
  std::map<std::string, std::vector<std::string>> options;
  std::vector<std::string> reports;
  int threads = 0;
  bool failOnNan = false;
  bool json = false;
};

struct BenchFlags {
  /// The second path is empty if there is just one program.
  SourceFlags source;
  OperatorFlags operators;
  std::string inputs;
  std::string target;
  std::vector<std::string> reports;
  std::optional<int> runs;
  double seconds = 2;
  int threads = 0;
  bool json = false;
};

struct DiffFlags {
  SourceFlags source;
  bool json = false;
};

struct PassesFlags {
  std::string name;
  bool json = false;
  bool markdown = false;
};

struct CompletionFlags {
  std::string shell;
};

struct ManFlags {};

Exit rewrite(const RewriteFlags& flags);
Exit inspect(const InspectFlags& flags);
Exit verify(const VerifyFlags& flags);
Exit runProgram(const RunFlags& flags);
Exit trace(const TraceFlags& flags);
Exit bench(const BenchFlags& flags);
Exit diff(const DiffFlags& flags);
Exit listPasses(const PassesFlags& flags);
Exit printCompletion(const CompletionFlags& flags);
Exit printManPage(const ManFlags& flags);

/// Parses the command line and runs its command.
Exit dispatch(int argc, char** argv);

}  // namespace pt2opt::cli
