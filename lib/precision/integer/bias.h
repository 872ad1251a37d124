#pragma once

#include "precision/integer/integer_layers.h"

/// The bias of a static layer. The back end rounds it to an int32 at the product of the scales of
/// the input and the weight, and is silently wrong if it does not fit.
namespace pt2opt::precision {

/// Raises the least scale of each row of a weight until its bias fits with room to spare. That
/// touches only rows which are next to nothing beside their bias, as a batch norm may leave them.
void makeRoomForBias(std::vector<float>& leastScales, const Tensor& bias, const Histogram& input,
                     Backend& backend);

/// Fills in the layer's corrected bias, and its demands on the scales around it. Rounding a weight
/// shifts each channel of the result by the errors times the `means` of the input, and the bias can
/// take that back (Nagel et al., 2019).
void fitBias(IntegerLayer& layer, const RoundedMatrix& weight, const std::vector<float>& means,
             Backend& backend);

struct IntegerBias {
  Tensor integers;
  Tensor scales;
};

/// For a back end that wants the int32 stored.
IntegerBias roundBias(const Tensor& bias, const Tensor& weightScales, double inputScale,
                      Backend& backend);

}  // namespace pt2opt::precision
