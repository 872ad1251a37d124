#pragma once

#include <cstddef>

#include "support/functional.h"

namespace pt2opt {

/// The most threads to compute on, for the whole process; 0 for one per core.
int threadLimit();
void setThreadLimit(int count);

/// Calls `work` for each index below `count`, on up to `mostThreads` threads. If calls throw, the
/// one with the lowest index is rethrown.
void forEachInParallel(size_t count, int mostThreads, FunctionRef<void(size_t)> work);

}  // namespace pt2opt
