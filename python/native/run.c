/* The path of a run, from Python's arrays to the library and back. */
#include "binding.h"

enum {
    SESSION,
    SIGNATURE,
    INPUT_NAMES,
    FEED,
    /* The usual call leaves out the rest. */
    OBSERVER,
    WANTS_DATA,
    RUN_OPTIONS,
    TIMEOUT,
    TARGETS,
    DEVICE_BUFFERS,
    ARGUMENT_COUNT
};

/* ---- Inputs ---- */

/* A borrowed reference, or null with no exception if the feed has no such input. */
static PyObject *find_input(PyObject *feed, PyObject *names, Py_ssize_t index) {
    if (PyList_CheckExact(feed)) {
        return PyList_GetItem(feed, index);
    }
    return PyDict_GetItem(feed, PyTuple_GetItem(names, index));
}

/* The feed's arrays, in a list that keeps them alive whatever other threads do to the feed; or
 * None, unless they are exactly what the signature takes. */
static PyObject *gather_inputs(const ulna_signature *signature, PyObject *names, PyObject *feed) {
    const Py_ssize_t count = (Py_ssize_t)signature->input_count;
    PyObject *arrays = PyList_New(count);
    if (arrays == nullptr) {
        return nullptr;
    }
    bool exact =
        (PyDict_CheckExact(feed) || PyList_CheckExact(feed)) && PyObject_Size(feed) == count;
    for (Py_ssize_t index = 0; exact && index < count; index++) {
        PyObject *array = find_input(feed, names, index);
        exact = array != nullptr && ulna_py_is_dense_array(array, signature->inputs[index].type) &&
                ulna_py_put(arrays, (size_t)index, Py_NewRef(array));
    }
    if (exact) {
        return arrays;
    }
    Py_DECREF(arrays);
    Py_RETURN_NONE;
}

/* Replaces a widened array in the list by its elements in the tensor's own type. */
static bool narrow_input(PyObject *arrays, size_t index, ulna_tensor *input) {
    npy_intp size = (npy_intp)ulna_tensor_size(input);
    PyObject *bytes = PyArray_ZEROS(1, &size, NPY_UINT8, 0);
    if (bytes == nullptr) {
        return false;
    }
    input->data = PyArray_DATA((PyArrayObject *)bytes);
    const bool stored = ulna_py_store_array(PyList_GetItem(arrays, (Py_ssize_t)index), input);
    return ulna_py_put(arrays, index, bytes) && stored;
}

bool ulna_py_bind_inputs(const ulna_signature *signature, PyObject *arrays, ulna_tensor *inputs) {
    for (size_t index = 0; index < signature->input_count; index++) {
        PyArrayObject *array = (PyArrayObject *)PyList_GetItem(arrays, (Py_ssize_t)index);
        ulna_tensor *input = &inputs[index];
        input->name = signature->inputs[index].name;
        input->type = signature->inputs[index].type;
        input->data = PyArray_DATA(array);
        input->shape.rank = PyArray_NDIM(array);
        for (int32_t axis = 0; axis < input->shape.rank; axis++) {
            input->shape.dims[axis] = PyArray_DIM(array, axis);
        }
        if (ulna_py_is_widened(input->type) && !narrow_input(arrays, index, input)) {
            return false;
        }
    }
    return true;
}

/* ---- Outputs ---- */

static bool has_shape(PyArrayObject *array, const ulna_shape *shape) {
    bool fits = shape->rank == ULNA_UNKNOWN || shape->rank == PyArray_NDIM(array);
    for (int32_t axis = 0; fits && axis < shape->rank; axis++) {
        fits = shape->dims[axis] == ULNA_UNKNOWN || shape->dims[axis] == PyArray_DIM(array, axis);
    }
    return fits;
}

/* Whether the caller's array suits an output, as far as that is known. */
static bool check_target(PyObject *target, const ulna_tensor *output) {
    PyArrayObject *array = (PyArrayObject *)target;
    return (ulna_py_is_dense_array(target, output->type) && PyArray_ISWRITEABLE(array) &&
            !ulna_py_is_widened(output->type) && has_shape(array, &output->shape)) ||
           ulna_py_refuse("the array for output '%s' must be %s%s, writable and row-major",
                          output->name, ulna_type_name(output->type),
                          ulna_shape_format(&output->shape).text);
}

/* The caller's array; or a new one, if the plan knows the size; or else None. */
static PyObject *array_for(const ulna_tensor *output, PyObject *target) {
    if (target != Py_None) {
        return target != nullptr && check_target(target, output) ? Py_NewRef(target) : nullptr;
    }
    return !ulna_py_is_widened(output->type) && ulna_tensor_size(output) > 0
               ? ulna_py_empty_array(output)
               : Py_NewRef(Py_None);
}

/* An output that has an array is computed straight into it. */
static bool bind_outputs(const ulna_py_worker *worker, const ulna_signature *signature,
                         PyObject *targets, PyObject *arrays) {
    for (size_t index = 0; index < signature->output_count; index++) {
        PyObject *target =
            targets == nullptr ? Py_None : PyTuple_GetItem(targets, (Py_ssize_t)index);
        PyObject *object = array_for(&signature->outputs[index], target);
        if (!ulna_py_put(arrays, index, object)) {
            return false;
        }
        PyArrayObject *array = (PyArrayObject *)object;
        worker->output_buffers[index] =
            object == Py_None ? (ulna_buffer){}
                              : (ulna_buffer){PyArray_DATA(array), (size_t)PyArray_NBYTES(array)};
    }
    return true;
}

