#pragma once

#include "io/encoding/json_text.h"
#include "pass/pipeline.h"

namespace pt2opt::cli {

/// Reads what schemas/pipeline.schema.json describes. Any fault in it is a usage error.
void appendPipelineFile(Pipeline& pipeline, JsonText text);

}  // namespace pt2opt::cli
