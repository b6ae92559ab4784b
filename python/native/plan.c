/* Loading and planning a model, and describing the result. */
#include "binding.h"

#include <string.h>
#include <unistd.h>

static const char CAPSULE_NAME[] = "ulna.Plan";

ulna_py_plan *ulna_py_plan_of(PyObject *capsule) {
    return PyCapsule_GetPointer(capsule, CAPSULE_NAME);
}

bool ulna_py_plan_is_inherited(const ulna_py_plan *plan) {
    return plan->process != getpid();
}

static void free_plan(ulna_py_plan *plan) {
    if (!ulna_py_plan_is_inherited(plan)) {
        ulna_plan_free(plan->plan);
        ulna_model_free(plan->model);
        ulna_context_free(plan->context);
    }
    Py_XDECREF(plan->source);
    Py_XDECREF(plan->warnings);
    PyMem_Free(plan);
}

static void destroy_capsule(PyObject *capsule) {
    free_plan(ulna_py_plan_of(capsule));
}

/* ---- Warnings ---- */

/* Issuing a warning runs the user's code and may raise, so that waits until the library returns. */
static void keep_warning(void *user, ulna_log_level level, const char *message) {
    if (level != ULNA_LOG_WARNING) {
        return;
    }
    const ulna_py_plan *plan = user;
    const PyGILState_STATE state = PyGILState_Ensure();
    PyObject *text = ulna_py_text(message);
    if (text == NULL || PyList_Append(plan->warnings, text) < 0) {
        PyErr_WriteUnraisable(NULL);
    }
    Py_XDECREF(text);
    PyGILState_Release(state);
}

static bool issue_warnings(PyObject *messages) {
    PyObject *errors = PyImport_ImportModule("ulna._errors");
    if (errors == NULL) {
        return false;
    }
    PyObject *result = PyObject_CallMethod(errors, "issue_warnings", "(O)", messages);
    Py_DECREF(errors);
    Py_XDECREF(result);
    return result != NULL;
}

bool ulna_py_conclude(ulna_py_plan *plan, ulna_status status, const ulna_error *error) {
    if (status == ULNA_OK) {
        return PyList_Size(plan->warnings) == 0 || issue_warnings(plan->warnings);
    }
    /* A layer callback's own exception says more than the cancellation that it caused. */
    if (!PyErr_Occurred()) {
        ulna_py_raise(error);
    }
    return false;
}

/* ---- Creating ---- */

/* Its strings are borrowed from the call's arguments. */
typedef struct recipe {
    const char *path; /* or NULL, with the model in `bytes` */
    const char *bytes;
    size_t size;
    size_t threads;
    ulna_plan_options options;
} recipe;

static bool read_precision(const char *name, ulna_precision *precision) {
    for (*precision = 0; *precision < ULNA_PRECISION_COUNT; (*precision)++) {
        if (strcmp(name, ulna_precision_name(*precision)) == 0) {
            return true;
        }
    }
    return ulna_py_refuse("'%s' is not a precision; those are fp32, fp16, bf16, tf32", name);
}

static bool read_input_shape(PyObject *pair, ulna_tensor *tensor) {
    PyObject *dims = NULL;
    if (!PyArg_ParseTuple(pair, "sO!", &tensor->name, &PyTuple_Type, &dims)) {
        return false;
    }
    if (PyTuple_Size(dims) > ULNA_MAX_RANK) {
        return ulna_py_refuse("the shape for '%s' has more than %d dimensions", tensor->name,
                              ULNA_MAX_RANK);
    }
    tensor->shape.rank = (int32_t)PyTuple_Size(dims);
    for (int32_t axis = 0; axis < tensor->shape.rank && !PyErr_Occurred(); axis++) {
        PyObject *size = PyTuple_GetItem(dims, axis);
        tensor->shape.dims[axis] = size == Py_None ? ULNA_UNKNOWN : PyLong_AsLongLong(size);
    }
    return !PyErr_Occurred();
}

/* The result is freed with PyMem_Free. */
static ulna_tensor *read_input_shapes(PyObject *pairs) {
    ulna_tensor *tensors = PyMem_Calloc((size_t)PyTuple_Size(pairs), sizeof *tensors);
    if (tensors == NULL) {
        PyErr_NoMemory();
        return NULL;
    }
    for (Py_ssize_t index = 0; index < PyTuple_Size(pairs); index++) {
        if (!read_input_shape(PyTuple_GetItem(pairs, index), &tensors[index])) {
            PyMem_Free(tensors);
            return NULL;
        }
    }
    return tensors;
}

