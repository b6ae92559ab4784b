/* Building programs, and keeping them in memory and in the cache folder. */
#include "backends/opencl/programs.h"

#include <string.h>

#include "backends/opencl/cache.h"

#define KIND "program"

/* Whoever holds its lock is building it, and others wait for that. */
typedef struct ulna_cl_program {
    uint64_t key;
    pthread_mutex_t lock;
    cl_program handle;
    ulna_error failure;
    struct ulna_cl_program *next;
} program;

static uint32_t count_pieces(const ulna_cl_source *source) {
    uint32_t count = 0;
    while (count < ULNA_CL_MOST_PIECES && source->pieces[count] != nullptr) {
        count++;
    }
    return count;
}

uint64_t ulna_cl_source_key(const ulna_cl_source *source) {
    uint64_t key = 0;
    for (uint32_t index = 0; index < count_pieces(source); index++) {
        key = ulna_cl_hash_text(key, source->pieces[index]);
    }
    return key;
}

/* Returns null when memory runs out. */
static program *find_or_add(ulna_device *device, uint64_t key) {
    pthread_mutex_lock(&device->lock);
    program *found = device->programs;
    while (found != nullptr && found->key != key) {
        found = found->next;
    }
    if (found == nullptr) {
        found = ulna_allocate(&device->context->allocator, sizeof *found);
        if (found != nullptr) {
            *found = (program){key, PTHREAD_MUTEX_INITIALIZER, .next = device->programs};
            device->programs = found;
        }
    }
    pthread_mutex_unlock(&device->lock);
    return found;
}

static int32_t build(const ulna_device *device, cl_program handle) {
    return device->api->build_program(handle, 1, &device->id, ULNA_CL_BUILD_OPTIONS, nullptr,
                                      nullptr);
}

static cl_program load(const ulna_device *device, uint64_t key) {
    const ulna_buffer entry = ulna_cl_cache_read(device, KIND, key);
    if (entry.data == nullptr) {
        return nullptr;
    }
    const unsigned char *binary = entry.data;
    cl_program handle = device->api->load_program(device->handle, 1, &device->id, &entry.size,
                                                  &binary, nullptr, nullptr);
    if (handle != nullptr && build(device, handle) != CL_SUCCESS) {
        (void)device->api->release_program(handle);
        handle = nullptr;
    }
    ulna_release(&device->context->allocator, entry.data);
    return handle;
}

static void save(ulna_device *device, const program *built) {
    const ulna_cl_api *api = device->api;
    ulna_buffer entry = {};
    if (device->cache_folder == nullptr ||
        api->get_program_info(built->handle, CL_PROGRAM_BINARY_SIZES, sizeof entry.size,
                              &entry.size, nullptr) != CL_SUCCESS) {
        return;
    }
    entry.data = ulna_allocate(&device->context->allocator, entry.size);
    if (entry.data != nullptr &&
        api->get_program_info(built->handle, CL_PROGRAM_BINARIES, sizeof entry.data, &entry.data,
                              nullptr) == CL_SUCCESS) {
        ulna_cl_cache_write(device, KIND, built->key, entry);
    }
    ulna_release(&device->context->allocator, entry.data);
}

static void explain(const ulna_device *device, cl_program handle, int32_t code,
                    ulna_error *failure) {
    size_t size = 0;
    (void)device->api->get_build_info(handle, device->id, CL_PROGRAM_BUILD_LOG, 0, nullptr, &size);
    char *log = ulna_allocate_zeroed(&device->context->allocator, size + 1, 1);
    if (log != nullptr) {
        (void)device->api->get_build_info(handle, device->id, CL_PROGRAM_BUILD_LOG, size, log,
                                          nullptr);
    }
    ulna_error_set(failure, ULNA_DEVICE_ERROR,
                   "the driver of '%.100s' failed to build a kernel (error %d): %.700s",
                   device->info->name, (int)code, log == nullptr ? "" : log);
    ulna_release(&device->context->allocator, log);
}

static void compile(ulna_device *device, const ulna_cl_source *source, program *made) {
    int32_t code = CL_SUCCESS;
    cl_program handle = device->api->create_program(device->handle, count_pieces(source),
                                                    (const char **)source->pieces, nullptr, &code);
    if (ulna_cl_check(code, "making a program", &made->failure) != ULNA_OK) {
        return;
    }
    code = build(device, handle);
    if (code != CL_SUCCESS) {
        explain(device, handle, code, &made->failure);
        (void)device->api->release_program(handle);
        return;
    }
    made->handle = handle;
    save(device, made);
}

/* With the program's lock held. */
static void make(ulna_device *device, const ulna_cl_source *source, program *made) {
    if (made->handle == nullptr) {
        made->handle = load(device, made->key);
    }
    if (made->handle == nullptr) {
        compile(device, source, made);
    }
}

typedef struct batch {
    ulna_device *device;
    const ulna_cl_source *sources;
} batch;

static void prepare(const void *job, size_t task, size_t thread) {
    (void)thread;
    const batch *all = job;
    program *found = find_or_add(all->device, ulna_cl_source_key(&all->sources[task]));
    if (found != nullptr && pthread_mutex_trylock(&found->lock) == 0) {
        if (found->failure.status == ULNA_OK) {
            make(all->device, &all->sources[task], found);
        }
        pthread_mutex_unlock(&found->lock);
    }
}

void ulna_cl_prepare_programs(ulna_device *device, const ulna_cl_source *sources, size_t count) {
    /* Oclgrind's compiler crashes on two threads, though OpenCL allows that. */
    if (strcmp(device->info->platform, "Oclgrind") == 0) {
        return;
    }
    ulna_thread_pool_run(device->context->pool, prepare, &(batch){device, sources},
                         (uint32_t)count);
}

ulna_status ulna_cl_create_kernel(ulna_device *device, const ulna_cl_source *source,
                                  cl_kernel *kernel, ulna_error *error) {
    program *found = find_or_add(device, ulna_cl_source_key(source));
    if (found == nullptr) {
        return ulna_fail_memory(error);
    }
    pthread_mutex_lock(&found->lock);
    make(device, source, found);
    ulna_status status = found->failure.status;
    if (found->handle == nullptr) {
        ulna_error_set(error, status, "%s", found->failure.message);
    } else {
        int32_t code = CL_SUCCESS;
        *kernel = device->api->create_kernel(found->handle, "run", &code);
        status = ulna_cl_check(code, "making a kernel", error);
    }
    pthread_mutex_unlock(&found->lock);
    return status;
}

void ulna_cl_release_programs(ulna_device *device) {
    while (device->programs != nullptr) {
        program *freed = device->programs;
        device->programs = freed->next;
        if (freed->handle != nullptr) {
            (void)device->api->release_program(freed->handle);
        }
        pthread_mutex_destroy(&freed->lock);
        ulna_release(&device->context->allocator, freed);
    }
}
