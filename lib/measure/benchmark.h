#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "eval/backend.h"
#include "ir/program.h"

namespace pt2opt {

/// A program to time, with the inputs to call it on.
struct Contender {
  const Program& program;
  std::string path;
  std::vector<Datum> inputs;
  /// "the sample inputs", or a path.
  std::string inputsLabel;
};

/// How long the calls of one program took.
struct Timing {
  /// The share of one operator or one module: the sum of the median times of its calls.
  struct Part {
    int64_t calls = 0;
    double milliseconds = 0;
  };
  using Parts = std::map<std::string, Part, std::less<>>;

  /// The time below which this share of the runs lies.
  double quantile(double share) const;
  double median() const { return quantile(0.5); }

  std::string path;
  std::string inputsLabel;
  /// One per run, in the order in which they were made.
  std::vector<double> milliseconds;
  Parts operators;
  /// By the innermost module. The root is "".
  Parts modules;
  /// The most that the results of its calls really held at once.
  int64_t peakActivationBytes = 0;
};

/// How much faster the second program is than the first.
struct Speedup {
  /// Run `i` of the one has to be made right after run `i` of the other, as they are compared in
  /// pairs.
  static Speedup of(const Timing& first, const Timing& second);

  bool isWithinNoise() const { return ratio <= 1 + noise && ratio >= 1 / (1 + noise); }

  /// The ratio of the median times; above 1 if the second is faster.
  double ratio = 1;
  /// How far off the ratio may be, as a share of it.
  double noise = 0;
};

struct Benchmark {
  struct Settings {
    /// How many runs of each program. By default as many as take `seconds`, but enough to tell the
    /// noise.
    std::optional<int> runs;
    double seconds = 2;
  };

  /// Warms one or two programs up, and then calls them in turn. Each call starts from the state
  /// that was saved. `progress` hears how many of how many runs are done.
  static Benchmark of(const std::vector<Contender>& contenders, const Settings& settings,
                      Backend& backend, FunctionRef<void(size_t, size_t)> progress);

  std::vector<Timing> programs;
  /// Set if there are two.
  std::optional<Speedup> speedup;
  int threads = 0;
  /// A program is meant for ExecuTorch, whose times differ. It is for the caller to set.
  bool isSimulation = false;
};

}  // namespace pt2opt
