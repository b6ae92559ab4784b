/* Ulna's interface for running models: load, plan, run, free.
 *
 * Lifetimes nest: a context outlives its models, a model its plans, a plan its sessions.
 * Contexts, models and plans may be shared between threads; a session serves one run at a time.
 * An options struct may be NULL or zeroed for the defaults; otherwise set its `size` to its sizeof.
 * `error` may be NULL. Every `_free` accepts NULL.
 */
#ifndef ULNA_ULNA_H
#define ULNA_ULNA_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define ULNA_API __attribute__((visibility("default")))

#define ULNA_VERSION "0.1.0"

/* The version of the library that is running, which may differ from ULNA_VERSION. */
ULNA_API const char *ulna_version(void);

/* ---- Errors ---- */

typedef enum ulna_status {
    ULNA_OK = 0,
    ULNA_INVALID_ARGUMENT, /* the caller's options, tensors or run-time data are wrong */
    ULNA_INVALID_MODEL,    /* the model is damaged, foreign or contradicts itself */
    ULNA_UNSUPPORTED,      /* the model is valid, but needs something that Ulna lacks */
    ULNA_OUT_OF_MEMORY,    /* the system has no more, or the context's limit allows no more */
    ULNA_SYSTEM_ERROR,     /* the operating system refused a file or a thread */
    ULNA_CANCELLED,        /* a callback stopped the run */
    ULNA_DEVICE_ERROR,     /* there is no such device, or it or its driver failed */
    ULNA_TIMED_OUT,        /* the run passed its deadline */
} ulna_status;

enum { ULNA_MESSAGE_SIZE = 1024 };

/* Written only by a call that fails. */
typedef struct ulna_error {
    ulna_status status;
    char message[ULNA_MESSAGE_SIZE];
} ulna_error;

/* ---- Tensors ---- */

typedef enum ulna_type {
    ULNA_FLOAT32 = 0,
    ULNA_FLOAT16,
    ULNA_BFLOAT16,
    ULNA_FLOAT64,
    ULNA_INT8,
    ULNA_UINT8,
    ULNA_INT16,
    ULNA_UINT16,
    ULNA_INT32,
    ULNA_UINT32,
    ULNA_INT64,
    ULNA_UINT64,
    ULNA_BOOL, /* one byte, 0 or 1 */
    ULNA_INT4, /* two to a byte, the first in the low bits */
    ULNA_UINT4,
    ULNA_TYPE_COUNT
} ulna_type;

enum {
    ULNA_MAX_RANK = 8,
    ULNA_UNKNOWN = -1, /* a rank or dimension that is settled only by a run's inputs */
};

typedef struct ulna_shape {
    int32_t rank;
    int64_t dims[ULNA_MAX_RANK];
} ulna_shape;

/* An integer q stands for (q - zero_point) * scale. */
typedef struct ulna_quantization {
    size_t count; /* 0: plain numbers; 1: one scale for the tensor; more: one a slice of `axis` */
    const float *scales;
    const int32_t *zero_points;
    int32_t axis;
} ulna_quantization;

/* A dense row-major tensor or, with no data, the description of one. It owns nothing.
 * Data is aligned to its element type. */
typedef struct ulna_tensor {
    const char *name;
    ulna_type type;
    ulna_shape shape;
    ulna_quantization quantization;
    void *data;
} ulna_tensor;

/* The type's name as NumPy spells it, such as "float32". */
ULNA_API const char *ulna_type_name(ulna_type type);

/* The number of elements, or of bytes; 0 while any part of the shape is unknown. */
ULNA_API size_t ulna_shape_count(const ulna_shape *shape);
ULNA_API size_t ulna_tensor_size(const ulna_tensor *tensor);

/* The real number that an element stands for, and the nearest element to a real number. */
ULNA_API double ulna_tensor_get(const ulna_tensor *tensor, size_t index);
ULNA_API void ulna_tensor_set(const ulna_tensor *tensor, size_t index, double value);

/* A shape as people read it, such as "[?,224,224,3]". */
typedef struct ulna_shape_text {
    char text[ULNA_MAX_RANK * 21 + 3];
} ulna_shape_text;

ULNA_API ulna_shape_text ulna_shape_format(const ulna_shape *shape);

/* ---- Contexts: memory, threads and the log ---- */

typedef struct ulna_context ulna_context;

/* Called from any thread that calls the library. `allocate` returns NULL on failure. */
typedef struct ulna_allocator {
    void *(*allocate)(void *user, size_t size, size_t alignment);
    void (*release)(void *user, void *memory);
    void *user;
} ulna_allocator;

typedef enum ulna_log_level { ULNA_LOG_INFO, ULNA_LOG_WARNING } ulna_log_level;

