/* Finding OpenCL devices, and choosing one. */
#ifndef ULNA_BACKENDS_OPENCL_DISCOVERY_H
#define ULNA_BACKENDS_OPENCL_DISCOVERY_H

#include "backends/opencl/api.h"
#include "base/context.h"
#include "base/memory.h"

enum { ULNA_CL_MOST_DEVICES = 64 };

/* What a public list of devices is the start of. */
typedef struct ulna_cl_survey {
    ulna_device_list list;
    ulna_allocator allocator;
    ulna_region region;
    bool is_out_of_memory;
    ulna_cl_api api;
    ulna_device_info infos[ULNA_CL_MOST_DEVICES];
    cl_device_id ids[ULNA_CL_MOST_DEVICES];
} ulna_cl_survey;

/* A property of up to 64 bits; 0 if the device lacks it. */
uint64_t ulna_cl_device_number(const ulna_cl_api *api, cl_device_id id, uint32_t property);

/* A property that lives as long as the survey; "" if the device lacks it. */
const char *ulna_cl_device_text(ulna_cl_survey *survey, cl_device_id id, uint32_t property);

/* The usable device that ulna_device_options.device names. */
ulna_status ulna_cl_choose_device(const ulna_cl_survey *survey, const char *wanted, size_t *index,
                                  ulna_error *error);

#endif
