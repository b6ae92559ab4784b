/* The tiles that a product can be cut into, and a guess at the time that each takes. */
#include <math.h>

#include "backends/opencl/product.h"

enum {
    WARP = 32,
    MOST_SPLITS = 16,
    SMALL_GROUP = 64,
    SMALL_MEMORY = 8192,
    PATCH_GROUP = 96,
    PATCH_MEMORY = 16384
};

/* As kernels/tiled.cl and kernels/expansion.cl name them. */
typedef struct tile {
    int32_t warps_down;
    int32_t warps_across;
    int32_t slices;
    int32_t lane_rows;
    int32_t lane_columns;
    int32_t chunks;
    int32_t stages;
    int32_t patch_y;
    int32_t patch_x;
} tile;

static const tile TILES[] = {
    {2, 2, 1, 8, 16, 4, 3}, {2, 4, 1, 8, 8, 4, 3},  {2, 2, 1, 8, 8, 4, 4},  {2, 2, 1, 8, 8, 8, 2},
    {2, 3, 1, 6, 8, 8, 2},  {2, 2, 1, 4, 8, 8, 3},  {2, 2, 2, 4, 8, 8, 3},  {4, 1, 1, 4, 8, 4, 3},
    {2, 1, 1, 4, 8, 4, 2},  {4, 1, 2, 2, 8, 8, 4},  {2, 1, 4, 2, 8, 16, 3}, {1, 1, 8, 2, 8, 16, 4},
    {2, 1, 2, 2, 8, 8, 3},  {1, 2, 4, 4, 8, 16, 2}, {1, 2, 2, 14, 8, 8, 2}, {1, 2, 2, 10, 8, 8, 2},
    {4, 2, 1, 8, 16, 4, 2},
};

static const tile PATCHES[] = {
    {3, 1, 1, 4, 8, 4, 2, 9, 9},   {6, 1, 1, 2, 8, 8, 3, 9, 9},   {3, 2, 1, 4, 8, 4, 3, 9, 9},
    {5, 1, 1, 4, 8, 4, 3, 9, 17},  {8, 1, 1, 4, 8, 4, 2, 16, 16}, {8, 1, 1, 4, 8, 4, 2, 15, 17},
    {4, 1, 1, 8, 8, 4, 2, 16, 16}, {4, 1, 1, 8, 8, 4, 2, 15, 17},
};

bool ulna_cl_fits_tiles(const ulna_device *device) {
    return device->most_group_size >= SMALL_GROUP &&
           device->local_memory_size >= SMALL_MEMORY + SMALL_MEMORY / 2;
}

bool ulna_cl_fits_patches(const ulna_device *device) {
    return device->most_group_size >= PATCH_GROUP && device->local_memory_size >= PATCH_MEMORY;
}

/* A tile at work on a product. */
typedef struct plan {
    tile tile;
    size_t rows;
    size_t columns;
    size_t threads;
    size_t memory_size;
    size_t tiles;
    size_t turns;
    size_t splits;
} plan;

static size_t count_bands(const ulna_cl_tiling *tiling, const plan *planned) {
    const ulna_geometry *geometry = tiling->depthwise;
    if (geometry == nullptr) {
        return (size_t)tiling->product->sets *
               ulna_divide_up((size_t)tiling->product->rows, planned->rows);
    }
    size_t bands = (size_t)geometry->batches;
    for (int32_t along = ULNA_HEIGHT; along <= ULNA_WIDTH; along++) {
        const ulna_window_axis *axis = &geometry->axes[along];
        const int64_t patch = along == ULNA_HEIGHT ? planned->tile.patch_y : planned->tile.patch_x;
        bands *=
            ulna_divide_up((size_t)axis->output, (size_t)((patch - axis->size) / axis->stride + 1));
    }
    return bands;
}

