#pragma once

#include "io/package.h"

/// A program as PyTorch's JSON, with the manifest as one more key, and a safetensors file.
namespace pt2opt {

Package readJsonForm(const File& file, const LoadOptions& options);
/// Returns the id of the weights.
std::string writeJsonForm(OutputFile& file, OutputFile& weights, const Package& package);

}  // namespace pt2opt
