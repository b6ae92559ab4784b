/* Loading and planning a model, and describing the result. */
#include "binding.h"

#include <stdio.h>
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
    PyMem_Free((void *)plan->options.input_shapes);
    Py_XDECREF(plan->recipe);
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
    if (text == nullptr || PyList_Append(plan->warnings, text) < 0) {
        PyErr_WriteUnraisable(nullptr);
    }
    Py_XDECREF(text);
    PyGILState_Release(state);
}

static bool issue_warnings(PyObject *messages) {
    PyObject *errors = PyImport_ImportModule("ulna._errors");
    if (errors == nullptr) {
        return false;
    }
    PyObject *result = PyObject_CallMethod(errors, "issue_warnings", "(O)", messages);
    Py_DECREF(errors);
    Py_XDECREF(result);
    return result != nullptr;
}

bool ulna_py_conclude(ulna_py_plan *plan, ulna_status status, const ulna_error *error) {
    return ulna_py_check(status, error) && !PyErr_Occurred() &&
           (PyList_Size(plan->warnings) == 0 || issue_warnings(plan->warnings));
}

/* An exception stays set until the run returns. */
static void pass_progress(void *user, size_t done, size_t total) {
    const ulna_py_plan *plan = user;
    const PyGILState_STATE state = PyGILState_Ensure();
    if (!PyErr_Occurred()) {
        Py_XDECREF(
            PyObject_CallFunction(plan->on_progress, "nn", (Py_ssize_t)done, (Py_ssize_t)total));
    }
    PyGILState_Release(state);
}

/* ---- Creating ---- */

/* The place of a name in a list that ends where `name_of` gives null, or -1. */
static int find_name(PyObject *object, const char *kind, const char *(*name_of)(int)) {
    const char *name = PyUnicode_AsUTF8AndSize(object, nullptr);
    char choices[ULNA_MESSAGE_SIZE / 2] = "";
    for (int index = 0; name != nullptr && name_of(index) != nullptr; index++) {
        if (strcmp(name, name_of(index)) == 0) {
            return index;
        }
        const size_t length = strlen(choices);
        (void)snprintf(choices + length, sizeof choices - length, "%s%s", index == 0 ? "" : ", ",
                       name_of(index));
    }
    if (name != nullptr) {
        ulna_py_refuse("'%s' is not a %s; those are %s", name, kind, choices);
    }
    return -1;
}

static const char *precision_name(int index) {
    return ulna_precision_name((ulna_precision)index);
}

static const char *tuning_name(int index) {
    return ulna_tuning_name((ulna_tuning)index);
}

int ulna_py_read_precision(PyObject *name, void *precision) {
    const int index = find_name(name, "precision", precision_name);
    *(ulna_precision *)precision = (ulna_precision)(index < 0 ? 0 : index);
    return index >= 0;
}

static int read_tuning(PyObject *name, void *tuning) {
    const int index = find_name(name, "level of tuning", tuning_name);
    *(ulna_tuning *)tuning = (ulna_tuning)(index < 0 ? 0 : index);
    return index >= 0;
}

static bool read_input_shape(PyObject *pair, ulna_tensor *tensor) {
    PyObject *dims = nullptr;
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
    if (tensors == nullptr) {
        PyErr_NoMemory();
        return nullptr;
    }
    for (Py_ssize_t index = 0; index < PyTuple_Size(pairs); index++) {
        if (!read_input_shape(PyTuple_GetItem(pairs, index), &tensors[index])) {
            PyMem_Free(tensors);
            return nullptr;
        }
    }
    return tensors;
}

static ulna_status load(ulna_py_plan *plan, const ulna_py_source *source,
                        const ulna_context_options *options, ulna_error *error) {
    ulna_status status = ulna_context_create(options, &plan->context, error);
    if (status == ULNA_OK) {
        status = ulna_py_load(plan->context, source, &plan->model, error);
    }
    if (status == ULNA_OK) {
        status = ulna_plan_create(plan->model, &plan->options, &plan->plan, error);
    }
    if (status == ULNA_OK) {
        plan->options.device = ulna_plan_device(plan->plan); /* A comparison shares it. */
    }
    return status;
}