static bool finish_outputs(const ulna_py_worker *worker, size_t count, PyObject *arrays) {
    bool done = true;
    for (size_t index = 0; done && index < count; index++) {
        const ulna_tensor *output = ulna_session_output(worker->handle, index);
        PyObject *array = PyList_GetItem(arrays, (Py_ssize_t)index);
        done = array == Py_None ? ulna_py_put(arrays, index, ulna_py_copy_array(output))
                                : check_target(array, output);
    }
    return done;
}

/* ---- Running ---- */

/* `capsules` has a buffer or None for each input, and then for each output. */
static bool bind_device_buffers(const ulna_py_worker *worker, const ulna_signature *signature,
                                PyObject *capsules, ulna_run_options *options) {
    for (size_t index = 0; index < signature->input_count + signature->output_count; index++) {
        PyObject *capsule = PyTuple_GetItem(capsules, (Py_ssize_t)index);
        worker->device_buffers[index] =
            capsule == nullptr || capsule == Py_None ? nullptr : ulna_py_buffer_of(capsule);
        if (PyErr_Occurred()) {
            return false;
        }
        if (worker->device_buffers[index] == nullptr) {
            continue;
        }
        if (index < signature->input_count) {
            options->device_inputs = worker->device_buffers;
        } else {
            options->device_outputs = worker->device_buffers + signature->input_count;
            worker->output_buffers[index - signature->input_count] = (ulna_buffer){};
        }
    }
    return true;
}

static bool run_without_gil(ulna_py_plan *plan, const ulna_py_worker *worker, size_t input_count,
                            const ulna_run_options *options) {
    ulna_error error;
    PyThreadState *thread = PyEval_SaveThread();
    const ulna_status status =
        ulna_session_run(worker->handle, worker->inputs, input_count, options, &error);
    PyEval_RestoreThread(thread);
    return ulna_py_conclude(plan, status, &error);
}

/* `extras` is the call's arguments if it has them all, or else null. */
static PyObject *run(ulna_py_plan *plan, const ulna_py_worker *worker, size_t signature_index,
                     PyObject *inputs, PyObject *const *extras) {
    const ulna_signature *signature = ulna_plan_signature(plan->plan, signature_index);
    ulna_py_watcher watcher = {Py_None, false, Py_None};
    uint64_t timeout = 0;
    if (extras != nullptr) {
        timeout = PyLong_AsUnsignedLongLongMask(extras[TIMEOUT]);
        watcher =
            (ulna_py_watcher){extras[OBSERVER], extras[WANTS_DATA] == Py_True, extras[RUN_OPTIONS]};
    }
    ulna_run_options options = {.size = sizeof options,
                                .signature = signature_index,
                                .output_buffers = worker->output_buffers,
                                .on_layer =
                                    watcher.observer != Py_None ? ulna_py_observe_layer : nullptr,
                                .should_stop = ulna_py_should_stop,
                                .user = &watcher,
                                .timeout_nanoseconds = timeout};
    PyObject *outputs = PyList_New((Py_ssize_t)signature->output_count);
    if (outputs != nullptr &&
        !(ulna_py_bind_inputs(signature, inputs, worker->inputs) &&
          bind_outputs(worker, signature, extras == nullptr ? nullptr : extras[TARGETS], outputs) &&
          (extras == nullptr ||
           bind_device_buffers(worker, signature, extras[DEVICE_BUFFERS], &options)) &&
          run_without_gil(plan, worker, signature->input_count, &options) &&
          finish_outputs(worker, signature->output_count, outputs))) {
        Py_CLEAR(outputs);
    }
    return outputs;
}

PyObject *ulna_py_run(PyObject *Py_UNUSED(module), PyObject *const *arguments, Py_ssize_t count) {
    if (count != OBSERVER && count != ARGUMENT_COUNT) {
        return PyErr_Format(PyExc_TypeError, "run takes %d or %d arguments", OBSERVER,
                            ARGUMENT_COUNT);
    }
    ulna_py_session *session = ulna_py_session_of(arguments[SESSION]);
    if (session == nullptr) {
        return nullptr;
    }
    const size_t index = PyLong_AsSize_t(arguments[SIGNATURE]);
    const ulna_signature *signature = ulna_plan_signature(session->plan->plan, index);
    if (signature == nullptr ||
        PyTuple_Size(arguments[INPUT_NAMES]) != (Py_ssize_t)signature->input_count) {
        return PyErr_Format(PyExc_ValueError, "the plan has no such signature");
    }
    PyObject *inputs = gather_inputs(signature, arguments[INPUT_NAMES], arguments[FEED]);
    if (inputs == nullptr || inputs == Py_None) {
        return inputs;
    }
    PyObject *outputs = nullptr;
    ulna_py_worker *worker = ulna_py_take_worker(session);
    if (worker != nullptr) {
        outputs =
            run(session->plan, worker, index, inputs, count == OBSERVER ? nullptr : arguments);
        ulna_py_return_worker(session, worker);
    }
    Py_DECREF(inputs);
    return outputs;
}
