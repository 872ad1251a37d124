#pragma once

#include "precision/half/blocklist.h"

/// Which numbers can do without their last digits.
///
/// A layer sums many products, so the errors of its weights and inputs average out. Nothing of the
/// kind is known of other numbers, and no sample shows it: a rate of 0.9999 rounds to 1, and a
/// position of 4097 to 4096. So only the weights of layers may be narrow, and the calls on the way
/// from one layer to the next.
namespace pt2opt::precision {

/// Keeps each stored tensor wide unless all its readers take it as the weight of a layer.
void keepTablesWide(const Program& program, Blocklist& blocklist);

/// Keeps the calls wide that lead from the last layer to a result, or to a call that may magnify an
/// error. For an angle, a coordinate or a number that is cut to an integer, that layer stays too.
void keepSensitivePathsWide(const Program& program, const Analysis& analysis,
                            const Request& request, Blocklist& blocklist);

/// Keeps the layers wide that read positions, coordinates, sizes, or what comes from tables alone.
void keepLayersOnPositionsWide(const Program& program, const Analysis& analysis,
                               Blocklist& blocklist);

}  // namespace pt2opt::precision
