/* Finding OpenCL devices, saying why there are none, and choosing one. */
#include "backends/opencl/discovery.h"

#include <stdlib.h>
#include <string.h>

#include "base/arithmetic.h"

enum { MOST_PLATFORMS = 16, NAME_SIZE = 256, LEAST_PARAMETER_SIZE = 1024 };

/* The loader of installable drivers, and then the drivers that boards and phones ship alone. */
static const char *const LIBRARIES[] = {"libOpenCL.so.1", "libOpenCL.so", "libmali.so.1",
                                        "libmali.so", "libGLES_mali.so"};

/* In order of preference. */
static const struct {
    uint64_t type;
    const char *name;
} KINDS[] = {{CL_DEVICE_TYPE_GPU, "gpu"},
             {CL_DEVICE_TYPE_ACCELERATOR, "accelerator"},
             {CL_DEVICE_TYPE_CPU, "cpu"},
             {UINT64_MAX, "other"}};

uint64_t ulna_cl_device_number(const ulna_cl_api *api, cl_device_id id, uint32_t property) {
    uint64_t number = 0; /* little-endian, so a narrower property lands in its low bytes */
    return api->get_device_info(id, property, sizeof number, &number, nullptr) == CL_SUCCESS
               ? number
               : 0;
}

static const char *keep(ulna_cl_survey *survey, const char *text) {
    const char *kept = ulna_region_text(&survey->region, text, strlen(text));
    survey->is_out_of_memory |= kept == nullptr;
    return kept == nullptr ? "" : kept;
}

const char *ulna_cl_device_text(ulna_cl_survey *survey, cl_device_id id, uint32_t property) {
    size_t size = 0;
    if (survey->api.get_device_info(id, property, 0, nullptr, &size) != CL_SUCCESS) {
        return "";
    }
    char *text = ulna_region_array(&survey->region, size + 1, 1);
    survey->is_out_of_memory |= text == nullptr;
    const bool is_read = text != nullptr && survey->api.get_device_info(id, property, size, text,
                                                                        nullptr) == CL_SUCCESS;
    return is_read ? text : "";
}

static const char *refusal_of(ulna_cl_survey *survey, cl_device_id id, const char *version) {
    const ulna_cl_api *api = &survey->api;
    if (strncmp(version, "OpenCL 1.0", 10) == 0 || strncmp(version, "OpenCL 1.1", 10) == 0) {
        return "its OpenCL is older than 1.2";
    }
    if (ulna_cl_device_number(api, id, CL_DEVICE_AVAILABLE) == 0) {
        return "its driver says that it is not available";
    }
    if (ulna_cl_device_number(api, id, CL_DEVICE_COMPILER_AVAILABLE) == 0) {
        return "its driver has no compiler";
    }
    if (ulna_cl_device_number(api, id, CL_DEVICE_ENDIAN_LITTLE) == 0) {
        return "it is big-endian";
    }
    if (ulna_cl_device_number(api, id, CL_DEVICE_MAX_PARAMETER_SIZE) < LEAST_PARAMETER_SIZE) {
        return "its kernels take less than 1024 bytes of arguments";
    }
    const bool has_longs =
        strcmp(ulna_cl_device_text(survey, id, CL_DEVICE_PROFILE), "FULL_PROFILE") == 0 ||
        strstr(ulna_cl_device_text(survey, id, CL_DEVICE_EXTENSIONS), "cles_khr_int64") != nullptr;
    return has_longs ? nullptr : "it has no 64-bit integers";
}

static void add_device(ulna_cl_survey *survey, cl_device_id id, const char *platform) {
    const ulna_cl_api *api = &survey->api;
    const uint64_t type = ulna_cl_device_number(api, id, CL_DEVICE_TYPE);
    size_t kind = 0;
    while (kind + 1 < ULNA_COUNT(KINDS) && (KINDS[kind].type & type) == 0) {
        kind++;
    }
    const char *version = ulna_cl_device_text(survey, id, CL_DEVICE_VERSION);
    survey->ids[survey->list.count] = id;
    survey->infos[survey->list.count++] = (ulna_device_info){
        .name = ulna_cl_device_text(survey, id, CL_DEVICE_NAME),
        .kind = KINDS[kind].name,
        .platform = platform,
        .version = version,
        .driver = ulna_cl_device_text(survey, id, CL_DRIVER_VERSION),
        .memory_size = ulna_cl_device_number(api, id, CL_DEVICE_GLOBAL_MEM_SIZE),
        .compute_units = (size_t)ulna_cl_device_number(api, id, CL_DEVICE_MAX_COMPUTE_UNITS),
        .refusal = refusal_of(survey, id, version)};
}

static void add_platform(ulna_cl_survey *survey, cl_platform_id platform) {
    char name[NAME_SIZE] = "";
    (void)survey->api.get_platform_info(platform, CL_PLATFORM_NAME, sizeof name - 1, name, nullptr);
    cl_device_id ids[ULNA_CL_MOST_DEVICES];
    uint32_t count = 0;
    if (survey->api.get_devices(platform, UINT32_MAX, ULNA_CL_MOST_DEVICES, ids, &count) !=
        CL_SUCCESS) {
        return;
    }
    for (size_t index = 0; index < count && survey->list.count < ULNA_CL_MOST_DEVICES; index++) {
        add_device(survey, ids[index], keep(survey, name));
    }
}

