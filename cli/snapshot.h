#pragma once

#include <cstdint>
#include <string>

#include "ir/program.h"

namespace pt2opt::cli {

/// A program as it once was. Passes can undo each other, as dedup and duplicate do on their own
/// output, so that each made a change does not mean that all of them did.
class Snapshot {
 public:
  explicit Snapshot(const Program& program);

  bool matches(const Program& program) const;

 private:
  std::string json_;
  Program::State state_;
  int64_t storedBytes_;
};

}  // namespace pt2opt::cli
