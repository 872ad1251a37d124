#include "io/schema/passthrough.h"

#include "io/encoding/json_writer.h"

namespace pt2opt {

Passthrough readPassthrough(JsonValue& object) {
  return object.knownMembers([](std::string_view, JsonValue&) { return false; });
}

void visitMember(const Passthrough& members, std::string_view key,
                 FunctionRef<void(JsonValue&)> visit) {
  JsonDocument("{" + members + "}").readMember(key, visit);
}

void setMember(Passthrough& members, std::string_view key, std::string_view json) {
  const auto without = [](const Passthrough& all, std::optional<std::string_view> dropped) {
    Passthrough left;
    JsonDocument("{" + all + "}").read([&](JsonValue& root) {
      left = root.knownMembers([&](std::string_view own, JsonValue&) { return own == dropped; });
    });
    return left;
  };
  JsonWriter all;
  if (!json.empty()) all.key(key).raw(json);
  all.raw(without(members, key));
  // Reading sorts the members, as they are in every program that was loaded.
  members = without(all.finish(), std::nullopt);
}

}  // namespace pt2opt
