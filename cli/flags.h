#pragma once

#include "cli/commands.h"

// Only two files include CLI11, which is slow to compile.
namespace CLI {
class App;
}

namespace pt2opt::cli {

/// Each declares the flags of one command, with their help and examples, and binds them to `flags`.
void define(CLI::App& command, RewriteFlags& flags);
void define(CLI::App& command, InspectFlags& flags);
void define(CLI::App& command, VerifyFlags& flags);
void define(CLI::App& command, RunFlags& flags);
void define(CLI::App& command, TraceFlags& flags);
void define(CLI::App& command, BenchFlags& flags);
void define(CLI::App& command, DiffFlags& flags);
void define(CLI::App& command, PassesFlags& flags);
void define(CLI::App& command, CompletionFlags& flags);
void define(CLI::App& command, ManFlags& flags);

}  // namespace pt2opt::cli
