/* What the files of the extension share. _native.pyi describes it as Python sees it.
 *
 * Every function is called with the GIL held. One that returns NULL or false has set an exception.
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

/* ---- module.c ---- */

/* Models may hold any bytes as names; what is not UTF-8 is escaped. NULL is the empty string. */
PyObject *ulna_py_text(const char *text);

/* Raises the exception that stands for the error's status. */
void ulna_py_raise(const ulna_error *error);

/* Raises InvalidArgumentError, and returns false. */
__attribute__((format(printf, 1, 2))) bool ulna_py_refuse(const char *format, ...);

/* Takes over `item`, which may be the NULL of a failure, and puts it in a new list's slot. */
bool ulna_py_put(PyObject *list, size_t index, PyObject *item);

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

/* ---- plan.c ---- */

/* A plan, with the model and context that exist for it alone. */
typedef struct ulna_py_plan {
    ulna_context *context;
    ulna_model *model;
    ulna_plan *plan;
    PyObject *source;   /* the path, or the bytes that the model borrows */
    PyObject *warnings; /* a list of those logged and not yet issued */
    pid_t process;      /* the one that has the context's threads */
} ulna_py_plan;

ulna_py_plan *ulna_py_plan_of(PyObject *capsule);

/* A forked child frees nothing of its parent's: the threads and locks inside it are gone. */
bool ulna_py_plan_is_inherited(const ulna_py_plan *plan);

/* Ends a call to the library: raises its error, or else issues the warnings that it logged. */
bool ulna_py_conclude(ulna_py_plan *plan, ulna_status status, const ulna_error *error);

PyObject *ulna_py_create_plan(PyObject *module, PyObject *arguments);
PyObject *ulna_py_describe_plan(PyObject *module, PyObject *capsule);

/* ---- layers.c ---- */

typedef struct ulna_py_observer {
    PyObject *function;
    bool wants_data;
} ulna_py_observer;

/* A layer callback whose `user` is an observer. It alone is called without the GIL. */
bool ulna_py_observe_layer(void *user, const ulna_layer *layer);

/* ---- session.c ---- */

PyObject *ulna_py_create_session(PyObject *module, PyObject *plan_capsule);
PyObject *ulna_py_run(PyObject *module, PyObject *const *arguments, Py_ssize_t count);
PyObject *ulna_py_reset(PyObject *module, PyObject *capsule);

#endif
