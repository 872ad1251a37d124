#pragma once

#include <string_view>

#include "io/encoding/json_reader.h"
#include "ir/type.h"

namespace pt2opt {

/// All members of a JSON object.
Passthrough readPassthrough(JsonValue& object);

/// Visits the value of the member `key`, if there is one.
void visitMember(const Passthrough& members, std::string_view key,
                 FunctionRef<void(JsonValue&)> visit);

/// Sets the member `key` to the value `json`, or removes it if `json` is empty.
void setMember(Passthrough& members, std::string_view key, std::string_view json);

}  // namespace pt2opt