/* What a model may ask of a context. 0 stands for a default, which is far above real models. */
typedef struct ulna_limits {
    /* Bytes that the context and all its models, plans and sessions hold at once. Mapped files, the
     * caller's buffers and a device's memory are not counted. By default the machine's memory, or
     * its cgroup's limit if that is less. */
    size_t memory;
    size_t tensor_size; /* bytes of any one tensor: 16 GiB, or 1 GiB with 32-bit addresses */
    size_t nodes;       /* primitives in a model, with a shared body counted at each use: 2^22 */
    size_t nesting;     /* of control flow and calls: 64, and never more than 256 */
    size_t expansion;   /* bytes that loading may take beyond 256 for each of the file's: 128 MiB */
    /* Steps that a plan may spend on constants, beyond 128 for each byte of the model: 2^23. What
     * is then left is computed in the run. */
    size_t folding;
} ulna_limits;

typedef struct ulna_context_options {
    size_t size;
    /* The caller's included. 0: one for each processor that affinity and any cgroup quota allow,
     * leaving out slow little cores (docs/arm.md). */
    size_t threads;
    ulna_allocator allocator;
    void (*log)(void *user, ulna_log_level level, const char *message);
    void *log_user;
    ulna_limits limits;
} ulna_context_options;

ULNA_API ulna_status ulna_context_create(const ulna_context_options *options,
                                         ulna_context **context, ulna_error *error);
ULNA_API void ulna_context_free(ulna_context *context);
ULNA_API size_t ulna_context_threads(const ulna_context *context);

/* Its limits, with the defaults filled in, and the bytes that now count towards that on memory. */
ULNA_API const ulna_limits *ulna_context_limits(const ulna_context *context);
ULNA_API size_t ulna_context_memory(const ulna_context *context);

/* The instruction set that `cpu` uses, such as "avx2": the best that the processor has, capped by
 * the environment variable ULNA_MAX_ISA as it stood when the context was made. */
ULNA_API const char *ulna_context_instruction_set(const ulna_context *context);

/* ---- Devices: what the back end `opencl` runs on ---- */

typedef struct ulna_device_info {
    const char *name;
    const char *kind; /* "gpu", "accelerator", "cpu" or "other" */
    const char *platform;
    const char *version; /* of OpenCL, in the driver's words */
    const char *driver;
    uint64_t memory_size;
    size_t compute_units;
    bool is_default;
    const char *refusal; /* why Ulna cannot use it; NULL if it can */
} ulna_device_info;

typedef struct ulna_device_list {
    size_t count;
    const ulna_device_info *devices;
    const char *library; /* the one that was opened; NULL if none was */
    const char *problem; /* why there is no usable GPU, and what to try; NULL if there is one */
} ulna_device_list;

/* Fails only for lack of memory: finding nothing gives an empty list. The context may be NULL. */
ULNA_API ulna_status ulna_list_devices(const ulna_context *context, ulna_device_list **list,
                                       ulna_error *error);
ULNA_API void ulna_device_list_free(ulna_device_list *list);

/* How many ways of running each large layer are timed when a session first meets it. The fastest is
 * kept in the cache folder, and is used from then on at every level. */
typedef enum ulna_tuning {
    ULNA_TUNING_NONE = 0,
    ULNA_TUNING_RAPID,
    ULNA_TUNING_NORMAL,
    ULNA_TUNING_EXHAUSTIVE,
    ULNA_TUNING_COUNT
} ulna_tuning;

/* The level's name, such as "rapid". Returns NULL past the last. */
ULNA_API const char *ulna_tuning_name(ulna_tuning tuning);

typedef struct ulna_device_options {
    size_t size;
    /* A place in the list of devices, a kind, or part of a name. By default the environment
     * variable ULNA_OPENCL_DEVICE; without that a GPU if there is one, and otherwise any device. */
    const char *device;
    /* Where compiled programs and tuning results are kept; "" for nowhere. By default the variable
     * ULNA_CACHE_FOLDER, or else "ulna" in $XDG_CACHE_HOME or ~/.cache. */
    const char *cache_folder;
    /* Changes to what is chosen for the device, such as "images,no-tensor-cores"; by default the
     * variable ULNA_OPENCL_FEATURES. docs/opencl.md lists them. */
    const char *features;
    ulna_tuning tuning;
    /* Called by a run that tunes, from `done` = 0 up to `total`. */
    void (*on_progress)(void *user, size_t done, size_t total);
    void *user;
} ulna_device_options;

/* An open device, with the programs compiled for it. It may be shared between threads, and outlives
 * its plans and buffers. */
typedef struct ulna_device ulna_device;

ULNA_API ulna_status ulna_device_open(const ulna_context *context,
                                      const ulna_device_options *options, ulna_device **device,
                                      ulna_error *error);
ULNA_API void ulna_device_free(ulna_device *device);
ULNA_API const ulna_device_info *ulna_device_describe(const ulna_device *device);

