#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ir/program.h"

namespace pt2opt {

class OutputFile;

/// Reads a `torch.save` of a dict from FQN to tensor into `state`, leaving the tensors in place.
/// Anything but a plain tensor is kept as a `torch.save` of its own.
void readPickledState(const Storage& saved, bool inStateDict, Program::State& state);

/// Writes the state_dict, or else the constants, as such a dict.
void writePickledState(OutputFile& file, const Program& program, bool inStateDict);

/// Fills in the class and the inner tensors of a pickled subclass. One that is pickled in a way of
/// its own is left without them, and can still pass through.
void readSubclass(Stored& stored);

}  // namespace pt2opt
