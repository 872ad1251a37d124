#pragma once

#include <memory>

#include "ir/graph.h"

namespace pt2opt {

/// The `input_qparams` and `output_qparams` in the node's `custom` metadata; null without any.
std::shared_ptr<const QuantAnnotation> readQuantAnnotation(const Node& node);

}  // namespace pt2opt
