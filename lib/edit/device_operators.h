#pragma once

#include <string>

#include "pass/rewriter.h"

namespace pt2opt {

/// Replaces each call that `target` does not take by the general form of its operator, or
/// throws an input error that names the call. Returns the first operator replaced that the CPU
/// cannot run, or "".
std::string generalizeOperators(Rewriter& rewriter, const Target& target);

}  // namespace pt2opt
