#pragma once

#include <string>

#include "calibrate/search_log.h"
#include "check/comparison.h"
#include "check/layer_errors.h"
#include "report/page.h"

/// What a lossy program loses, where, and what a search has tried.
namespace pt2opt {

Listing accuracyOf(const Comparison& comparison);

/// A table of the modules, and a line on where the error grows most.
std::string toText(const LayerErrors& errors);

void addErrors(Page& page, const LayerErrors& errors);
void addSearch(Page& page, const SearchLog& search);

/// The page of `verify`. `errors` may be null.
std::string toHtml(const std::string& title, const Comparison& comparison,
                   const LayerErrors* errors);

}  // namespace pt2opt
