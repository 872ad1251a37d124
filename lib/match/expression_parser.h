#pragma once

#include <string>

#include "match/rule.h"
#include "text/cursor.h"

namespace pt2opt::match {

/// Gives the slot of a name that stands at a place, or throws.
using SlotOf = FunctionRef<size_t(const std::string& name, text::Place place)>;

/// An expression as Python writes it, over the literals of the text form.
Expression takeExpression(text::Cursor& cursor, SlotOf slotOf);

/// What a value can be matched against: a name, `_`, a literal, or a list of these.
Expression takeTemplate(text::Cursor& cursor, SlotOf slotOf);

}  // namespace pt2opt::match
