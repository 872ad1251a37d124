#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "pass/pass.h"

namespace pt2opt {

struct Target;

/// Passes in order, with their options. It must not outlive its table. Faults are usage errors.
class Pipeline {
 public:
  using Settings = std::vector<std::pair<std::string, std::string>>;

  struct Stage {
    const Pass* pass = nullptr;
    Options options;
  };

  /// One pass, or the passes of a named pipeline.
  struct Group {
    std::vector<Stage> stages;
    bool repeats = false;
  };

  explicit Pipeline(const PassTable& table) : table_(&table) {}
  /// Reads `name[:key=value]...`, joined by commas.
  Pipeline(const PassTable& table, std::string_view text) : table_(&table) { append(text); }

  /// For the entries from here on, `target` is the default of `for=`, and named pipelines leave out
  /// the passes that would hurt it.
  void aimAt(const Target& target);
  void append(std::string_view text);
  void append(std::string_view name, const Settings& settings);
  /// Gives `values` to each pass so far that has such an option and no value for it, or only to
  /// those named `pass`. Returns whether any took them.
  bool fillIn(const std::string& option, const std::vector<std::string>& values,
              std::string_view pass = {});

  const PassTable& table() const { return *table_; }
  const std::vector<Group>& groups() const { return groups_; }
  /// The back end that it is aimed at, or else the last that an entry names, with `for=` or by
  /// being a pipeline for it. Empty if there is none.
  const std::string& target() const { return target_; }

 private:
  const PassTable* table_;
  std::vector<Group> groups_;
  std::string target_;
  const Target* aim_ = nullptr;
};

}  // namespace pt2opt
