#pragma once

#include <string>

#include "pass/rewriter.h"

namespace pt2opt {

/// False if the call's operator has a kernel for another kind of device alone.
bool existsOn(const Node& call, const Device& device);

/// Replaces each call that does not exist on `device` by the general form of its operator, or
/// throws an input error that names the call. Returns the first operator replaced that the CPU
/// cannot run, or "".
std::string generalizeOperators(Rewriter& rewriter, const Device& device);

}  // namespace pt2opt
