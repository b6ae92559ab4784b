/* Sessions, and the path of a run from Python's arrays to the library and back. */
#include "binding.h"

static const char CAPSULE_NAME[] = "ulna.Session";

typedef struct session {
    ulna_session *handle;
    PyObject *plan_capsule;
    ulna_py_plan *plan;
    PyThread_type_lock turn;
    unsigned long runner; /* the thread whose turn it is, or 0; guarded by the GIL */
    /* Room for a run of any signature. */
    ulna_tensor *inputs;
    ulna_buffer *output_buffers;
} session;

static void free_session(session *self) {
    if (!ulna_py_plan_is_inherited(self->plan)) {
        ulna_session_free(self->handle);
    }
    if (self->turn != NULL) {
        PyThread_free_lock(self->turn);
    }
    Py_DECREF(self->plan_capsule);
    PyMem_Free(self->inputs);
    PyMem_Free(self->output_buffers);
    PyMem_Free(self);
}

static void destroy_capsule(PyObject *capsule) {
    free_session(PyCapsule_GetPointer(capsule, CAPSULE_NAME));
}

static bool fill_session(session *self) {
    size_t most = 0;
    const ulna_signature *signature = NULL;
    for (size_t index = 0; (signature = ulna_plan_signature(self->plan->plan, index)); index++) {
        most = Py_MAX(most, Py_MAX(signature->input_count, signature->output_count));
    }
    self->inputs = PyMem_Calloc(most, sizeof *self->inputs);
    self->output_buffers = PyMem_Calloc(most, sizeof *self->output_buffers);
    self->turn = PyThread_allocate_lock();
    if (self->turn == NULL || self->inputs == NULL || self->output_buffers == NULL) {
        PyErr_NoMemory();
        return false;
    }
    ulna_error error;
    PyThreadState *thread = PyEval_SaveThread();
    const ulna_status status = ulna_session_create(self->plan->plan, &self->handle, &error);
    PyEval_RestoreThread(thread);
    return ulna_py_conclude(self->plan, status, &error);
}

PyObject *ulna_py_create_session(PyObject *Py_UNUSED(module), PyObject *plan_capsule) {
    ulna_py_plan *plan = ulna_py_plan_of(plan_capsule);
    if (plan == NULL) {
        return NULL;
    }
    session *self = PyMem_Malloc(sizeof *self);
    if (self == NULL) {
        return PyErr_NoMemory();
    }
    *self = (session){.plan_capsule = Py_NewRef(plan_capsule), .plan = plan};
    PyObject *capsule =
        fill_session(self) ? PyCapsule_New(self, CAPSULE_NAME, destroy_capsule) : NULL;
    if (capsule == NULL) {
        free_session(self);
    }
    return capsule;
}

/* Waits for any other thread's run to end. */
static bool take_turn(session *self) {
    const unsigned long thread = PyThread_get_thread_ident();
    if (self->runner == thread) {
        return ulna_py_refuse("a session cannot be used from inside its own run");
    }
    if (!PyThread_acquire_lock(self->turn, NOWAIT_LOCK)) {
        PyThreadState *state = PyEval_SaveThread();
        PyThread_acquire_lock(self->turn, WAIT_LOCK);
        PyEval_RestoreThread(state);
    }
    self->runner = thread;
    return true;
}

static void end_turn(session *self) {
    self->runner = 0;
    PyThread_release_lock(self->turn);
}

PyObject *ulna_py_reset(PyObject *Py_UNUSED(module), PyObject *capsule) {
    session *self = PyCapsule_GetPointer(capsule, CAPSULE_NAME);
    if (self == NULL || !take_turn(self)) {
        return NULL;
    }
    ulna_session_reset(self->handle);
    end_turn(self);
    Py_RETURN_NONE;
}

/* ---- Inputs ---- */

/* A borrowed reference, or NULL with no exception if the feed has no such input. */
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
    if (arrays == NULL) {
        return NULL;
    }
    bool exact =
        (PyDict_CheckExact(feed) || PyList_CheckExact(feed)) && PyObject_Size(feed) == count;
    for (Py_ssize_t index = 0; exact && index < count; index++) {
        PyObject *array = find_input(feed, names, index);
        exact = array != NULL && ulna_py_is_dense_array(array, signature->inputs[index].type) &&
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
    if (bytes == NULL) {
        return false;
    }
    input->data = PyArray_DATA((PyArrayObject *)bytes);
    const bool stored = ulna_py_store_array(PyList_GetItem(arrays, (Py_ssize_t)index), input);
    return ulna_py_put(arrays, index, bytes) && stored;
}

