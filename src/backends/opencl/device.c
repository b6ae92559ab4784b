/* Opening a device: its context, its limits, and which of its features to use. */
#include "backends/opencl/device.h"

#include <stdlib.h>
#include <string.h>

#include "backends/opencl/cache.h"
#include "backends/opencl/programs.h"
#include "base/name_list.h"
#include "base/options.h"

enum { MOST_DIMENSIONS = 16, FIRST_WITH_TENSOR_CORES = 8 };

static const char *const FEATURES[ULNA_CL_FEATURE_COUNT] = {"local-memory", "tensor-cores",
                                                            "images", "shared-memory"};

const char *ulna_tuning_name(ulna_tuning tuning) {
    static const char *const NAMES[ULNA_TUNING_COUNT] = {"none", "rapid", "normal", "exhaustive"};
    return (size_t)tuning < ULNA_TUNING_COUNT ? NAMES[tuning] : nullptr;
}

static const char *option_or_variable(const char *option, const char *variable) {
    const char *text = option != nullptr ? option : getenv(variable);
    return text != nullptr ? text : "";
}

static size_t property(const ulna_device *device, uint32_t name) {
    const uint64_t number = ulna_cl_device_number(device->api, device->id, name);
    return number < SIZE_MAX ? (size_t)number : SIZE_MAX;
}

