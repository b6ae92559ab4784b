/* Device buffers on existing memory. They need a device, so they run only with ULNA_TEST_OPENCL. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "backends/opencl/device.h"
#include "support/graphs.h"

enum { PAGE = 4096, COUNT = PAGE / sizeof(float) };

typedef struct rig {
    ulna_model *model;
    ulna_plan *plan;
    ulna_session *session;
    ulna_device *device;
} rig;

/* Its model negates a page of floats. */
static int set_up(void **state) {
    static rig made;
    ulna_builder *builder = graph_start();
    ulna_value *x = graph_floats(builder, COUNT);
    ulna_add_output(builder,
                    ulna_emit_unary(builder, (ulna_unary_attributes){ULNA_NEGATE}, x, nullptr),
                    nullptr);
    const ulna_plan_options options = {.size = sizeof options, .backends = "opencl"};
    assert_int_equal(ulna_builder_finish(builder, &made.model, nullptr), ULNA_OK);
    assert_int_equal(ulna_plan_create(made.model, &options, &made.plan, nullptr), ULNA_OK);
    assert_int_equal(ulna_session_create(made.plan, &made.session, nullptr), ULNA_OK);
    made.device = ulna_plan_device(made.plan);
    *state = &made;
    return 0;
}

static int tear_down(void **state) {
    const rig *self = *state;
    ulna_session_free(self->session);
    ulna_plan_free(self->plan);
    ulna_model_free(self->model);
    return 0;
}

static void count_up(float *numbers) {
    for (size_t index = 0; index < COUNT; index++) {
        numbers[index] = (float)index + 1;
    }
}

static void expect_negated(const float *numbers) {
    for (size_t index = 0; index < COUNT; index++) {
        assert_true(numbers[index] == -(float)index - 1);
    }
}

static float *mapped(ulna_device_buffer *buffer) {
    void *data = nullptr;
    assert_int_equal(ulna_device_buffer_map(buffer, &data, nullptr), ULNA_OK);
    return data;
}

/* With no output buffer the result is on the host. */
static void run(const rig *self, ulna_device_buffer *input, ulna_device_buffer *output) {
    const ulna_run_options options = {
        .size = sizeof options, .device_inputs = &input, .device_outputs = &output};
    const ulna_tensor x = {.shape = {1, {COUNT}}};
    assert_int_equal(ulna_session_run(self->session, &x, 1, &options, nullptr), ULNA_OK);
}

static void a_run_reads_and_writes_views_of_one_buffer(void **state) {
    const rig *self = *state;
    const size_t page = PAGE;
    ulna_device_buffer *whole = nullptr;
    ulna_device_buffer *views[3];
    ulna_error error;
    assert_int_equal(ulna_device_buffer_create(self->device, 3 * page, &whole, nullptr), ULNA_OK);
    count_up(mapped(whole));
    assert_int_equal(ulna_device_buffer_unmap(whole, nullptr), ULNA_OK);
    assert_int_equal(ulna_device_buffer_view(whole, 0, page, &views[0], nullptr), ULNA_OK);
    assert_int_equal(ulna_device_buffer_view(whole, page, 2 * page, &views[1], nullptr), ULNA_OK);
    assert_int_equal(ulna_device_buffer_view(views[1], page, page, &views[2], nullptr), ULNA_OK);
    run(self, views[0], views[2]);
    expect_negated(mapped(whole) + 2 * (size_t)COUNT);

    ulna_device_buffer *refused = nullptr;
    assert_int_equal(ulna_device_buffer_view(whole, 4, 4, &refused, &error), ULNA_INVALID_ARGUMENT);
    assert_non_null(strstr(error.message, "start at a multiple of"));
    assert_int_equal(ulna_device_buffer_view(views[0], page, 1, &refused, nullptr),
                     ULNA_INVALID_ARGUMENT);
    ulna_device_buffer_free(whole);
    expect_negated(mapped(views[2]));
    for (size_t index = 0; index < ULNA_COUNT(views); index++) {
        ulna_device_buffer_free(views[index]);
    }
}

