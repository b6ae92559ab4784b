/* Device memory, and the buffers in which callers keep inputs and outputs there. */
#include "backends/opencl/device.h"
#include "base/arithmetic.h"

ulna_status ulna_cl_allocate(const ulna_device *device, size_t size, const void *contents,
                             cl_mem *memory, ulna_error *error) {
    if (size > device->most_buffer_size) {
        return ulna_fail(error, ULNA_OUT_OF_MEMORY,
                         "%zu bytes of device memory are needed in one piece, and '%.200s' allows "
                         "%zu; try smaller inputs or the precision fp16",
                         size, device->info->name, device->most_buffer_size);
    }
    const unsigned flags = CL_MEM_READ_WRITE | (contents != nullptr ? CL_MEM_COPY_HOST_PTR : 0) |
                           (device->is_unified ? CL_MEM_ALLOC_HOST_PTR : 0);
    int32_t code = CL_SUCCESS;
    *memory = device->api->create_buffer(device->handle, flags, ulna_max_size(size, 1),
                                         (void *)contents, &code);
    return ulna_cl_check(code, "allocating device memory", error);
}

void ulna_cl_release(const ulna_device *device, cl_mem *memory) {
    if (*memory != nullptr) {
        (void)device->api->release_memory(*memory);
        *memory = nullptr;
    }
}

ulna_status ulna_device_buffer_create(ulna_device *device, size_t size, ulna_device_buffer **buffer,
                                      ulna_error *error) {
    *buffer = nullptr;
    if (device == nullptr) {
        return ulna_fail(
            error, ULNA_INVALID_ARGUMENT,
            "a device buffer needs a device; list `opencl` among the plan's back ends");
    }
    ulna_device_buffer *made = ulna_allocate(&device->context->allocator, sizeof *made);
    if (made == nullptr) {
        return ulna_fail_memory(error);
    }
    *made = (ulna_device_buffer){.device = device, .size = size};
    const ulna_status status = ulna_cl_allocate(device, size, nullptr, &made->memory, error);
    if (status != ULNA_OK) {
        ulna_device_buffer_free(made);
        return status;
    }
    *buffer = made;
    return ULNA_OK;
}

void ulna_device_buffer_free(ulna_device_buffer *buffer) {
    if (buffer == nullptr) {
        return;
    }
    while (buffer->map_count > 0) {
        (void)ulna_device_buffer_unmap(buffer, nullptr);
    }
    ulna_cl_release(buffer->device, &buffer->memory);
    ulna_cl_release(buffer->device, &buffer->whole);
    ulna_release(&buffer->device->context->allocator, buffer);
}

size_t ulna_device_buffer_size(const ulna_device_buffer *buffer) {
    return buffer->size;
}

void *ulna_device_buffer_handle(const ulna_device_buffer *buffer) {
    return buffer->memory;
}

ulna_status ulna_device_buffer_map(ulna_device_buffer *buffer, void **data, ulna_error *error) {
    const ulna_device *device = buffer->device;
    *data = nullptr;
    if (buffer->map_count == 0) {
        int32_t code = CL_SUCCESS;
        buffer->mapped =
            device->api->map(device->queue, buffer->memory, true, CL_MAP_READ | CL_MAP_WRITE, 0,
                             ulna_max_size(buffer->size, 1), 0, nullptr, nullptr, &code);
        ULNA_TRY(ulna_cl_check(code, "mapping a device buffer", error));
    }
    buffer->map_count++;
    *data = buffer->mapped;
    return ULNA_OK;
}

ulna_status ulna_device_buffer_unmap(ulna_device_buffer *buffer, ulna_error *error) {
    const ulna_device *device = buffer->device;
    if (buffer->map_count == 0) {
        return ulna_fail(error, ULNA_INVALID_ARGUMENT, "the device buffer is not mapped");
    }
    if (--buffer->map_count > 0) {
        return ULNA_OK;
    }
    const int32_t code =
        device->api->unmap(device->queue, buffer->memory, buffer->mapped, 0, nullptr, nullptr);
    return ulna_cl_check(code == CL_SUCCESS ? device->api->finish(device->queue) : code,
                         "unmapping a device buffer", error);
}