static ulna_status load(ulna_py_plan *plan, const recipe *wanted, ulna_error *error) {
    const ulna_context_options options = {
        .size = sizeof options, .threads = wanted->threads, .log = keep_warning, .log_user = plan};
    ulna_status status = ulna_context_create(&options, &plan->context, error);
    if (status != ULNA_OK) {
        return status;
    }
    if (wanted->path != NULL) {
        status = ulna_model_load(plan->context, wanted->path, &plan->model, error);
    } else {
        status =
            ulna_model_load_bytes(plan->context, wanted->bytes, wanted->size, &plan->model, error);
    }
    if (status != ULNA_OK) {
        return status;
    }
    return ulna_plan_create(plan->model, &wanted->options, &plan->plan, error);
}

static bool load_without_gil(ulna_py_plan *plan, const recipe *wanted) {
    ulna_error error;
    PyThreadState *thread = PyEval_SaveThread();
    const ulna_status status = load(plan, wanted, &error);
    PyEval_RestoreThread(thread);
    return ulna_py_conclude(plan, status, &error);
}

static PyObject *create(PyObject *source, const recipe *wanted) {
    ulna_py_plan *plan = PyMem_Malloc(sizeof *plan);
    if (plan == NULL) {
        return PyErr_NoMemory();
    }
    *plan =
        (ulna_py_plan){.source = Py_NewRef(source), .warnings = PyList_New(0), .process = getpid()};
    PyObject *capsule = NULL;
    if (plan->warnings != NULL && load_without_gil(plan, wanted)) {
        capsule = PyCapsule_New(plan, CAPSULE_NAME, destroy_capsule);
    }
    if (capsule == NULL) {
        free_plan(plan);
    }
    return capsule;
}

PyObject *ulna_py_create_plan(PyObject *Py_UNUSED(module), PyObject *arguments) {
    recipe wanted = {.options.size = sizeof wanted.options};
    PyObject *source = NULL;
    PyObject *pairs = NULL;
    const char *precision = NULL;
    int is_path = 0;
    Py_ssize_t threads = 0;
    if (!PyArg_ParseTuple(arguments, "SpnzszO!", &source, &is_path, &threads,
                          &wanted.options.backends, &precision, &wanted.options.disabled_rewrites,
                          &PyTuple_Type, &pairs) ||
        !read_precision(precision, &wanted.options.precision) ||
        (is_path && !PyArg_Parse(source, "y", &wanted.path))) {
        return NULL;
    }
    ulna_tensor *input_shapes = read_input_shapes(pairs);
    if (input_shapes == NULL) {
        return NULL;
    }
    wanted.bytes = PyBytes_AsString(source);
    wanted.size = (size_t)PyBytes_Size(source);
    wanted.threads = (size_t)threads;
    wanted.options.input_shapes = input_shapes;
    wanted.options.input_shape_count = (size_t)PyTuple_Size(pairs);
    PyObject *capsule = create(source, &wanted);
    PyMem_Free(input_shapes);
    return capsule;
}

/* ---- Describing ---- */

static PyObject *describe_ports(const ulna_tensor *tensors, const char *const *keys, size_t count) {
    PyObject *ports = PyList_New((Py_ssize_t)count);
    for (size_t index = 0; ports != NULL && index < count; index++) {
        PyObject *port =
            Py_BuildValue("NN", ulna_py_text(keys[index]), ulna_py_describe(&tensors[index]));
        if (!ulna_py_put(ports, index, port)) {
            Py_CLEAR(ports);
        }
    }
    return ports;
}

static PyObject *describe_signature(const ulna_signature *signature) {
    return Py_BuildValue(
        "NNN", ulna_py_text(signature->name),
        describe_ports(signature->inputs, signature->input_keys, signature->input_count),
        describe_ports(signature->outputs, signature->output_keys, signature->output_count));
}

PyObject *ulna_py_describe_plan(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const ulna_py_plan *plan = ulna_py_plan_of(capsule);
    if (plan == NULL) {
        return NULL;
    }
    size_t count = 0;
    while (ulna_plan_signature(plan->plan, count) != NULL) {
        count++;
    }
    PyObject *signatures = PyList_New((Py_ssize_t)count);
    for (size_t index = 0; signatures != NULL && index < count; index++) {
        if (!ulna_py_put(signatures, index,
                         describe_signature(ulna_plan_signature(plan->plan, index)))) {
            Py_CLEAR(signatures);
        }
    }
    return Py_BuildValue("nsN", (Py_ssize_t)ulna_context_threads(plan->context),
                         ulna_context_instruction_set(plan->context), signatures);
}