static void imported_memory_is_used_where_it_lies(void **state) {
    const rig *self = *state;
    float *memory = aligned_alloc(PAGE, 2 * (size_t)PAGE);
    ulna_device_buffer *buffers[2];
    count_up(memory);
    assert_int_equal(ulna_device_buffer_import(self->device, memory + 1, PAGE, buffers, nullptr),
                     ULNA_INVALID_ARGUMENT);
    for (size_t index = 0; index < ULNA_COUNT(buffers); index++) {
        assert_int_equal(ulna_device_buffer_import(self->device, memory + index * COUNT, PAGE,
                                                   &buffers[index], nullptr),
                         ULNA_OK);
    }
    run(self, buffers[0], buffers[1]);
    assert_ptr_equal(mapped(buffers[1]), memory + COUNT);
    expect_negated(memory + COUNT);
    ulna_device_buffer_free(buffers[0]);
    ulna_device_buffer_free(buffers[1]);
    free(memory);
}

/* ---- A stand-in for a Mali driver's extension, which maps the descriptor ---- */

static const ulna_cl_api *real_api;
static void *imported_page;

static cl_mem import_memory(cl_context context, uint64_t flags, const intptr_t *properties,
                            void *descriptor, size_t size, int32_t *code) {
    static const intptr_t DMA_BUF[] = {0x40B2, 0x40B4, 0};
    assert_memory_equal(properties, DMA_BUF, sizeof DMA_BUF);
    imported_page = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, *(int *)descriptor, 0);
    return real_api->create_buffer(context, flags | CL_MEM_USE_HOST_PTR, size, imported_page, code);
}

static void *find_extension(cl_platform_id platform, const char *name) {
    (void)platform;
    assert_string_equal(name, "clImportMemoryARM");
    return (void *)import_memory;
}

static const char *extensions;

static int32_t get_device_info(cl_device_id id, uint32_t name, size_t size, void *value,
                               size_t *needed) {
    if (name != CL_DEVICE_EXTENSIONS) {
        return real_api->get_device_info(id, name, size, value, needed);
    }
    memcpy(value, extensions, strlen(extensions) + 1);
    return CL_SUCCESS;
}

static void a_dma_buf_is_imported_where_the_driver_can(void **state) {
    const rig *self = *state;
    float numbers[COUNT];
    count_up(numbers);
    const int descriptor = memfd_create("frame", 0);
    assert_int_equal(write(descriptor, numbers, sizeof numbers), sizeof numbers);
    real_api = self->device->api;
    ulna_cl_api api = *real_api;
    api.get_device_info = get_device_info;
    api.find_extension = find_extension;
    self->device->api = &api;
    ulna_device_buffer *buffer = nullptr;
    extensions = "cl_arm_import_memory cl_arm_import_memory_host";
    assert_int_equal(
        ulna_device_buffer_import_dma_buf(self->device, descriptor, PAGE, &buffer, nullptr),
        ULNA_UNSUPPORTED);
    extensions = "cl_arm_import_memory cl_arm_import_memory_dma_buf";
    assert_int_equal(
        ulna_device_buffer_import_dma_buf(self->device, descriptor, PAGE, &buffer, nullptr),
        ULNA_OK);
    self->device->api = real_api;
    run(self, buffer, nullptr);
    expect_negated(ulna_session_output(self->session, 0)->data);
    ulna_device_buffer_free(buffer);
    munmap(imported_page, PAGE);
    close(descriptor);
}

int main(void) {
    enum { SKIPPED = 77 };
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_run_reads_and_writes_views_of_one_buffer),
        cmocka_unit_test(imported_memory_is_used_where_it_lies),
        cmocka_unit_test(a_dma_buf_is_imported_where_the_driver_can),
    };
    return getenv("ULNA_TEST_OPENCL") == nullptr ? SKIPPED
                                                 : cmocka_run_group_tests(tests, set_up, tear_down);
}
