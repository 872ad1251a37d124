#pragma once

/// pt2opt as a library: load a program, run passes on it, and save it.
///
///     pt2opt::Package package = pt2opt::load("model.pt2");
///     pt2opt::PassTable table = pt2opt::builtinPasses();
///     pt2opt::run(pt2opt::Pipeline(table, "default"), package.select(""));
///     pt2opt::save(package, "out.pt2");
///
/// A pass of your own is one more entry in the table. Failures are thrown as pt2opt::Error.
/// Only what the manual and examples/cmake show stays the same from release to release.

#include "check/check.h"
#include "check/comparison_text.h"
#include "io/package.h"
#include "ir/copy.h"
#include "measure/trace.h"
#include "pass/builder.h"
#include "pass/rewriter.h"
#include "pass/runner.h"
#include "passes/passes.h"
