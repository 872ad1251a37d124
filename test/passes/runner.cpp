// pass_tests FOLDER [--update]: runs each `.ir` file below FOLDER through its passes.
//
// A case is a program with two kinds of special comments. `# rewrite:` gives flags as the command
// line takes them, and the lines that start with `#>` are what has to come out. --update writes
// those anew.

#include "pass/runner.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <set>
#include <sstream>

#include "eval/backend.h"
#include "io/package.h"
#include "ir/copy.h"
#include "ir/printer.h"
#include "ir/tensor/relayout.h"
#include "passes/passes.h"
#include "support/sizes.h"
#include "support/text.h"
#include "text/text.h"

namespace pt2opt {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFlags = "# rewrite:";
constexpr std::string_view kExpected = "#>";

struct Case {
  explicit Case(const fs::path& path) {
    std::ifstream file(path);
    for (std::string line; std::getline(file, line);) {
      (line.starts_with(kExpected) ? expected : program) += line + "\n";
      if (line.starts_with(kFlags)) readFlags(line.substr(kFlags.size()));
    }
  }

  void readFlags(const std::string& flags) {
    std::istringstream words(flags);
    for (std::string flag, value; words >> flag >> value;) {
      if (flag == "-p")
        passes = value;
      else if (flag == "--skip")
        settings.protection.skip.push_back(value);
      else if (flag == "--max-growth")
        settings.maxGrowth = parseSize(value);
      else if (flag == "--freeze" && isOneOf(value, {"buffers", "constants"}))
        settings.protection.freeze = value == "buffers" ? Freeze::Buffers : Freeze::Constants;
      else
        throw usageError(fmt::format("a case cannot have {} {}", flag, value));
    }
  }

  std::string program;
  std::string expected;
  std::string passes;
  RunSettings settings{.liftsAtEnd = false};
};

struct Transcript final : Listener {
  void warn(const std::string& message) override {
    // The expected text is for any processor.
    if (message.find("this machine lacks") == std::string::npos)
      lines += "warning: " + message + "\n";
  }
  void inform(const std::string& message) override { lines += message + "\n"; }
  void show(const std::string& shown) override { lines += shown; }

  std::string lines;
};

/// With few digits, since the last ones depend on the CPU.
std::string describeValues(const Tensor& tensor) {
  constexpr size_t kShown = 8;
  if (!tensor.hasValues() || numberKind(tensor.dtype) == NumberKind::Complex) return "";
  std::string bytes;
  streamElements(libTorch().cast({tensor}, DType::Float64).asTensor(),
                 [&](std::string_view piece) { bytes += piece; });
  std::vector<double> values;
  for (size_t at = 0; at < bytes.size() && values.size() < kShown; at += sizeof(double))
    values.push_back(loadNumber<double>(&bytes[at]));
  return fmt::format(" = [{:.3g}{}]", fmt::join(values, ", "),
                     std::cmp_less(values.size(), tensor.geometry.numel()) ? ", ..." : "");
}

std::string describe(const Program& program, const Log& log) {
  std::string described = print(program) + "\n";
  for (const std::string& fqn : program.stateOrder()) {
    const Stored& stored = program.state.at(fqn);
    if (!stored.sources) continue;
    described += fmt::format("made {}{}, on {} bytes\n", fqn, describeValues(stored.tensor),
                             stored.tensor.hasValues() ? stored.tensor.storage->size() : 0);
  }
  for (const Remark* remark : log.remarks()) {
    described += remark->action + " " + remark->node;
    if (remark->reason != Reason::None)
      described += fmt::format(" ({})", describe(remark->reason).code);
    if (remark->sources && !remark->sources->empty())
      described += " from " + join(*remark->sources, ", ");
    described += "\n";
  }
  return described;
}

std::string asComments(std::string_view lines) {
  std::string comments;
  for (const std::string_view line : split(lines.substr(0, lines.find_last_not_of('\n') + 1), '\n'))
    comments += fmt::format("{}{}{}\n", kExpected, line.empty() ? "" : " ", line);
  return comments;
}

/// Whatever a pass leaves has to come back from the text form as it went in.
void checkReadsBack(const Program& program) {
  const std::string printed = text::print(program, {}, "");
  if (text::print(copyOf(program), {}, "") != printed)
    throw inputError("a copy of the result is another text");
  const auto unneeded = []() -> Backend& {
    throw internalError("a line that pt2opt wrote is checked");
  };
  if (text::print(text::parse(printed, "the result", unneeded).program, {}, "") != printed)
    throw internalError("the result does not read back");
}

class Suite {
 public:
  explicit Suite(bool updates) : updates_(updates) {}

  void run(const fs::path& path) {
    try {
      Case test(path);
      const std::string actual = asComments(rewrite(path, test));
      if (actual == test.expected) return;
      if (updates_)
        std::ofstream(path) << test.program << actual;
      else
        fail(fmt::format("{}: expected\n{}but got\n{}", path.string(), test.expected, actual));
    } catch (const Error& error) {
      fail(error.within(path.string()).what());
    }
  }

  /// The exit status.
  int finish() {
    for (const Pass& pass : table_.passes) {
      if (!passes_.contains(pass.name)) fail("no case runs " + pass.name);
    }
    for (int code = 1; code <= static_cast<int>(kLastReason); ++code) {
      if (const auto reason = static_cast<Reason>(code); !reasons_.contains(reason))
        fail(fmt::format("no case declines with '{}'", describe(reason).code));
    }
    return failures_ > 0 ? 1 : 0;
  }

 private:
  std::string rewrite(const fs::path& path, Case& test) {
    Package package = load(path);
    fs::current_path(path.parent_path());  // For the files that options name.
    Program& program = package.programs.front();
    Transcript transcript;
    test.settings.listener = &transcript;
    const Log log = pt2opt::run(Pipeline(table_, test.passes), program, test.settings);
    for (const StageLog& stage : log.stages) passes_.insert(stage.name);
    for (const Remark* remark : log.remarks()) reasons_.insert(remark->reason);
    checkReadsBack(program);
    return describe(program, log) + transcript.lines;
  }

  void fail(const std::string& message) {
    std::cerr << message << '\n';
    ++failures_;
  }

  bool updates_;
  PassTable table_ = builtinPasses();
  std::set<std::string> passes_;
  std::set<Reason> reasons_;
  int failures_ = 0;
};

}  // namespace
}  // namespace pt2opt

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  pt2opt::Suite suite(argc > 2 && std::string_view(argv[2]) == "--update");
  for (const auto& entry :
       std::filesystem::recursive_directory_iterator(std::filesystem::absolute(argv[1]))) {
    if (entry.path().extension() == ".ir") suite.run(entry.path());
  }
  return suite.finish();
}
