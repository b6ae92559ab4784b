/* Choosing how each launch runs: as an earlier tuning found, by timing its choices now, or else by
 * the first of them that the device takes. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backends/opencl/cache.h"
#include "backends/opencl/partition.h"
#include "base/arithmetic.h"
#include "base/hash.h"

#define KIND "tuning"

enum {
    FREE_GROUP_SIZE = 128,
    MACROS_SIZE = 512,
    MOST_FALLBACKS = 8,
    LEAST_TIMINGS = 3,
    MOST_TIMINGS = 9,
    REMEMBERED = 509
};

/* How many choices each level times, and how long each is timed for once it has had its least. */
static const size_t TRIED[ULNA_TUNING_COUNT] = {0, 4, 16, SIZE_MAX};
static const uint64_t ENOUGH_NANOSECONDS = 1000000;

typedef struct record {
    uint64_t choice; /* its hash */
    uint64_t level;
} record;

typedef struct tuner {
    ulna_cl_partition *partition;
    ulna_device *device;
    ulna_region *workspace;
    ulna_error *error;
    uint64_t built[REMEMBERED]; /* the keys of programs that earlier launches chose */
} tuner;

static uint64_t program_key(uint64_t text, const ulna_cl_choice *choice) {
    return ulna_hash(ulna_cl_hash(text, choice->settings, sizeof choice->settings),
                     choice->group_size);
}

static uint64_t hash_choice(const ulna_cl_choice *choice) {
    return program_key(choice->groups[1], choice);
}

static void put_first(ulna_cl_launch *launch, size_t index) {
    const ulna_cl_choice choice = launch->choices[index];
    memmove(launch->choices + 1, launch->choices, index * sizeof choice);
    launch->choices[0] = choice;
}

static int compare_costs(const void *first, const void *second) {
    const ulna_cl_choice *a = first;
    const ulna_cl_choice *b = second;
    return a->cost != b->cost ? (a->cost > b->cost) - (a->cost < b->cost)
                              : memcmp(a->settings, b->settings, sizeof a->settings);
}

static uint64_t text_key(const ulna_cl_launch *launch) {
    return ulna_cl_source_key(&launch->source);
}

/* Of the kernel's text and sizes. It is taken before the arguments are set, which adds addresses.
 */
static uint64_t key_of(const ulna_cl_launch *launch) {
    return ulna_cl_hash(text_key(launch), launch->words, launch->word_count * sizeof(uint32_t));
}

/* Puts the choice that was found best first. Returns the level that found it. */
static ulna_tuning recall(const tuner *self, ulna_cl_launch *launch, uint64_t key) {
    const ulna_buffer entry = ulna_cl_cache_read(self->device, KIND, key);
    record found = {};
    if (entry.size == sizeof found) {
        memcpy(&found, entry.data, sizeof found);
    }
    ulna_release(&self->device->context->allocator, entry.data);
    for (size_t index = 0; found.level != ULNA_TUNING_NONE && index < launch->choice_count;
         index++) {
        if (hash_choice(&launch->choices[index]) == found.choice) {
            put_first(launch, index);
            return (ulna_tuning)found.level;
        }
    }
    return ULNA_TUNING_NONE;
}

static ulna_status source_of(const tuner *self, const ulna_cl_launch *launch, size_t index,
                             ulna_cl_source *source) {
    const ulna_cl_choice *choice = &launch->choices[index];
    char macros[MACROS_SIZE];
    int length = snprintf(macros, sizeof macros, "#define GROUP %zu\n",
                          launch->adapts_to_group ? 0 : choice->group_size);
    for (size_t setting = 0;
         launch->setting_names != nullptr && launch->setting_names[setting] != nullptr; setting++) {
        length +=
            snprintf(macros + length, sizeof macros - (size_t)length, "#define %s %" PRId32 "\n",
                     launch->setting_names[setting], choice->settings[setting]);
    }
    *source = launch->source;
    source->pieces[0] = ulna_region_text(self->workspace, macros, (size_t)length);
    return source->pieces[0] == nullptr ? ulna_fail_memory(self->error) : ULNA_OK;
}