static bool follow_recipe(ulna_py_plan *plan) {
    ulna_plan_options *options = &plan->options;
    ulna_device_options *device = &plan->device_options;
    *options = (ulna_plan_options){.size = sizeof *options, .device_options = device};
    *device = (ulna_device_options){.size = sizeof *device, .user = plan};
    ulna_py_source source;
    ulna_context_options context = {.size = sizeof context, .log = keep_warning, .log_user = plan};
    PyObject *pairs = nullptr;
    if (!PyArg_ParseTuple(plan->recipe, "O&O&nzO&zO!zzzO&O", ulna_py_read_source, &source,
                          ulna_py_read_limits, &context.limits, &context.threads,
                          &options->backends, ulna_py_read_precision, &options->precision,
                          &options->disabled_rewrites, &PyTuple_Type, &pairs, &device->device,
                          &device->cache_folder, &device->features, read_tuning, &device->tuning,
                          &plan->on_progress)) {
        return false;
    }
    device->on_progress = plan->on_progress == Py_None ? nullptr : pass_progress;
    options->input_shape_count = (size_t)PyTuple_Size(pairs);
    options->input_shapes = read_input_shapes(pairs);
    if (options->input_shapes == nullptr) {
        return false;
    }
    ulna_error error;
    PyThreadState *thread = PyEval_SaveThread();
    const ulna_status status = load(plan, &source, &context, &error);
    PyEval_RestoreThread(thread);
    return ulna_py_conclude(plan, status, &error);
}

PyObject *ulna_py_create_plan(PyObject *Py_UNUSED(module), PyObject *arguments) {
    ulna_py_plan *plan = PyMem_Malloc(sizeof *plan);
    if (plan == nullptr) {
        return PyErr_NoMemory();
    }
    *plan = (ulna_py_plan){
        .recipe = Py_NewRef(arguments), .warnings = PyList_New(0), .process = getpid()};
    PyObject *capsule = nullptr;
    if (plan->warnings != nullptr && follow_recipe(plan)) {
        capsule = PyCapsule_New(plan, CAPSULE_NAME, destroy_capsule);
    }
    if (capsule == nullptr) {
        free_plan(plan);
    }
    return capsule;
}

/* ---- Describing ---- */

static PyObject *describe_ports(const ulna_tensor *tensors, const char *const *keys, size_t count) {
    PyObject *ports = PyList_New((Py_ssize_t)count);
    for (size_t index = 0; ports != nullptr && index < count; index++) {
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
    if (plan == nullptr) {
        return nullptr;
    }
    size_t count = 0;
    while (ulna_plan_signature(plan->plan, count) != nullptr) {
        count++;
    }
    PyObject *signatures = PyList_New((Py_ssize_t)count);
    for (size_t index = 0; signatures != nullptr && index < count; index++) {
        if (!ulna_py_put(signatures, index,
                         describe_signature(ulna_plan_signature(plan->plan, index)))) {
            Py_CLEAR(signatures);
        }
    }
    const ulna_device *device = ulna_plan_device(plan->plan);
    return Py_BuildValue("nsNN", (Py_ssize_t)ulna_context_threads(plan->context),
                         ulna_context_instruction_set(plan->context),
                         device == nullptr ? Py_NewRef(Py_None)
                                           : ulna_py_describe_device(ulna_device_describe(device)),
                         signatures);
}

PyObject *ulna_py_account(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const ulna_py_plan *plan = ulna_py_plan_of(capsule);
    if (plan == nullptr) {
        return nullptr;
    }
    const ulna_limits *limits = ulna_context_limits(plan->context);
    return Py_BuildValue("{sksksksksksk}k", "memory", limits->memory, "tensor_size",
                         limits->tensor_size, "nodes", limits->nodes, "nesting", limits->nesting,
                         "expansion", limits->expansion, "folding", limits->folding,
                         ulna_context_memory(plan->context));
}
