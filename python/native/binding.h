/* What the files of the extension share. _native.pyi describes it as Python sees it.
 *
 * Every function is called with the GIL held. One that returns null or false has set an exception.
 */
#ifndef ULNA_PYTHON_BINDING_H
#define ULNA_PYTHON_BINDING_H

#define Py_LIMITED_API 0x030b0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#define NPY_NO_DEPRECATED_API NPY_1_22_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL ulna_py_numpy
#ifndef ULNA_IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

#include <ulna/ulna.h>

/* How many milliseconds pass before a long wait or run looks for signals. */
enum { ULNA_PY_PATIENCE = 100 };

/* ---- module.c ---- */

/* Models may hold any bytes as names; what is not UTF-8 is escaped. null is the empty string. */
PyObject *ulna_py_text(const char *text);

PyObject *ulna_py_optional_text(const char *text); /* null is None */

/* Whether a call to the library succeeded. If not, it raises what stands for the status, unless a
 * callback has raised already: that says more than the cancellation that it caused. */
bool ulna_py_check(ulna_status status, const ulna_error *error);

/* Raises InvalidArgumentError, and returns false. */
__attribute__((format(printf, 1, 2))) bool ulna_py_refuse(const char *format, ...);

/* Takes over `item`, which may be the null of a failure, and puts it in a new list's slot. */
bool ulna_py_put(PyObject *list, size_t index, PyObject *item);

/* A list of what `describe` makes of each of an array's items. */
#define ULNA_PY_LIST(items, count, describe) ulna_py_list(items, count, sizeof *(items), describe)
PyObject *ulna_py_list(const void *items, size_t count, size_t size,
                       PyObject *(*describe)(const void *item));

/* ---- arrays.c ---- */

/* Whether NumPy lacks the type, so that arrays hold its elements in a wider one. */
bool ulna_py_is_widened(ulna_type type);

/* Whether `object` is an aligned, row-major array of the NumPy type that holds `type`. */
bool ulna_py_is_dense_array(PyObject *object, ulna_type type);

/* A new array with the tensor's shape: unfilled, or holding a copy of its data. */
PyObject *ulna_py_empty_array(const ulna_tensor *tensor);
PyObject *ulna_py_copy_array(const ulna_tensor *tensor);

/* Makes the tensor's data equal to a dense array of as many elements. */
bool ulna_py_store_array(PyObject *array, const ulna_tensor *tensor);

/* A tensor's description, which _native.pyi calls a Description. */
PyObject *ulna_py_describe(const ulna_tensor *tensor);
PyObject *ulna_py_describe_all(const ulna_tensor *tensors, size_t count);

/* ---- model.c ---- */

/* A path, or a file's bytes. They are borrowed from a bytes object. */
typedef struct ulna_py_source {
    const char *path;
    const char *bytes;
    size_t size;
} ulna_py_source;

/* A converter for "O&", from a pair of a bytes object and whether that is a path. */
int ulna_py_read_source(PyObject *pair, void *source);

/* The same, from a tuple of the fields of ulna_limits. */
int ulna_py_read_limits(PyObject *fields, void *limits);

/* It needs no GIL. */
ulna_status ulna_py_load(ulna_context *context, const ulna_py_source *source, ulna_model **model,
                         ulna_error *error);

PyObject *ulna_py_convert(PyObject *module, PyObject *arguments);
PyObject *ulna_py_survey(PyObject *module, PyObject *arguments);

/* ---- plan.c ---- */

/* A plan, with the model and context that exist for it alone. */
typedef struct ulna_py_plan {
    ulna_context *context;
    ulna_model *model;
    ulna_plan *plan;
    ulna_plan_options options;
    ulna_device_options device_options;
    PyObject *recipe;      /* the arguments that it was made from, which all the above borrow */
    PyObject *on_progress; /* one of them */
    PyObject *warnings;    /* a list of those logged and not yet issued */
    pid_t process;         /* the one that has the context's threads */
} ulna_py_plan;

ulna_py_plan *ulna_py_plan_of(PyObject *capsule);

/* A forked child frees nothing of its parent's: the threads and locks inside it are gone. */
bool ulna_py_plan_is_inherited(const ulna_py_plan *plan);

/* Ends a call to the library: raises its error, or else issues the warnings that it logged. */
bool ulna_py_conclude(ulna_py_plan *plan, ulna_status status, const ulna_error *error);

/* A converter for "O&", from a precision's name. */
int ulna_py_read_precision(PyObject *name, void *precision);

PyObject *ulna_py_create_plan(PyObject *module, PyObject *arguments);
PyObject *ulna_py_describe_plan(PyObject *module, PyObject *capsule);
PyObject *ulna_py_account(PyObject *module, PyObject *capsule);

/* ---- reports.c ---- */

PyObject *ulna_py_report(PyObject *module, PyObject *arguments);
PyObject *ulna_py_compare(PyObject *module, PyObject *arguments);

/* ---- devices.c ---- */

PyObject *ulna_py_list_devices(PyObject *module, PyObject *nothing);
PyObject *ulna_py_describe_device(const ulna_device_info *device);
PyObject *ulna_py_create_buffer(PyObject *module, PyObject *arguments);
PyObject *ulna_py_copy_buffer(PyObject *module, PyObject *arguments);
ulna_device_buffer *ulna_py_buffer_of(PyObject *capsule);

/* ---- watching.c ---- */

/* The `user` of the library's callbacks, which alone are called without the GIL. An exception in
 * one cancels the run, and stays set on its thread until the run returns. */
typedef struct ulna_py_watcher {
    PyObject *observer;
    bool wants_data;
    PyObject *run_options; /* whose `terminate` stops the run; or None */
    int64_t next_look;     /* in milliseconds; 0 at first */
} ulna_py_watcher;

bool ulna_py_observe_layer(void *user, const ulna_layer *layer);

/* Now and then lets Python handle its signals, so that Ctrl-C stops a long run. */
bool ulna_py_should_stop(void *user);

/* ---- session.c ---- */

/* One run's share of a session. */
typedef struct ulna_py_worker {
    ulna_session *handle;
    /* Room for a run of any signature. */
    ulna_tensor *inputs;
    ulna_buffer *output_buffers;
    ulna_device_buffer **device_buffers; /* the inputs', and then the outputs' */
    struct ulna_py_worker *next;
} ulna_py_worker;

typedef struct ulna_py_session {
    PyObject *plan_capsule;
    ulna_py_plan *plan;
    /* Runs that overlap each have a worker. These two are guarded by the GIL. */
    ulna_py_worker *idle;
    unsigned long runner; /* the thread whose turn it is, or 0 */
    /* null unless the model keeps state. It then has one worker, and runs take turns. */
    PyThread_type_lock turn;
} ulna_py_session;

ulna_py_session *ulna_py_session_of(PyObject *capsule);
ulna_py_worker *ulna_py_take_worker(ulna_py_session *session);
void ulna_py_return_worker(ulna_py_session *session, ulna_py_worker *worker);

PyObject *ulna_py_create_session(PyObject *module, PyObject *plan_capsule);
PyObject *ulna_py_reset(PyObject *module, PyObject *capsule);

/* ---- run.c ---- */

/* Points a tensor for each of the signature's inputs at a list's dense arrays, which it may
 * replace. */
bool ulna_py_bind_inputs(const ulna_signature *signature, PyObject *arrays, ulna_tensor *inputs);

PyObject *ulna_py_run(PyObject *module, PyObject *const *arguments, Py_ssize_t count);

#endif
