#pragma once

#include "io/package.h"

/// A program as a text, with the manifest as its last line, and a safetensors file if it needs one.
namespace pt2opt {

/// Whether the path has the extension of a text.
bool namesText(const std::string& path);

Package readTextForm(const File& file, const LoadOptions& options);
/// Returns the id of the weights; empty if it wrote none.
std::string writeTextForm(OutputFile& file, OutputFile& weights, const Package& package);

}  // namespace pt2opt
