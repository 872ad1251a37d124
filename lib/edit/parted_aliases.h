#pragma once

#include <vector>

#include "edit/slice.h"
#include "pass/runner.h"

namespace pt2opt {

/// An input that stands for a value of the whole program, from a moment on.
struct NewInput {
  Value* input;
  const Value* original;
  size_t moment;
};

/// An input has memory of its own, while the value that it stands for may have been a view of
/// something else. A write to the one then no longer shows in the other. This throws a usage error
/// if the slice would read the difference, or warns if it is only that an unknown operator may
/// write.
void refusePartedAliases(const Slice& slice, const std::vector<NewInput>& inputs,
                         const Analysis& ofWhole, const Analysis& ofPart, Listener& listener);

}  // namespace pt2opt