/* Gives the launch the kernel and grid of one choice. */
static ulna_status adopt(const tuner *self, ulna_cl_launch *launch, size_t index) {
    const ulna_cl_api *api = self->device->api;
    const ulna_cl_choice *choice = &launch->choices[index];
    if (launch->kernel != nullptr) {
        (void)api->release_kernel(launch->kernel);
        launch->kernel = nullptr;
    }
    ulna_cl_source source;
    ULNA_TRY(source_of(self, launch, index, &source));
    ULNA_TRY(ulna_cl_create_kernel(self->device, &source, &launch->kernel, self->error));
    size_t most = 0;
    ULNA_TRY(
        ulna_cl_check(api->get_kernel_info(launch->kernel, self->device->id,
                                           CL_KERNEL_WORK_GROUP_SIZE, sizeof most, &most, nullptr),
                      "asking about a kernel", self->error));
    most = ulna_max_size(ulna_min_size(most, self->device->most_group_size), 1);
    if (choice->group_size > most && !launch->adapts_to_group) {
        return ulna_fail(self->error, ULNA_DEVICE_ERROR,
                         "its kernel needs work-groups of %zu, and the device allows it %zu",
                         choice->group_size, most);
    }
    const size_t size =
        ulna_min_size(choice->group_size == 0 ? FREE_GROUP_SIZE : choice->group_size, most);
    launch->local[0] = size;
    launch->local[1] = 1;
    launch->global[0] =
        choice->group_size == 0 ? ulna_round_up(choice->groups[0], size) : choice->groups[0] * size;
    launch->global[1] = choice->groups[1];
    return ULNA_OK;
}

/* A kernel that needs many registers may be allowed only small work-groups, so those come next. */
static ulna_status adopt_first_taken(const tuner *self, ulna_cl_launch *launch) {
    ulna_status status = adopt(self, launch, 0);
    size_t refused = launch->choices[0].group_size;
    for (size_t index = 1, tried = 0;
         status == ULNA_DEVICE_ERROR && index < launch->choice_count && tried < MOST_FALLBACKS;
         index++) {
        if (launch->choices[index].group_size < refused) {
            refused = launch->choices[index].group_size;
            status = adopt(self, launch, index);
            tried++;
        }
    }
    if (status != ULNA_OK) {
        ulna_error_locate(self->error, launch->node);
    }
    return status;
}

static ulna_status prepare_choices(const tuner *self, const ulna_cl_launch *launch, size_t count) {
    ulna_cl_source *sources = ulna_region_array(self->workspace, count, sizeof *sources);
    if (sources == nullptr) {
        return ulna_fail_memory(self->error);
    }
    for (size_t index = 0; index < count; index++) {
        ULNA_TRY(source_of(self, launch, index, &sources[index]));
    }
    ulna_cl_prepare_programs(self->device, sources, count);
    return ULNA_OK;
}

static ulna_status time_choice(const tuner *self, ulna_cl_launch *launch, uint64_t *least) {
    ULNA_TRY(ulna_cl_set_arguments(self->partition, launch, self->error));
    *least = UINT64_MAX;
    for (uint64_t turn = 0, spent = 0;
         turn < LEAST_TIMINGS || (turn < MOST_TIMINGS && spent < ENOUGH_NANOSECONDS); turn++) {
        uint64_t nanoseconds = 0;
        ULNA_TRY(ulna_cl_time_launch(self->partition, launch, &nanoseconds, self->error));
        *least = nanoseconds < *least ? nanoseconds : *least;
        spent += nanoseconds;
    }
    return ULNA_OK;
}

/* Kernels that have choices take no address from their data, so they can run on whatever is there.
 */