static void read_limits(ulna_device *device) {
    size_t sides[MOST_DIMENSIONS] = {1};
    (void)device->api->get_device_info(device->id, CL_DEVICE_MAX_WORK_ITEM_SIZES, sizeof sides,
                                       sides, nullptr);
    device->most_group_size =
        ulna_min_size(property(device, CL_DEVICE_MAX_WORK_GROUP_SIZE), sides[0]);
    device->is_unified = property(device, CL_DEVICE_HOST_UNIFIED_MEMORY) != 0;
    device->local_memory_size = property(device, CL_DEVICE_LOCAL_MEM_SIZE);
    device->most_buffer_size = property(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
    device->buffer_alignment =
        ulna_max_size(property(device, CL_DEVICE_MEM_BASE_ADDR_ALIGN) / 8, ULNA_ALIGNMENT);
    device->most_image_size = property(device, CL_DEVICE_IMAGE_SUPPORT) != 0
                                  ? property(device, CL_DEVICE_IMAGE_MAX_BUFFER_SIZE)
                                  : 0;
}

static ulna_status change_feature(ulna_device *device, ulna_name name, ulna_error *error) {
    const size_t prefix = strncmp(name.text, "no-", 3) == 0 ? 3 : 0;
    for (size_t index = 0; index < ULNA_CL_FEATURE_COUNT; index++) {
        if (ulna_name_is((ulna_name){name.text + prefix, name.length - prefix}, FEATURES[index])) {
            device->has[index] = prefix == 0;
            return ULNA_OK;
        }
    }
    return ulna_fail(error, ULNA_INVALID_ARGUMENT,
                     "there is no OpenCL feature '%.*s'; choose from local-memory, tensor-cores, "
                     "images and shared-memory, each of which may follow no-",
                     ulna_name_width(name), name.text);
}

static ulna_status choose_features(ulna_device *device, const char *changes, ulna_error *error) {
    const char *extensions = ulna_cl_device_text(device->survey, device->id, CL_DEVICE_EXTENSIONS);
    const bool has_ptx =
        strstr(extensions, "cl_nv_device_attribute_query") != nullptr &&
        property(device, CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV) >= FIRST_WITH_TENSOR_CORES;
    /* Adreno's first-level cache serves only images, and its local memory is slow to fill. */
    const bool is_adreno = strcasestr(device->info->name, "adreno") != nullptr;
    bool *has = device->has;
    has[ULNA_CL_LOCAL_MEMORY] =
        property(device, CL_DEVICE_LOCAL_MEM_TYPE) == CL_LOCAL && !is_adreno;
    has[ULNA_CL_TENSOR_CORES] = has_ptx;
    has[ULNA_CL_IMAGES] = is_adreno;
    /* Mali's driver copies memory that it is lent. */
    has[ULNA_CL_SHARED_MEMORY] =
        device->is_unified && strcasestr(device->info->name, "mali") == nullptr;
    for (ulna_name name; ulna_next_name(&changes, &name);) {
        ULNA_TRY(change_feature(device, name, error));
    }
    has[ULNA_CL_TENSOR_CORES] &= has[ULNA_CL_LOCAL_MEMORY];
    has[ULNA_CL_IMAGES] &= device->most_image_size > 0;
    return ULNA_OK;
}

static ulna_status connect(ulna_device *device, ulna_error *error) {
    int32_t code = CL_SUCCESS;
    device->handle = device->api->create_context(nullptr, 1, &device->id, nullptr, nullptr, &code);
    if (code == CL_SUCCESS) {
        device->queue = device->api->create_queue(device->handle, device->id, 0, &code);
    }
    return ulna_cl_check(code, "opening the OpenCL device", error);
}

static ulna_status prepare(ulna_device *device, ulna_error *error) {
    const ulna_device_options *options = &device->options;
    if (ulna_tuning_name(options->tuning) == nullptr) {
        return ulna_fail(error, ULNA_INVALID_ARGUMENT, "there is no tuning level %d",
                         (int)options->tuning);
    }
    ulna_device_list *list = nullptr;
    ULNA_TRY(ulna_list_devices(device->context, &list, error));
    device->survey = (ulna_cl_survey *)list;
    size_t index = 0;
    ULNA_TRY(ulna_cl_choose_device(
        device->survey, option_or_variable(options->device, "ULNA_OPENCL_DEVICE"), &index, error));
    device->api = &device->survey->api;
    device->info = &list->devices[index];
    device->id = device->survey->ids[index];
    const char *const traits[] = {device->info->name, device->info->platform, device->info->version,
                                  device->info->driver, ULNA_CL_BUILD_OPTIONS};
    for (size_t trait = 0; trait < ULNA_COUNT(traits); trait++) {
        device->identity = ulna_cl_hash_text(device->identity, traits[trait]);
    }
    read_limits(device);
    ULNA_TRY(choose_features(device, option_or_variable(options->features, "ULNA_OPENCL_FEATURES"),
                             error));
    if (!ulna_cl_choose_cache(device, options->cache_folder) || device->survey->is_out_of_memory) {
        return ulna_fail_memory(error);
    }
    ULNA_TRY(connect(device, error));
    /* Other kinds of product are checked when a model first needs them. */
    if (device->has[ULNA_CL_TENSOR_CORES] && !ulna_cl_passes_check(device, ULNA_CL_HALVES)) {
        device->has[ULNA_CL_TENSOR_CORES] = false;
    }
    ulna_log(device->context, ULNA_LOG_INFO, "opencl runs on the %s '%.200s'", device->info->kind,
             device->info->name);
    return ULNA_OK;
}

ulna_status ulna_device_open(const ulna_context *context, const ulna_device_options *options,
                             ulna_device **device, ulna_error *error) {
    *device = nullptr;
    if (context == nullptr) {
        return ulna_fail(error, ULNA_INVALID_ARGUMENT, "opening a device needs a context");
    }
    ulna_device *made = ulna_allocate(&context->allocator, sizeof *made);
    if (made == nullptr) {
        return ulna_fail_memory(error);
    }
    *made = (ulna_device){.context = context, .lock = PTHREAD_MUTEX_INITIALIZER};
    ulna_read_options(&made->options, sizeof made->options, options);
    const ulna_status status = prepare(made, error);
    if (status != ULNA_OK) {
        ulna_device_free(made);
        return status;
    }
    *device = made;
    return ULNA_OK;
}

void ulna_device_free(ulna_device *device) {
    if (device == nullptr) {
        return;
    }
    ulna_cl_release_programs(device);
    if (device->queue != nullptr) {
        (void)device->api->release_queue(device->queue);
    }
    if (device->handle != nullptr) {
        (void)device->api->release_context(device->handle);
    }
    ulna_device_list_free((ulna_device_list *)device->survey);
    pthread_mutex_destroy(&device->lock);
    ulna_release(&device->context->allocator, device);
}

const ulna_device_info *ulna_device_describe(const ulna_device *device) {
    return device->info;
}
