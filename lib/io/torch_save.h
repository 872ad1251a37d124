#pragma once

#include "ir/program.h"

namespace pt2opt {

class OutputFile;

/// Reads a `torch.save` of a dict from FQN to tensor into `state`, leaving the tensors in place.
/// Anything but a plain tensor is kept as a `torch.save` of its own.
void readPickledState(const Storage& saved, bool inStateDict, Program::State& state);

/// Writes the state_dict, or else the constants, as such a dict.
void writePickledState(OutputFile& file, const Program& program, bool inStateDict);

/// Fills in `className` and `innerTensors` of a pickled subclass. They stay empty for a class that
/// pickles itself in some other way, which can still be passed through.
void readSubclass(Stored& stored);

}  // namespace pt2opt
