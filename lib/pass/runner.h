#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "analysis/analysis.h"
#include "pass/log.h"
#include "pass/pipeline.h"

namespace pt2opt {

class OutputFile;
class Rewriter;

/// How the passes of a pipeline report to whoever runs it. The defaults ignore all reports.
class Listener {
 public:
  Listener() = default;
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  virtual ~Listener() = default;

  virtual void warn(const std::string& /*message*/) {}
  /// Lines that are a pass's result, such as the findings of `trace`.
  virtual void show(const std::string& /*text*/) {}
  virtual void progress(std::string_view /*task*/, size_t /*done*/, size_t /*total*/) {}
  virtual void afterPass(const Pass& /*pass*/, const Program& /*program*/, bool /*changed*/) {}
  /// A file that a pass is about to write. Throwing refuses it.
  virtual void willWrite(const std::string& /*path*/) {}
  /// Takes a file that a pass has written, and by default commits it at once.
  virtual void deliver(std::unique_ptr<OutputFile> file);
  /// A file that a pass reads from. Throwing refuses it.
  virtual void willRead(const std::string& /*path*/) {}
  /// Whether Log::layerErrors is worth the runs that it takes.
  virtual bool wantsLayerErrors() const { return false; }
  /// One line on what a pass has done.
  virtual void inform(const std::string& /*message*/) {}
};

struct RunSettings {
  Protection protection;
  /// By default the larger of 1 MiB and 1% of the stored bytes.
  std::optional<int64_t> maxGrowth;
  /// Lift the inline constants that are left at the end, as a `.pt2` needs.
  bool liftsAtEnd = true;
  /// Where large results wait to be written; by default TMPDIR.
  std::string scratchFolder;
  /// By default LibTorch, which is loaded when a pass first needs it.
  Backend* backend = nullptr;
  Listener* listener = nullptr;
  /// Keep a copy of the program around each edit, without which check() cannot judge that edit.
  bool keepsSteps = false;
};

/// Runs the passes, and verifies the program after each that changed it.
Log run(const Pipeline& pipeline, Program& program, const RunSettings& settings = {});

/// Runs `edit` as if it were a pass. Together with copyOf(), this is how to try a change out.
Log applyEdit(Program& program, const RunSettings& settings,
              const std::function<void(Rewriter&)>& edit);

}  // namespace pt2opt
