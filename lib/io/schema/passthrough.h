#pragma once

#include <string_view>

#include "ir/type.h"

namespace pt2opt {

/// Gives the member `key` the value `json`; with an empty one, removes it.
void setMember(Passthrough& members, std::string_view key, std::string_view json);

}  // namespace pt2opt