static bool bind_inputs(const session *self, const ulna_signature *signature, PyObject *arrays) {
    for (size_t index = 0; index < signature->input_count; index++) {
        PyArrayObject *array = (PyArrayObject *)PyList_GetItem(arrays, (Py_ssize_t)index);
        ulna_tensor *input = &self->inputs[index];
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

/* An output whose size the plan knows is computed straight into its array. */
static bool bind_outputs(const session *self, const ulna_signature *signature, PyObject *arrays) {
    for (size_t index = 0; index < signature->output_count; index++) {
        const ulna_tensor *output = &signature->outputs[index];
        const size_t size = ulna_py_is_widened(output->type) ? 0 : ulna_tensor_size(output);
        PyObject *array = size > 0 ? ulna_py_empty_array(output) : Py_NewRef(Py_None);
        if (!ulna_py_put(arrays, index, array)) {
            return false;
        }
        self->output_buffers[index] =
            (ulna_buffer){size > 0 ? PyArray_DATA((PyArrayObject *)array) : NULL, size};
    }
    return true;
}

static bool copy_unbound_outputs(const session *self, size_t count, PyObject *arrays) {
    for (size_t index = 0; index < count; index++) {
        if (self->output_buffers[index].data == NULL &&
            !ulna_py_put(arrays, index,
                         ulna_py_copy_array(ulna_session_output(self->handle, index)))) {
            return false;
        }
    }
    return true;
}

/* ---- Running ---- */

static bool run_without_gil(const session *self, size_t input_count,
                            const ulna_run_options *options) {
    ulna_error error;
    PyThreadState *thread = PyEval_SaveThread();
    const ulna_status status =
        ulna_session_run(self->handle, self->inputs, input_count, options, &error);
    PyEval_RestoreThread(thread);
    return ulna_py_conclude(self->plan, status, &error);
}

static PyObject *run(const session *self, const ulna_signature *signature, PyObject *inputs,
                     const ulna_run_options *options) {
    PyObject *outputs = PyList_New((Py_ssize_t)signature->output_count);
    if (outputs != NULL &&
        !(bind_inputs(self, signature, inputs) && bind_outputs(self, signature, outputs) &&
          run_without_gil(self, signature->input_count, options) &&
          copy_unbound_outputs(self, signature->output_count, outputs))) {
        Py_CLEAR(outputs);
    }
    return outputs;
}

enum { SESSION, SIGNATURE, INPUT_NAMES, FEED, OBSERVER, WANTS_DATA, ARGUMENT_COUNT };

PyObject *ulna_py_run(PyObject *Py_UNUSED(module), PyObject *const *arguments, Py_ssize_t count) {
    if (count != ARGUMENT_COUNT) {
        return PyErr_Format(PyExc_TypeError, "run takes %d arguments", ARGUMENT_COUNT);
    }
    session *self = PyCapsule_GetPointer(arguments[SESSION], CAPSULE_NAME);
    if (self == NULL) {
        return NULL;
    }
    ulna_py_observer observer = {arguments[OBSERVER], arguments[WANTS_DATA] == Py_True};
    const ulna_run_options options = {
        .size = sizeof options,
        .signature = PyLong_AsSize_t(arguments[SIGNATURE]),
        .output_buffers = self->output_buffers,
        .on_layer = observer.function != Py_None ? ulna_py_observe_layer : NULL,
        .user = &observer};
    const ulna_signature *signature = ulna_plan_signature(self->plan->plan, options.signature);
    if (signature == NULL ||
        PyTuple_Size(arguments[INPUT_NAMES]) != (Py_ssize_t)signature->input_count) {
        return PyErr_Format(PyExc_ValueError, "the plan has no such signature");
    }
    PyObject *inputs = gather_inputs(signature, arguments[INPUT_NAMES], arguments[FEED]);
    if (inputs == NULL || inputs == Py_None) {
        return inputs;
    }
    PyObject *outputs = NULL;
    if (take_turn(self)) {
        outputs = run(self, signature, inputs, &options);
        end_turn(self);
    }
    Py_DECREF(inputs);
    return outputs;
}
