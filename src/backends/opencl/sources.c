/* The text of each kernel file, as a string. */
#include "backends/opencl/compiler.h"

/* clang-format off */
const char ulna_cl_attention_source[] = {
#embed "kernels/attention.cl" suffix(, 0)
};
const char ulna_cl_check_source[] = {
#embed "kernels/check.cl" suffix(, 0)
};
const char ulna_cl_cumulate_source[] = {
#embed "kernels/cumulate.cl" suffix(, 0)
};
const char ulna_cl_direct_source[] = {
#embed "kernels/direct.cl" suffix(, 0)
};
const char ulna_cl_elementwise_source[] = {
#embed "kernels/elementwise.cl" suffix(, 0)
};
const char ulna_cl_expansion_source[] = {
#embed "kernels/expansion.cl" suffix(, 0)
};
const char ulna_cl_fragments_source[] = {
#embed "kernels/fragments.cl" suffix(, 0)
};
const char ulna_cl_functions_source[] = {
#embed "kernels/functions.cl" suffix(, 0)
};
const char ulna_cl_indexing_source[] = {
#embed "kernels/indexing.cl" suffix(, 0)
};
const char ulna_cl_integer_lstm_source[] = {
#embed "kernels/integer_lstm.cl" suffix(, 0)
};
const char ulna_cl_lines_source[] = {
#embed "kernels/lines.cl" suffix(, 0)
};
const char ulna_cl_local_normalize_source[] = {
#embed "kernels/local_normalize.cl" suffix(, 0)
};
const char ulna_cl_products_source[] = {
#embed "kernels/products.cl" suffix(, 0)
};
const char ulna_cl_recurrence_source[] = {
#embed "kernels/recurrence.cl" suffix(, 0)
};
const char ulna_cl_resize_source[] = {
#embed "kernels/resize.cl" suffix(, 0)
};
const char ulna_cl_rows_source[] = {
#embed "kernels/rows.cl" suffix(, 0)
};
const char ulna_cl_sequences_source[] = {
#embed "kernels/sequences.cl" suffix(, 0)
};
const char ulna_cl_tensors_source[] = {
#embed "kernels/tensors.cl" suffix(, 0)
};
const char ulna_cl_tiled_source[] = {
#embed "kernels/tiled.cl" suffix(, 0)
};
const char ulna_cl_window_source[] = {
#embed "kernels/window.cl" suffix(, 0)
};
/* clang-format on */
