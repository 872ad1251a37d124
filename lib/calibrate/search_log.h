#pragma once

#include <string>
#include <vector>

#include "calibrate/calibration.h"
#include "calibrate/score.h"
#include "measure/share.h"

namespace pt2opt {

/// What a bar has cost, and what others would. Shares are of the program before the pass.
struct SearchLog {
  struct Trial {
    /// The share of the FLOPs that are in the lower precision.
    double narrowFlops = 0;
    Score score;
    bool isChosen = false;
  };

  SearchLog(const Judging& judging, std::string lowerPrecision, const Program& program,
            const std::vector<const Node*>& callsInFloats);

  std::string pass;
  Bar bar;
  /// "int8", "float16".
  std::string precision;
  size_t judgingBatches = 0;
  /// Whether no batch has both calibrated and judged.
  bool areHeldOut = false;
  std::vector<Trial> trials;
  /// The calls that stay in floats for the sake of the bar, and their shares.
  std::vector<std::string> wideCalls;
  Share wide;
};

/// Puts the search into the summary and the reports, and has a check demand its bar. `price` is
/// what was given up for the bar; empty for nothing.
void record(SearchLog search, const std::string& price, Reporter& report);

}  // namespace pt2opt