static plan plan_tile(const ulna_cl_tiling *tiling, tile shape) {
    const ulna_cl_product *product = tiling->product;
    plan planned = {shape, (size_t)shape.warps_down * (size_t)shape.lane_rows * 8,
                    (size_t)shape.warps_across * (size_t)shape.lane_columns * 4,
                    (size_t)(shape.warps_down * shape.warps_across * shape.slices) * WARP,
                    .splits = 1};
    planned.turns = ulna_divide_up((size_t)(product->taps * product->depth * tiling->element_size),
                                   (size_t)shape.chunks * ULNA_CL_CHUNK_SIZE);
    /* One stage is enough for one turn, and leaves room for more work-groups. */
    planned.tile.stages = planned.turns == 1 ? 1 : shape.stages;
    const size_t area = planned.rows * planned.columns;
    const size_t stages = (planned.rows + planned.columns) *
                          (size_t)(shape.chunks * planned.tile.stages) * ULNA_CL_CHUNK_SIZE;
    const size_t results = tiling->depthwise != nullptr
                               ? area * (size_t)tiling->element_size
                               : area * (size_t)(shape.slices - 1) * sizeof(float);
    planned.memory_size = ulna_max_size(stages, results);
    planned.tiles =
        count_bands(tiling, &planned) * ulna_divide_up((size_t)product->columns, planned.columns);
    return planned;
}

/* A model of a work-group's time in nanoseconds, fitted to an H200 over the layers of the
 * benchmark's networks. Sizes are in thousands of bytes or of results. */
typedef struct rates {
    double registers; /* of a work-item, besides those that its sums take */
    double launch;
    double own_result; /* for each of a work-item's */
    double results;    /* of all the work-groups on a compute unit */
    double sums;       /* for each result and byte of depth */
    double loads;      /* from global memory */
    double reads;      /* from local memory */
    double issue;      /* of the loads' instructions */
    double latency;
    double start;
    double split;
    double split_result;
    double gathering; /* how many times more a gathered row costs */
    double slice_result;
    double barrier;
} rates;

static const rates PORTABLE = {71.6, 5600, 0,   71,   1.79, 28.8, 0,  0.676,
                               508,  960,  813, 4.23, 1.31, 0,    0.3};
static const rates ON_TENSOR_CORES = {61.3, 4890, 0,    52.3, 0.155, 25.3, 3.25, 6.12,
                                      302,  554,  1760, 8.25, 2.85,  2.39, 13.2};

/* How many such work-groups a compute unit holds at once. */
static double count_residents(const rates *rate, const plan *planned) {
    constexpr double REGISTERS = 65536;
    constexpr double MOST_REGISTERS = 255;
    constexpr double MEMORY = 228000;
    constexpr size_t RESERVED = 1024;
    constexpr double THREADS = 2048;
    const double registers =
        fmin(rate->registers + 1.3 * planned->tile.lane_rows * planned->tile.lane_columns,
             MOST_REGISTERS);
    const double threads = fmin(REGISTERS / registers, THREADS);
    return fmax(floor(fmin(threads / (double)planned->threads,
                           MEMORY / (double)(planned->memory_size + RESERVED))),
                1);
}

/* A turn takes about as long as the worst of: the unit's throughput, one group's instructions, and
 * the wait for memory. */
static double guess_turn(const rates *rate, const ulna_cl_tiling *tiling, const plan *planned,
                         double together) {
    const tile *shape = &planned->tile;
    const double depth = shape->chunks * ULNA_CL_CHUNK_SIZE / 1e3;
    const double read =
        shape->warps_down * shape->warps_across * (shape->lane_rows * 8 + shape->lane_columns * 4);
    const double sums =
        depth * (rate->sums * (double)(planned->rows * planned->columns) + rate->reads * read);
    const double loads = depth * ((double)planned->rows * (1 + tiling->gathers * rate->gathering) +
                                  (double)planned->columns);
    const double busy = together * hypot(sums, rate->loads * loads);
    const double alone = rate->barrier + (sums + rate->issue * loads) *
                                             fmax((double)(4 * WARP) / (double)planned->threads, 1);
    const double wait = rate->latency / fmax(shape->stages - 1, 0.5);
    return cbrt(busy * busy * busy + alone * alone * alone + wait * wait * wait);
}

