/* Launching the product kernel that needs no local memory. */
#include "backends/opencl/product.h"

enum { GROUP_SIZE = 64, RUN = 4, ITEMS_A_UNIT = 512 };

/* More rows a work-item mean fewer loads, and more slices more work-items: the guess weighs the
 * loads that each makes against how far they all fall short of filling the device. */
static void offer_choices(ulna_cl_compiler *compiler, const ulna_cl_product *product,
                          int64_t lanes) {
    static const char *const NAMES[] = {"ITEM_ROWS", "SLICES", nullptr};
    compiler->launch.setting_names = NAMES;
    const double capacity =
        (double)compiler->device->info->compute_units *
        (compiler->device->has[ULNA_CL_LOCAL_MEMORY] ? ITEMS_A_UNIT : GROUP_SIZE);
    for (size_t group = GROUP_SIZE; group > 0; group /= 4) {
        for (int32_t rows = 1; rows <= 8 && rows * lanes <= 32 && rows < 2 * product->rows;
             rows *= 2) {
            for (int32_t slices = 1;
                 (size_t)slices <= group && (slices == 1 || slices * 4 * RUN <= product->depth);
                 slices *= 4) {
                const size_t items = (size_t)product->sets *
                                     ulna_divide_up((size_t)product->rows, (size_t)rows) *
                                     ulna_divide_up((size_t)product->columns, (size_t)lanes);
                const double threads = (double)items * slices;
                const double each =
                    (double)(product->taps * product->depth) / slices * (4.0 + 2.0 * rows) +
                    (slices > 1 ? 40.0 + 4.0 * slices * rows : 0);
                ulna_cl_offer(compiler,
                              (ulna_cl_choice){{rows, slices},
                                               group,
                                               {ulna_divide_up(items, group / (size_t)slices)},
                                               each * (threads > capacity ? threads : capacity) *
                                                   ((double)GROUP_SIZE / (double)group)},
                              slices == 1
                                  ? 0
                                  : group * (size_t)(rows * lanes) *
                                        (product->is_wide ? sizeof(int64_t) : sizeof(float)));
            }
        }
    }
}

void ulna_cl_emit_direct(ulna_cl_compiler *compiler, const ulna_cl_product *product) {
    const ulna_value *weights = product->node->inputs[ULNA_PRODUCT_WEIGHTS];
    const bool is_packed = ulna_is_constant(weights);
    const int64_t width = ulna_cl_width(product->columns, ULNA_FLOAT32);
    const int64_t lanes = is_packed && product->columns > 2 ? RUN : width;
    ulna_cl_begin(compiler, "direct", width);
    ulna_cl_macro(compiler, "LANES", lanes);
    ulna_cl_macro(compiler, "RUN", ulna_cl_reads_vectors(product, RUN) ? RUN : 1);
    ulna_cl_macro(compiler, "GATHERS_WEIGHTS", !is_packed && product->steps.column != 1);
    ulna_cl_define_sums(compiler, product, nullptr);
    ulna_cl_define_rows(compiler, product);
    const int64_t padded = (int64_t)ulna_round_up((size_t)product->columns, (size_t)lanes);
    ulna_cl_layout layout = {ulna_cl_weight_type(compiler, product),
                             {product->taps * product->depth * padded, 1, padded},
                             .takes_zero_points = true};
    layout.is_image =
        lanes == RUN &&
        ulna_cl_fits_image(compiler, product->weight_set_count * layout.steps.set, layout.type);
    ulna_cl_read_weights(compiler, product, is_packed ? &layout : nullptr);
    ulna_cl_finish(compiler, product->node->outputs[0]);
    offer_choices(compiler, product, lanes);
    ulna_cl_end(compiler, (const char *[]){ulna_cl_products_source, ulna_cl_rows_source,
                                           ulna_cl_direct_source, nullptr});
}