static ulna_status tune(const tuner *self, ulna_cl_launch *launch, uint64_t key) {
    const ulna_tuning level = self->device->options.tuning;
    const size_t count = ulna_min_size(launch->choice_count, TRIED[level]);
    ULNA_TRY(
        ulna_cl_reserve_arena(self->partition->session, self->partition->arena_size, self->error));
    ULNA_TRY(prepare_choices(self, launch, count));
    size_t best = 0;
    uint64_t best_time = UINT64_MAX;
    for (size_t index = 0; index < count; index++) {
        uint64_t time = UINT64_MAX;
        if (adopt(self, launch, index) == ULNA_OK) {
            ULNA_TRY(time_choice(self, launch, &time));
        }
        best = time < best_time ? index : best;
        best_time = time < best_time ? time : best_time;
    }
    record found = {hash_choice(&launch->choices[best]), level};
    ulna_cl_cache_write(self->device, KIND, key, (ulna_buffer){&found, sizeof found});
    put_first(launch, best);
    return ulna_cl_clear_shared(self->partition->session, self->error);
}

static void show_progress(const tuner *self, size_t done, size_t total) {
    const ulna_device_options *options = &self->device->options;
    if (options->on_progress != nullptr && total > 0) {
        options->on_progress(options->user, done, total);
    }
}

/* A program takes a tenth of a second or more to build, so a choice that shares one with an earlier
 * launch goes first if it is guessed to be nearly as fast. */
static void prefer_built(tuner *self, ulna_cl_launch *launch) {
    const double nearly = 1.06;
    const uint64_t text = text_key(launch);
    for (size_t index = 0; index < launch->choice_count &&
                           launch->choices[index].cost <= nearly * launch->choices[0].cost;
         index++) {
        const uint64_t key = program_key(text, &launch->choices[index]);
        if (self->built[key % REMEMBERED] == key) {
            put_first(launch, index);
            return;
        }
    }
    const uint64_t key = program_key(text, &launch->choices[0]);
    self->built[key % REMEMBERED] = key;
}

static ulna_status tune_all(tuner *self) {
    const ulna_tuning level = self->device->options.tuning;
    size_t total = 0;
    for (ulna_cl_launch *launch = self->partition->first; launch != nullptr;
         launch = launch->next) {
        qsort(launch->choices, launch->choice_count, sizeof *launch->choices, compare_costs);
        const ulna_tuning known = launch->choice_count > 1 ? recall(self, launch, key_of(launch))
                                                           : ULNA_TUNING_EXHAUSTIVE;
        launch->is_untuned = known < level;
        if (known == ULNA_TUNING_NONE) {
            prefer_built(self, launch);
        }
        total += launch->is_untuned;
    }
    size_t done = 0;
    for (ulna_cl_launch *launch = self->partition->first; launch != nullptr;
         launch = launch->next) {
        if (launch->is_untuned) {
            show_progress(self, done++, total);
            /* A like layer may have been tuned meanwhile. */
            const uint64_t key = key_of(launch);
            ULNA_TRY(recall(self, launch, key) < level ? tune(self, launch, key) : ULNA_OK);
        }
    }
    show_progress(self, total, total);
    return ULNA_OK;
}

ulna_status ulna_cl_choose_kernels(ulna_cl_partition *partition, ulna_region *workspace,
                                   ulna_error *error) {
    tuner self = {partition, partition->session->plan->device, workspace, error};
    ULNA_TRY(tune_all(&self));
    ulna_cl_source *sources = nullptr;
    size_t count = 0;
    for (const ulna_cl_launch *launch = partition->first; launch != nullptr;
         launch = launch->next) {
        sources = ulna_region_grow(workspace, sources, count, sizeof *sources);
        if (sources == nullptr) {
            return ulna_fail_memory(error);
        }
        ULNA_TRY(source_of(&self, launch, 0, &sources[count++]));
    }
    ulna_cl_prepare_programs(self.device, sources, count);
    for (ulna_cl_launch *launch = partition->first; launch != nullptr; launch = launch->next) {
        ULNA_TRY(adopt_first_taken(&self, launch));
    }
    return ULNA_OK;
}