static double guess_time(const ulna_cl_compiler *compiler, const ulna_cl_tiling *tiling,
                         const plan *planned) {
    const bool uses_cores =
        compiler->device->has[ULNA_CL_TENSOR_CORES] && tiling->core != ULNA_CL_SINGLES;
    const rates *rate = uses_cores ? &ON_TENSOR_CORES : &PORTABLE;
    const double each = (double)ulna_divide_up(
        planned->tiles * planned->splits, ulna_max_size(compiler->device->info->compute_units, 1));
    const double rounds = ceil(each / count_residents(rate, planned));
    const double own = planned->tile.lane_rows * planned->tile.lane_columns;
    const double stride =
        tiling->depthwise == nullptr ? 0 : (double)tiling->depthwise->axes[ULNA_WIDTH].stride;
    const double results =
        each / rounds * (double)(planned->rows * planned->columns) / 1e3 * (stride > 0 ? 3 : 1);
    const double ending =
        own * (rate->own_result * (1 + stride) + rate->slice_result * (planned->tile.slices - 1)) +
        rate->results * results;
    const double turns = (double)ulna_divide_up(planned->turns, planned->splits);
    const double joining =
        planned->splits == 1
            ? 0
            : rate->split + rate->split_result * (double)planned->splits * own * rounds;
    return rate->launch +
           rounds *
               (rate->start + turns * guess_turn(rate, tiling, planned, each / rounds) + ending) +
           joining;
}

static void offer(ulna_cl_compiler *compiler, const ulna_cl_tiling *tiling, const plan *planned) {
    const tile *shape = &planned->tile;
    const ulna_cl_choice choice = {
        {shape->warps_down, shape->warps_across, shape->slices, shape->lane_rows,
         shape->lane_columns, shape->chunks, shape->stages, shape->patch_y, shape->patch_x,
         (int32_t)(planned->memory_size / ULNA_CL_CHUNK_SIZE), planned->splits > 1},
        planned->threads,
        {planned->tiles, planned->splits},
        guess_time(compiler, tiling, planned)};
    ulna_cl_offer(compiler, choice, planned->memory_size);
}

/* Splitting the depth is for products whose tiles are too few to fill the device. */
static bool can_split(const ulna_cl_compiler *compiler, const ulna_cl_tiling *tiling,
                      const plan *planned) {
    return compiler->device->has[ULNA_CL_TENSOR_CORES] && tiling->depthwise == nullptr &&
           planned->splits <= MOST_SPLITS && planned->turns >= 2 * planned->splits &&
           planned->tile.lane_rows * planned->tile.lane_columns <= 64 &&
           planned->tiles * planned->splits <= 5 * compiler->device->info->compute_units &&
           planned->tiles <= ULNA_CL_FIRST_SHARE - ULNA_CL_FIRST_COUNTER &&
           planned->tiles * planned->splits * planned->rows * planned->columns <=
               ULNA_CL_SHARE_COUNT;
}

void ulna_cl_offer_tiles(ulna_cl_compiler *compiler, const ulna_cl_tiling *tiling) {
    static const char *const NAMES[] = {"WARPS_DOWN",   "WARPS_ACROSS", "SLICES",   "LANE_ROWS",
                                        "LANE_COLUMNS", "CHUNKS",       "STAGES",   "PATCH_Y",
                                        "PATCH_X",      "LOCAL_CHUNKS", "IS_SPLIT", nullptr};
    compiler->launch.setting_names = NAMES;
    const tile *shapes = tiling->depthwise != nullptr ? PATCHES : TILES;
    for (size_t index = 0;
         index < (tiling->depthwise != nullptr ? ULNA_COUNT(PATCHES) : ULNA_COUNT(TILES));
         index++) {
        plan planned = plan_tile(tiling, shapes[index]);
        /* Gathering leaves no registers for so many sums. */
        if (shapes[index].lane_rows * shapes[index].lane_columns > 64 && tiling->gathers) {
            continue;
        }
        offer(compiler, tiling, &planned);
        for (planned.splits = 2; can_split(compiler, tiling, &planned);
             planned.splits += planned.splits < 8 ? 2 : 4) {
            offer(compiler, tiling, &planned);
        }
    }
}
