#pragma once

#include <string>

#include "match/rule.h"
#include "text/cursor.h"

namespace pt2opt::match {

/// Gives the slot for a name. `place` is for the error, if the name is not allowed there.
using SlotOf = FunctionRef<size_t(const std::string& name, text::Place place)>;

/// An expression as Python writes it, over the literals of the text form.
Expression takeExpression(text::Cursor& cursor, SlotOf slotOf);

/// A *template* is what a value can be matched against: a name, `_`, a literal, or a list of these.
Expression takeTemplate(text::Cursor& cursor, SlotOf slotOf);

}  // namespace pt2opt::match
