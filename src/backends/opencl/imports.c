/* Device buffers on memory that exists already: another buffer's, the caller's, or a dma-buf. */
#include <string.h>

#include "backends/opencl/device.h"

enum {
    CL_DEVICE_PLATFORM = 0x1031,
    CL_BUFFER_CREATE_TYPE_REGION = 0x1220,
    CL_IMPORT_TYPE_ARM = 0x40B2,
    CL_IMPORT_TYPE_DMA_BUF_ARM = 0x40B4,
};

/* Takes over the memory that a call to the driver has just made, unless that failed. */
static ulna_status adopt(ulna_device_buffer made, int32_t code, ulna_device_buffer **buffer,
                         ulna_error *error) {
    ULNA_TRY(ulna_cl_check(code, "making a device buffer on existing memory", error));
    *buffer = ulna_allocate(&made.device->context->allocator, sizeof made);
    if (*buffer == nullptr) {
        ulna_cl_release(made.device, &made.memory);
        return ulna_fail_memory(error);
    }
    if (made.whole != nullptr) {
        (void)made.device->api->retain_memory(made.whole);
    }
    **buffer = made;
    return ULNA_OK;
}

ulna_status ulna_device_buffer_view(const ulna_device_buffer *whole, size_t offset, size_t size,
                                    ulna_device_buffer **view, ulna_error *error) {
    ulna_device *device = whole->device;
    *view = nullptr;
    if (size == 0 || offset > whole->size || size > whole->size - offset ||
        offset % device->buffer_alignment != 0) {
        return ulna_fail(error, ULNA_INVALID_ARGUMENT,
                         "a view must have some bytes, lie within its buffer's %zu and start at a "
                         "multiple of %zu; this has %zu at %zu",
                         whole->size, device->buffer_alignment, size, offset);
    }
    /* OpenCL has no parts of parts. */
    ulna_device_buffer made = {.device = device,
                               .size = size,
                               .whole = whole->whole != nullptr ? whole->whole : whole->memory,
                               .offset = whole->offset + offset};
    const size_t region[] = {made.offset, size};
    int32_t code = CL_SUCCESS;
    made.memory =
        device->api->create_sub_buffer(made.whole, 0, CL_BUFFER_CREATE_TYPE_REGION, region, &code);
    return adopt(made, code, view, error);
}

static ulna_status check_import(const ulna_device *device, bool has_memory, ulna_error *error) {
    return device != nullptr && has_memory
               ? ULNA_OK
               : ulna_fail(error, ULNA_INVALID_ARGUMENT,
                           "an import needs a device, and memory of at least one byte");
}

ulna_status ulna_device_buffer_import(ulna_device *device, void *memory, size_t size,
                                      ulna_device_buffer **buffer, ulna_error *error) {
    *buffer = nullptr;
    ULNA_TRY(check_import(device, memory != nullptr && size > 0, error));
    if ((uintptr_t)memory % ULNA_ALIGNMENT != 0) {
        return ulna_fail(error, ULNA_INVALID_ARGUMENT,
                         "imported memory must be aligned to %d bytes", ULNA_ALIGNMENT);
    }
    ulna_device_buffer made = {.device = device, .size = size};
    int32_t code = CL_SUCCESS;
    made.memory = device->api->create_buffer(
        device->handle, CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR, size, memory, &code);
    return adopt(made, code, buffer, error);
}

/* The driver's clImportMemoryARM, if it takes dma-bufs. */
static void *find_importer(const ulna_device *device) {
    enum { MOST_EXTENSION_BYTES = 16384 };
    char extensions[MOST_EXTENSION_BYTES] = "";
    cl_platform_id platform = nullptr;
    const ulna_cl_api *api = device->api;
    (void)api->get_device_info(device->id, CL_DEVICE_EXTENSIONS, sizeof extensions - 1, extensions,
                               nullptr);
    (void)api->get_device_info(device->id, CL_DEVICE_PLATFORM, sizeof(cl_platform_id), &platform,
                               nullptr);
    return platform != nullptr && strstr(extensions, "cl_arm_import_memory_dma_buf") != nullptr
               ? api->find_extension(platform, "clImportMemoryARM")
               : nullptr;
}

ulna_status ulna_device_buffer_import_dma_buf(ulna_device *device, int descriptor, size_t size,
                                              ulna_device_buffer **buffer, ulna_error *error) {
    static const intptr_t PROPERTIES[] = {CL_IMPORT_TYPE_ARM, CL_IMPORT_TYPE_DMA_BUF_ARM, 0};
    *buffer = nullptr;
    ULNA_TRY(check_import(device, descriptor >= 0 && size > 0, error));
    void *symbol = find_importer(device);
    if (symbol == nullptr) {
        return ulna_fail(
            error, ULNA_UNSUPPORTED,
            "'%.200s' cannot import a dma-buf; map it with mmap and import that memory",
            device->info->name);
    }
    cl_mem (*import)(cl_context, uint64_t, const intptr_t *, void *, size_t, int32_t *) = nullptr;
    memcpy(&import, &symbol, sizeof import);
    ulna_device_buffer made = {.device = device, .size = size};
    int32_t code = CL_SUCCESS;
    made.memory = import(device->handle, CL_MEM_READ_WRITE, PROPERTIES, &descriptor, size, &code);
    return adopt(made, code, buffer, error);
}
