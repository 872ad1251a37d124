#pragma once

#include <vector>

#include "pass/reporter.h"
#include "pass/runner.h"
#include "passes/edit/extract/slice.h"

namespace pt2opt {

/// An input that stands for a value of the whole program, from a position on.
struct NewInput {
  Value* input;
  const Value* original;
  size_t position;
};

/// Throws a usage error if the cut separates two aliases, and the slice reads one after a write to
/// the other. A new input has memory of its own, so that write would no longer show. If the writer
/// is an unknown operator, which may not write at all, it only warns.
void refusePartedAliases(const Slice& slice, const std::vector<NewInput>& inputs,
                         const Analysis& ofWhole, const Analysis& ofPart, Reporter& report);

}  // namespace pt2opt
