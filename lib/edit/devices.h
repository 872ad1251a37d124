#pragma once

#include <string>

#include "pass/rewriter.h"

namespace pt2opt {

/// Whether any value of the graph is on the meta device.
bool isOnMeta(const Program& program);

/// Whether moveToDevice() would have anything to do.
bool namesOtherDevice(const Program& program, const Device& device);

/// Relabels all tensors, types, arguments, autocast regions and sample inputs. A stored tensor on
/// the meta device stays there. Returns why the program may now round differently; empty if it
/// cannot.
std::string moveToDevice(Rewriter& rewriter, const Device& device);

}  // namespace pt2opt
