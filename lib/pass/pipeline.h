#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "pass/pass.h"

namespace pt2opt {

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

  void append(std::string_view text);
  void append(std::string_view name, const Settings& settings);

  const PassTable& table() const { return *table_; }
  const std::vector<Group>& groups() const { return groups_; }
  /// The back end that an entry names, with `for=` or by being a pipeline for it; empty if none.
  const std::string& target() const { return target_; }

 private:
  const PassTable* table_;
  std::vector<Group> groups_;
  std::string target_;
};

}  // namespace pt2opt
