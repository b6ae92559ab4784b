/* Opening an OpenCL library, and putting its error codes into words. */
#include "backends/opencl/api.h"

#include <dlfcn.h>
#include <string.h>
#include <sys/auxv.h>

#include "base/arithmetic.h"

#define SYMBOL(member, name) {offsetof(ulna_cl_api, member), name}

static const struct {
    size_t offset;
    const char *name;
} SYMBOLS[] = {
    SYMBOL(get_platforms, "clGetPlatformIDs"),
    SYMBOL(get_platform_info, "clGetPlatformInfo"),
    SYMBOL(get_devices, "clGetDeviceIDs"),
    SYMBOL(get_device_info, "clGetDeviceInfo"),
    SYMBOL(create_context, "clCreateContext"),
    SYMBOL(release_context, "clReleaseContext"),
    SYMBOL(create_queue, "clCreateCommandQueue"),
    SYMBOL(release_queue, "clReleaseCommandQueue"),
    SYMBOL(create_buffer, "clCreateBuffer"),
    SYMBOL(create_image, "clCreateImage"),
    SYMBOL(create_sub_buffer, "clCreateSubBuffer"),
    SYMBOL(find_extension, "clGetExtensionFunctionAddressForPlatform"),
    SYMBOL(retain_memory, "clRetainMemObject"),
    SYMBOL(release_memory, "clReleaseMemObject"),
    SYMBOL(create_program, "clCreateProgramWithSource"),
    SYMBOL(load_program, "clCreateProgramWithBinary"),
    SYMBOL(build_program, "clBuildProgram"),
    SYMBOL(get_program_info, "clGetProgramInfo"),
    SYMBOL(get_build_info, "clGetProgramBuildInfo"),
    SYMBOL(release_program, "clReleaseProgram"),
    SYMBOL(create_kernel, "clCreateKernel"),
    SYMBOL(get_kernel_info, "clGetKernelWorkGroupInfo"),
    SYMBOL(set_argument, "clSetKernelArg"),
    SYMBOL(release_kernel, "clReleaseKernel"),
    SYMBOL(launch, "clEnqueueNDRangeKernel"),
    SYMBOL(read, "clEnqueueReadBuffer"),
    SYMBOL(write, "clEnqueueWriteBuffer"),
    SYMBOL(map, "clEnqueueMapBuffer"),
    SYMBOL(unmap, "clEnqueueUnmapMemObject"),
    SYMBOL(finish, "clFinish"),
    SYMBOL(get_event_time, "clGetEventProfilingInfo"),
    SYMBOL(release_event, "clReleaseEvent"),
};

ulna_status ulna_cl_load(const char *library, ulna_cl_api *api, ulna_error *error) {
    /* With no loader of its own, a program would bring in the system's C library beside the one
     * that it holds, and crash unless the two are of one version. */
    if (getauxval(AT_BASE) == 0) {
        return ulna_fail(error, ULNA_DEVICE_ERROR,
                         "this program is linked statically, so it cannot load %.200s", library);
    }
    void *handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
    if (handle == nullptr) {
        return ulna_fail(error, ULNA_DEVICE_ERROR, "%.200s", dlerror());
    }
    for (size_t index = 0; index < ULNA_COUNT(SYMBOLS); index++) {
        void *function = dlsym(handle, SYMBOLS[index].name);
        if (function == nullptr) {
            return ulna_fail(error, ULNA_DEVICE_ERROR, "%.200s lacks OpenCL 1.2's %s", library,
                             SYMBOLS[index].name);
        }
        memcpy((char *)api + SYMBOLS[index].offset, &function, sizeof function);
    }
    return ULNA_OK;
}

ulna_status ulna_cl_check(int32_t code, const char *doing, ulna_error *error) {
    switch (code) {
    case CL_SUCCESS:
        return ULNA_OK;
    case CL_MEM_OBJECT_ALLOCATION_FAILURE:
    case CL_INVALID_BUFFER_SIZE:
        return ulna_fail(
            error, ULNA_OUT_OF_MEMORY,
            "%s: the device is out of memory; try smaller inputs or the precision fp16", doing);
    case CL_OUT_OF_HOST_MEMORY:
        return ulna_fail(error, ULNA_OUT_OF_MEMORY, "%s: the OpenCL driver is out of memory",
                         doing);
    case CL_OUT_OF_RESOURCES:
        return ulna_fail(error, ULNA_DEVICE_ERROR,
                         "%s: the device ran out of resources or was lost; open it anew", doing);
    default:
        return ulna_fail(error, ULNA_DEVICE_ERROR, "%s: the OpenCL driver gave error %d", doing,
                         (int)code);
    }
}
