#pragma once

#include <string_view>

#include "ir/type.h"

namespace pt2opt {

/// Sets the member `key` to the value `json`, or removes it if `json` is empty.
void setMember(Passthrough& members, std::string_view key, std::string_view json);

}  // namespace pt2opt
