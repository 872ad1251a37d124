#pragma once

#include "check/comparison.h"
#include "ir/correspondence.h"

namespace pt2opt {

/// Calls the whole program twice on each batch, and each time feeds the part with what the whole
/// had at the cut. It compares their results, and the inputs and state that the part reads.
Comparison compareWithPart(const NamedProgram& whole, const NamedProgram& part,
                           const Correspondence::Part& cut, const std::vector<Batch>& batches,
                           const Tolerance& tolerance, const StubChoice& stubs, Backend& backend);

/// What the part is called with when the whole is called with `inputs`.
std::vector<Datum> inputsOfPart(const Program& whole, const Correspondence::Part& cut,
                                const std::vector<Datum>& inputs, const StubChoice& stubs,
                                Backend& backend);

}  // namespace pt2opt
