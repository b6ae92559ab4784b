/* All the kernels of the instruction set being compiled. */
#include "tables.h"

const ulna_kernels TARGETED(kernels) = {
    .lanes = LANES,
    .float_products = &TARGETED(float_products),
    .narrow_products = &TARGETED(narrow_products),
    .integer_products = &TARGETED(integer_products),

    .integer_depthwise = &TARGETED(integer_depthwise),
    .depthwise = &TARGETED(depthwise),
    .winograd = &TARGETED(winograd),
    .coding = &TARGETED(coding),
    .elementwise = &TARGETED(elementwise),
    .integers = &TARGETED(integers),
    .fixed_point = &TARGETED(fixed_point),
    .reductions = &TARGETED(reductions),
    .lines = &TARGETED(lines),
    .fourier = &TARGETED(fourier),
    .spreading = &TARGETED(spreading),
    .movement = &TARGETED(movement),
};
