/* The tables that the kernel files define for the instruction set being compiled. */
#ifndef ULNA_KERNELS_TABLES_H
#define ULNA_KERNELS_TABLES_H

#include "vector.h"

extern const ulna_kernels TARGETED(kernels);
extern const ulna_float_product_kernels TARGETED(reduced_products);
extern const ulna_float_product_kernels TARGETED(float_products);
extern const ulna_narrow_product_kernels TARGETED(narrow_products);
extern const ulna_integer_product_kernels TARGETED(integer_products);

extern const ulna_integer_depthwise_kernels TARGETED(integer_depthwise);
extern const ulna_depthwise_kernels TARGETED(depthwise);
extern const ulna_winograd_kernels TARGETED(winograd);
extern const ulna_coding_kernels TARGETED(coding);
extern const ulna_elementwise_kernels TARGETED(elementwise);
extern const ulna_integer_kernels TARGETED(integers);
extern const ulna_fixed_point_kernels TARGETED(fixed_point);
extern const ulna_reduction_kernels TARGETED(reductions);
extern const ulna_line_kernels TARGETED(lines);
extern const ulna_fourier_kernels TARGETED(fourier);
extern const ulna_spreading_kernels TARGETED(spreading);
extern const ulna_movement_kernels TARGETED(movement);

#endif
