#pragma once

#include <functional>
#include <string>

#include "eval/backend.h"
#include "ir/type.h"
#include "text/cursor.h"

/// The elements of a tensor that stands in the text: `[1, 2, 3, 4]`, in row-major order.
namespace pt2opt::text {

/// For a tensor that fitsInline().
std::string spellValues(const Tensor& tensor);

/// The list may nest and span lines. Only a dtype that C++ lacks needs the back end.
Tensor takeValues(Cursor& cursor, const Type& type, const std::function<Backend&()>& backend);

}  // namespace pt2opt::text