/* Marks the default device. Returns whether it is a GPU. */
static bool mark_default(ulna_cl_survey *survey) {
    for (size_t kind = 0; kind < ULNA_COUNT(KINDS); kind++) {
        for (ulna_device_info *info = survey->infos; info < survey->infos + survey->list.count;
             info++) {
            if (info->kind == KINDS[kind].name && info->refusal == nullptr) {
                info->is_default = true;
                return kind == 0;
            }
        }
    }
    return false;
}

/* Lists the library's devices, and fails unless a usable GPU is among them. */
static ulna_status survey_library(ulna_cl_survey *survey, const char *library,
                                  ulna_error *problem) {
    survey->list.library = keep(survey, library);
    survey->list.count = 0;
    cl_platform_id platforms[MOST_PLATFORMS];
    uint32_t count = 0;
    if (survey->api.get_platforms(MOST_PLATFORMS, platforms, &count) != CL_SUCCESS || count == 0) {
        return ulna_fail(
            problem, ULNA_DEVICE_ERROR,
            "%.200s knows of no driver; install the GPU's OpenCL driver, which puts "
            "an .icd file in /etc/OpenCL/vendors, or set ULNA_OPENCL_LIBRARY to its path",
            library);
    }
    for (size_t index = 0; index < ulna_min_size(count, MOST_PLATFORMS); index++) {
        add_platform(survey, platforms[index]);
    }
    return mark_default(survey)
               ? ULNA_OK
               : ulna_fail(
                     problem, ULNA_DEVICE_ERROR,
                     "the drivers behind %.200s offer no usable GPU; install the GPU's OpenCL "
                     "driver, and check that this user may open its node (/dev/mali0, "
                     "/dev/kgsl-3d0, /dev/dri/renderD128 or /dev/nvidia0)",
                     library);
}

/* Takes the first library that has a GPU, or else the first that opens. */
static void find_devices(ulna_cl_survey *survey) {
    const char *named = secure_getenv("ULNA_OPENCL_LIBRARY");
    const bool is_named = named != nullptr && named[0] != '\0';
    const char *const *libraries = is_named ? &named : LIBRARIES;
    const char *first_opened = nullptr;
    ulna_error problem = {ULNA_OK};
    for (size_t index = 0; index < (is_named ? 1 : ULNA_COUNT(LIBRARIES)); index++) {
        if (ulna_cl_load(libraries[index], &survey->api, index == 0 ? &problem : nullptr) !=
            ULNA_OK) {
            continue;
        }
        if (survey_library(survey, libraries[index], nullptr) == ULNA_OK) {
            return;
        }
        first_opened = first_opened == nullptr ? libraries[index] : first_opened;
    }
    if (first_opened == nullptr) {
        ulna_error_prefix(&problem, "no OpenCL library could be opened; install the GPU's OpenCL "
                                    "driver, or set ULNA_OPENCL_LIBRARY to its path");
    } else if (ulna_cl_load(first_opened, &survey->api, &problem) == ULNA_OK) {
        (void)survey_library(survey, first_opened, &problem);
    }
    survey->list.problem = keep(survey, problem.message);
}

ulna_status ulna_list_devices(const ulna_context *context, ulna_device_list **list,
                              ulna_error *error) {
    *list = nullptr;
    const ulna_allocator allocator =
        context == nullptr ? ulna_system_allocator() : context->allocator;
    ulna_cl_survey *survey = ulna_allocate_zeroed(&allocator, 1, sizeof *survey);
    if (survey == nullptr) {
        return ulna_fail_memory(error);
    }
    survey->allocator = allocator;
    survey->region.allocator = &survey->allocator;
    survey->list.devices = survey->infos;
    find_devices(survey);
    if (survey->is_out_of_memory) {
        ulna_device_list_free(&survey->list);
        return ulna_fail_memory(error);
    }
    *list = &survey->list;
    return ULNA_OK;
}

void ulna_device_list_free(ulna_device_list *list) {
    if (list != nullptr) {
        ulna_cl_survey *survey = (ulna_cl_survey *)list;
        const ulna_allocator allocator = survey->allocator;
        ulna_region_clear(&survey->region);
        ulna_release(&allocator, survey);
    }
}

static bool is_wanted(const ulna_device_info *info, size_t index, const char *wanted) {
    if (wanted[0] == '\0') {
        return info->is_default;
    }
    /* A longer number is part of a name, as in "Adreno 650". */
    if (strlen(wanted) <= 2 && strspn(wanted, "0123456789") == strlen(wanted)) {
        return strtoul(wanted, nullptr, 10) == index;
    }
    return strcasecmp(info->kind, wanted) == 0 || strcasestr(info->name, wanted) != nullptr;
}

ulna_status ulna_cl_choose_device(const ulna_cl_survey *survey, const char *wanted, size_t *index,
                                  ulna_error *error) {
    const ulna_device_info *refused = nullptr;
    for (*index = 0; *index < survey->list.count; ++*index) {
        const ulna_device_info *info = &survey->infos[*index];
        if (is_wanted(info, *index, wanted)) {
            if (info->refusal == nullptr) {
                return ULNA_OK;
            }
            refused = info;
        }
    }
    if (refused != nullptr) {
        return ulna_fail(error, ULNA_DEVICE_ERROR, "the OpenCL device '%.200s' cannot be used: %s",
                         refused->name, refused->refusal);
    }
    const char *reason =
        survey->list.problem == nullptr ? "`ulna devices` lists them" : survey->list.problem;
    return wanted[0] == '\0'
               ? ulna_fail(error, ULNA_DEVICE_ERROR, "there is no OpenCL device: %s", reason)
               : ulna_fail(error, ULNA_DEVICE_ERROR, "there is no OpenCL device '%.100s': %s",
                           wanted, reason);
}
