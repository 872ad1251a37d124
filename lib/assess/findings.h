#pragma once

#include "assess/assessment.h"
#include "assess/placement.h"

/// The parts of Assessment::of(). Each adds to an assessment whose target is set.
namespace pt2opt {

/// Tensors that have no values, or lie on another device than the CPU.
void findUnloadableTensors(const Program& program, Assessment& assessment);
/// Operators that stock PyTorch lacks on a CPU, or only simulates.
void findFaultsInPyTorch(const Program& program, Assessment& assessment);

/// What the facts say of each call, and training mode.
void findFaultsOfCalls(const Placement& placement, Assessment& assessment);
/// Sizes without a bound, and inputs and signatures that lowering does not take.
void findFaultsOfInterface(const Dataflow& dataflow, Assessment& assessment);
void findFaultsOfWrites(const Dataflow& dataflow, Assessment& assessment);
/// Tensors that are not row-major.
void findFaultsOfLayout(const Placement& placement, Assessment& assessment);
/// What XNNPACK assumes of stored tensors and of scales, and does not check.
void findFaultsInDelegate(const Placement& placement, Assessment& assessment);
/// For a delegate that takes only integers: the calls that leave it, and scales that it misreads.
void findFaultsInIntegerDelegate(const Placement& placement, Assessment& assessment);
/// The share of the delegate, the calls outside it, and those of them that could be faster.
void weighWork(const Placement& placement, Assessment& assessment);

/// Whether the call is in integers and needs one scale for all its tensors, but has several.
bool hasUnequalScales(const Node& call, const StaticFormat& format);

}  // namespace pt2opt