/* Memory on a device, for inputs and outputs that stay there. It serves one thread at a time. */
typedef struct ulna_device_buffer ulna_device_buffer;

ULNA_API ulna_status ulna_device_buffer_create(ulna_device *device, size_t size,
                                               ulna_device_buffer **buffer, ulna_error *error);

/* A buffer that is part of another, and may outlive it. The offset is a multiple of the device's
 * alignment, which a refusal names. Overlapping buffers must not be written or mapped at once. */
ULNA_API ulna_status ulna_device_buffer_view(const ulna_device_buffer *whole, size_t offset,
                                             size_t size, ulna_device_buffer **view,
                                             ulna_error *error);

/* A buffer on the caller's memory, which outlives it and is touched only while it is mapped. A
 * device that shares the host's memory copies nothing, if that is aligned to a page. */
ULNA_API ulna_status ulna_device_buffer_import(ulna_device *device, void *memory, size_t size,
                                               ulna_device_buffer **buffer, ulna_error *error);

/* A buffer on a dma-buf, whose descriptor stays the caller's. ULNA_UNSUPPORTED says that the device
 * lacks cl_arm_import_memory_dma_buf. */
ULNA_API ulna_status ulna_device_buffer_import_dma_buf(ulna_device *device, int descriptor,
                                                       size_t size, ulna_device_buffer **buffer,
                                                       ulna_error *error);

ULNA_API void ulna_device_buffer_free(ulna_device_buffer *buffer);
ULNA_API size_t ulna_device_buffer_size(const ulna_device_buffer *buffer);

/* Lends the contents to the host, to read and write until they are unmapped. That copies nothing
 * where the device shares the host's memory. A mapped buffer cannot be given to a run. */
ULNA_API ulna_status ulna_device_buffer_map(ulna_device_buffer *buffer, void **data,
                                            ulna_error *error);
ULNA_API ulna_status ulna_device_buffer_unmap(ulna_device_buffer *buffer, ulna_error *error);

/* The buffer's cl_mem, borrowed, for the caller's own kernels. They must finish before a run. */
ULNA_API void *ulna_device_buffer_handle(const ulna_device_buffer *buffer);

/* ---- Models ---- */

typedef struct ulna_model ulna_model;

/* One way to call a model. Tensors are in the file's own order and layout. */
typedef struct ulna_signature {
    const char *name;
    size_t input_count;
    const ulna_tensor *inputs;
    const char *const *input_keys; /* the signature's names for them; else the tensors' own */
    size_t output_count;
    const ulna_tensor *outputs;
    const char *const *output_keys;
} ulna_signature;

/* Loads a model, knowing its format from its content. With a NULL context the model makes a default
 * one of its own. The file is mapped: replace it by renaming, never by writing over it. */
ULNA_API ulna_status ulna_model_load(ulna_context *context, const char *path, ulna_model **model,
                                     ulna_error *error);

/* The same from memory, which is borrowed until the model is freed. */
ULNA_API ulna_status ulna_model_load_bytes(ulna_context *context, const void *bytes, size_t size,
                                           ulna_model **model, ulna_error *error);
ULNA_API void ulna_model_free(ulna_model *model);

/* Every model has a signature 0, its main one. Returns NULL past the last. */
ULNA_API const ulna_signature *ulna_model_signature(const ulna_model *model, size_t index);

/* ---- Plans: a model rewritten for its back ends, and its packed weights ---- */

typedef struct ulna_plan ulna_plan;

/* How few bits a back end may use for a model's float32 values. Inputs and outputs keep their
 * types, and a back end with no faster way to use the licence computes in float32. */
typedef enum ulna_precision {
    ULNA_PRECISION_FP32 = 0,
    ULNA_PRECISION_FP16,
    ULNA_PRECISION_BF16,
    ULNA_PRECISION_TF32,
    ULNA_PRECISION_COUNT
} ulna_precision;

/* The precision's name, such as "bf16". Returns NULL past the last. */
ULNA_API const char *ulna_precision_name(ulna_precision precision);

/* Offers the layer of that name to one back end before any other. */
typedef struct ulna_backend_hint {
    const char *layer;
    const char *backend; /* it need not be among the plan's */
} ulna_backend_hint;

typedef struct ulna_plan_options {
    size_t size;
    /* Back ends in order of preference, separated by commas; "cpu" by default. A layer that none of
     * them takes goes to `cpu`, then `reference`, with a warning in the log. */
    const char *backends;
    /* Rewrites to leave out, separated by commas, or "all". */
    const char *disabled_rewrites;
    /* Shapes that replace the model's own for the inputs so named; only `name` and `shape` are
     * read. A dimension given as ULNA_UNKNOWN may then change from run to run. */
    const ulna_tensor *input_shapes;
    size_t input_shape_count;
    ulna_precision precision;
    /* For `opencl`: an open device or, with none, how the plan opens its own. If that fails, the
     * other back ends listed take over, with a warning; if there are none, so does the plan fail.
     */
    ulna_device *device;
    const ulna_device_options *device_options;
    /* Folders, separated by colons, in which a back end that is not built in is sought as
     * NAME_backend.so or VENDOR_NAME_backend.so. No other place is searched. */
    const char *backend_path;
    const ulna_backend_hint *hints;
    size_t hint_count;
} ulna_plan_options;

