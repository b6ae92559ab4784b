/* Trying the tensor cores before they are trusted. */
#include <stdio.h>

#include "backends/opencl/compiler.h"
#include "graph/elements.h"

enum { WARP = 32, SUMS_A_LANE = 4, PREAMBLE_SIZE = 256 };

ulna_type ulna_cl_core_type(ulna_cl_core core) {
    return core >= ULNA_CL_SIGNED_BYTES ? ULNA_INT8
           : core == ULNA_CL_HALVES     ? ULNA_FLOAT16
                                        : ULNA_FLOAT32;
}

static ulna_status launch(const ulna_device *device, ulna_cl_core core, cl_kernel kernel,
                          cl_mem buffers[2], ulna_error *error) {
    const ulna_cl_api *api = device->api;
    float chunks[WARP * ULNA_CL_CHUNK_SIZE / sizeof(float)];
    const ulna_tensor tile = {.type = ulna_cl_core_type(core), .data = chunks};
    for (size_t index = 0; index < sizeof chunks / ulna_type_size(tile.type); index++) {
        ulna_tensor_set(&tile, index, (double)(index * index % 23) - 11);
    }
    int32_t matches[WARP] = {};
    ULNA_TRY(ulna_cl_allocate(device, sizeof chunks, chunks, &buffers[0], error));
    ULNA_TRY(ulna_cl_allocate(device, sizeof matches, matches, &buffers[1], error));
    const size_t size = WARP;
    int32_t code = CL_SUCCESS;
    for (uint32_t index = 0; index < 2 && code == CL_SUCCESS; index++) {
        code = api->set_argument(kernel, index, sizeof(cl_mem), &buffers[index]);
    }
    code = code != CL_SUCCESS
               ? code
               : api->launch(device->queue, kernel, 1, nullptr, &size, &size, 0, nullptr, nullptr);
    code = code != CL_SUCCESS ? code
                              : api->read(device->queue, buffers[1], true, 0, sizeof matches,
                                          matches, 0, nullptr, nullptr);
    ULNA_TRY(ulna_cl_check(code, "running it", error));
    for (size_t lane = 0; lane < WARP; lane++) {
        if (matches[lane] != SUMS_A_LANE) {
            return ulna_fail(error, ULNA_DEVICE_ERROR, "its sums are wrong");
        }
    }
    return ULNA_OK;
}

static ulna_status check(ulna_device *device, ulna_cl_core core, ulna_error *error) {
    char preamble[PREAMBLE_SIZE];
    (void)snprintf(preamble, sizeof preamble,
                   "#define WIDTH 1\n#define HAS_PTX 1\n#define GROUP 32\n#define CHUNKS 4\n"
                   "#define CORE %d\n#define SUM_TYPE %s\n",
                   (int)core, core >= ULNA_CL_SIGNED_BYTES ? "int" : "float");
    const ulna_cl_source source = {
        {preamble, ulna_cl_tensors_source, ulna_cl_fragments_source, ulna_cl_check_source}};
    cl_kernel kernel = nullptr;
    ULNA_TRY(ulna_cl_create_kernel(device, &source, &kernel, error));
    cl_mem buffers[2] = {nullptr, nullptr};
    const ulna_status status = launch(device, core, kernel, buffers, error);
    ulna_cl_release(device, &buffers[0]);
    ulna_cl_release(device, &buffers[1]);
    (void)device->api->release_kernel(kernel);
    return status;
}

bool ulna_cl_passes_check(ulna_device *device, ulna_cl_core core) {
    static const char *const NAMES[] = {"", "tf32", "float16", "int8", "uint8"};
    const unsigned bit = 1U << core;
    if (((device->sound_cores | device->faulty_cores) & bit) == 0) {
        ulna_error cause;
        if (check(device, core, &cause) == ULNA_OK) {
            device->sound_cores |= bit;
        } else {
            device->faulty_cores |= bit;
            ulna_log(device->context, ULNA_LOG_WARNING,
                     "opencl falls back to its portable kernels, since the check of the tensor "
                     "cores in %s failed: %s",
                     NAMES[core], cause.message);
        }
    }
    return (device->faulty_cores & bit) == 0;
}
