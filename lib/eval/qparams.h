#pragma once

#include "eval/backend.h"
#include "ir/metadata.h"

namespace pt2opt {

/// Runs a call that has `input_qparams` or `output_qparams`: its inputs are dequantized, it runs in
/// float32, and its results are quantized.
std::vector<Datum> callQuantized(Backend& backend, const OperatorSchema& schema,
                                 Backend::Arguments arguments, const QuantAnnotation& annotation,
                                 const CallOptions& options);

}  // namespace pt2opt