ULNA_API ulna_status ulna_plan_create(const ulna_model *model, const ulna_plan_options *options,
                                      ulna_plan **plan, ulna_error *error);
ULNA_API void ulna_plan_free(ulna_plan *plan);

/* The model's signature with the shapes that this plan takes and gives. */
ULNA_API const ulna_signature *ulna_plan_signature(const ulna_plan *plan, size_t index);

/* The device that the plan runs on, or NULL if it uses none. */
ULNA_API ulna_device *ulna_plan_device(const ulna_plan *plan);

/* The names that `disabled_rewrites` accepts. Returns NULL past the last. */
ULNA_API const char *ulna_rewrite_name(size_t index);

/* ---- Sessions ---- */

typedef struct ulna_session ulna_session;

/* One step of a run: a layer of the model, or several that a back end fused. */
typedef struct ulna_layer {
    const char *name;          /* the model's own name for it */
    const char *operator_name; /* as the model's format spells it */
    const char *backend;       /* "runtime" for control flow and its own copies */
    const char *kernel;
    uint64_t nanoseconds;
    uint64_t multiply_adds;
    /* An input has no data if it is absent, written over by the step, or kept only packed. */
    size_t input_count;
    const ulna_tensor *inputs;
    size_t output_count;
    const ulna_tensor *outputs;
} ulna_layer;

/* Called after each step. It may overwrite the outputs' data, which later steps then read, and
 * keeps no pointer past its return. Returning false cancels the run. */
typedef bool (*ulna_layer_callback)(void *user, const ulna_layer *layer);

typedef struct ulna_buffer {
    void *data;
    size_t size;
} ulna_buffer;

typedef struct ulna_run_options {
    size_t size;
    size_t signature;
    /* One for each output, overlapping nothing else. An output whose buffer has data is written
     * there; the run fails if it does not fit. The others stay in the session's memory. */
    const ulna_buffer *output_buffers;
    ulna_layer_callback on_layer;
    void *user;
    /* One for each input, and each output, on the plan's device; NULL for those on the host. Such
     * an input's `data` is not read, and such an output has none. An output's overlaps nothing
     * else. */
    ulna_device_buffer *const *device_inputs;
    ulna_device_buffer *const *device_outputs;
    /* Asked on the caller's thread before each step and each turn of a loop; all that a device runs
     * at a stretch is one step. Returning true cancels the run. */
    bool (*should_stop)(void *user);
    /* Memory for the run's tensors, in place of the session's own: aligned to 64 bytes, and of the
     * size that ulna_session_measure gives. Sessions that run in turn may share one, but outputs
     * that have no buffer of their own then last only until the next of those runs. */
    ulna_buffer arena;
    /* How long the run may take, compiling included; 0: any time. The clock is read wherever
     * `should_stop` is asked, and a run that is late there fails with ULNA_TIMED_OUT. */
    uint64_t timeout_nanoseconds;
} ulna_run_options;

ULNA_API ulna_status ulna_session_create(const ulna_plan *plan, ulna_session **session,
                                         ulna_error *error);
ULNA_API void ulna_session_free(ulna_session *session);

/* Runs once on inputs given in the signature's order, of which `type`, `shape` and `data` are read.
 * A run with shapes that the session has lately seen allocates nothing. A run that fails leaves
 * recurrent state as it was. */
ULNA_API ulna_status ulna_session_run(ulna_session *session, const ulna_tensor *inputs,
                                      size_t input_count, const ulna_run_options *options,
                                      ulna_error *error);

/* The size of the arena for a run on inputs of these types and shapes, which it compiles. That is 0
 * for a graph with control flow or shapes that wait on data, whose stages keep their own memory. It
 * ends the life of the last run's outputs. */
ULNA_API ulna_status ulna_session_measure(ulna_session *session, size_t signature,
                                          const ulna_tensor *inputs, size_t input_count,
                                          size_t *arena_size, ulna_error *error);

/* An output of the last run, valid until the next begins: copy it to use it as an input. Returns
 * NULL past the last output, or if that run failed. */
ULNA_API const ulna_tensor *ulna_session_output(const ulna_session *session, size_t index);

/* Returns recurrent state and variables to their first values. */
ULNA_API void ulna_session_reset(ulna_session *session);

#ifdef __cplusplus
}
#endif

#endif
