/* Trying the tensor cores before they are trusted. */
#include "backends/opencl/compiler.h"
#include "graph/elements.h"

enum { WARP = 32, HALVES = 16 * 16, SUMS_A_LANE = 4 };

static const char PREAMBLE[] =
    "#define WIDTH 1\n#define HAS_PTX 1\n#define GROUP 32\n#define CHUNKS 4\n"
    "#define CORE HALVES\n#define SUM_TYPE float\n";

static ulna_status launch(const ulna_device *device, cl_kernel kernel, cl_mem buffers[2],
                          ulna_error *error) {
    const ulna_cl_api *api = device->api;
    uint16_t halves[HALVES];
    int32_t matches[WARP] = {};
    for (int index = 0; index < HALVES; index++) {
        halves[index] = ulna_float16_encode(index * index % 23 - 11);
    }
    ULNA_TRY(ulna_cl_allocate(device, sizeof halves, halves, &buffers[0], error));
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

ulna_status ulna_cl_check_tensor_cores(ulna_device *device, ulna_error *error) {
    const ulna_cl_source source = {
        {PREAMBLE, ulna_cl_tensors_source, ulna_cl_fragments_source, ulna_cl_check_source}};
    cl_kernel kernel = nullptr;
    ULNA_TRY(ulna_cl_create_kernel(device, &source, &kernel, error));
    cl_mem buffers[2] = {nullptr, nullptr};
    const ulna_status status = launch(device, kernel, buffers, error);
    ulna_cl_release(device, &buffers[0]);
    ulna_cl_release(device, &buffers[1]);
    (void)device->api->release_kernel(kernel);
    return status;
}
