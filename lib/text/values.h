#pragma once

#include <functional>
#include <string>

#include "eval/backend.h"
#include "ir/type.h"
#include "text/cursor.h"

/// The elements of a tensor that stands in the text: `[1, 2, 3, 4]`, in row-major order.
namespace pt2opt::text {

/// The elements as a flat list. fitsInline() has to hold for the tensor.
std::string spellValues(const Tensor& tensor);

/// Reads a tensor of `type` from a list, which may nest and span lines. The back end is needed only
/// for a dtype that C++ lacks, such as float16.
Tensor takeValues(Cursor& cursor, const Type& type, const std::function<Backend&()>& backend);

}  // namespace pt2opt::text
