#pragma once

#include <memory>
#include <string>
#include <vector>

#include "io/package.h"
#include "pass/runner.h"
#include "support/output_file.h"

namespace pt2opt {
struct Comparison;
}

namespace pt2opt::cli {

/// The files that one command writes besides a program. None may be an input or be written twice,
/// and none appears before commit(). It also passes what a pipeline says on to the terminal.
class Outputs : public Listener {
 public:
  explicit Outputs(const std::vector<Package>& inputs = {});

  void willRead(const std::string& path) override;
  void willWrite(const std::string& path) override;
  void deliver(std::unique_ptr<OutputFile> file) override;

  /// Opens the files of `--report`, so that a wrong path fails before the work starts.
  void openReports(const std::vector<std::string>& paths);
  /// Fills each in the form that its extension asks for.
  void writeReports(FunctionRef<std::string()> html, FunctionRef<std::string()> json);
  void commit();

  bool wantsLayerErrors() const override { return !reports_.empty(); }
  void warn(const std::string& message) override;
  void show(const std::string& text) override;
  void inform(const std::string& message) override;
  void progress(std::string_view task, size_t done, size_t total) override;

 protected:
  /// Paths that are spoken for without a check: a program may be rewritten onto itself.
  std::vector<std::string> read;
  std::vector<std::string> written;
  /// What to advise if a file would be written twice.
  std::string clashHint;

 private:
  std::vector<std::unique_ptr<OutputFile>> reports_;
  std::vector<std::unique_ptr<OutputFile>> delivered_;
};

/// Warns if something holds NaN in both programs, where a comparison proves nothing.
void warnOfNan(const Comparison& comparison);

}  // namespace pt2opt::cli
