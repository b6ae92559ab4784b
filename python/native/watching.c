/* Watching a run: showing each layer to a Python function, and looking out for reasons to stop.
 *
 * The function gets copies, so an array that it keeps never points into a session's memory. What it
 * writes to the outputs' copies is stored back when it returns.
 */
#include "binding.h"

#include <time.h>
#include <ulna/inspect.h>

/* A tuple, which the function cannot change, with None in place of what is not copied. */
static PyObject *copy_all(const ulna_tensor *tensors, size_t count, bool wants_data) {
    PyObject *arrays = PyTuple_New((Py_ssize_t)count);
    for (size_t index = 0; arrays != nullptr && index < count; index++) {
        const ulna_tensor *tensor = &tensors[index];
        const bool is_copied = wants_data && tensor->data != nullptr;
        PyObject *array = is_copied ? ulna_py_copy_array(tensor) : Py_NewRef(Py_None);
        if (array == nullptr || PyTuple_SetItem(arrays, (Py_ssize_t)index, array) < 0) {
            Py_CLEAR(arrays);
        }
    }
    return arrays;
}

static bool store_outputs(PyObject *arrays, const ulna_layer *layer) {
    for (size_t index = 0; index < layer->output_count; index++) {
        const ulna_tensor *output = &layer->outputs[index];
        PyObject *array = PyTuple_GetItem(arrays, (Py_ssize_t)index);
        if (array == Py_None) {
            continue;
        }
        if (!ulna_py_is_dense_array(array, output->type) ||
            (size_t)PyArray_SIZE((PyArrayObject *)array) != ulna_shape_count(&output->shape)) {
            return ulna_py_refuse("the layer callback changed the size or type of '%s'",
                                  output->name);
        }
        if (!ulna_py_store_array(array, output)) {
            return false;
        }
    }
    return true;
}

static bool show(const ulna_py_watcher *watcher, const ulna_layer *layer) {
    PyObject *outputs = copy_all(layer->outputs, layer->output_count, watcher->wants_data);
    if (outputs == nullptr) {
        return false;
    }
    PyObject *result = PyObject_CallFunction(
        watcher->observer, "(NNNNKKK)NNNO", ulna_py_text(layer->name),
        ulna_py_text(layer->operator_name), ulna_py_text(layer->backend),
        ulna_py_text(layer->kernel), (unsigned long long)layer->nanoseconds,
        (unsigned long long)layer->multiply_adds, (unsigned long long)ulna_layer_bytes(layer),
        ulna_py_describe_all(layer->inputs, layer->input_count),
        copy_all(layer->inputs, layer->input_count, watcher->wants_data),
        ulna_py_describe_all(layer->outputs, layer->output_count), outputs);
    const bool shown = result != nullptr && store_outputs(outputs, layer);
    Py_XDECREF(result);
    Py_DECREF(outputs);
    return shown;
}

bool ulna_py_observe_layer(void *user, const ulna_layer *layer) {
    const PyGILState_STATE state = PyGILState_Ensure();
    const bool shown = !PyErr_Occurred() && show(user, layer);
    PyGILState_Release(state);
    return shown;
}

static bool is_terminated(PyObject *run_options) {
    if (run_options == Py_None) {
        return false;
    }
    PyObject *flag = PyObject_GetAttrString(run_options, "terminate");
    const bool is_set = flag == nullptr || PyObject_IsTrue(flag) != 0;
    Py_XDECREF(flag);
    return is_set;
}

bool ulna_py_should_stop(void *user) {
    ulna_py_watcher *watcher = user;
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
    const int64_t now = (int64_t)time.tv_sec * 1000 + time.tv_nsec / 1000000;
    if (now < watcher->next_look) {
        return false;
    }
    /* A short run never waits for the GIL. */
    const bool is_first = watcher->next_look == 0;
    watcher->next_look = now + ULNA_PY_PATIENCE;
    if (is_first) {
        return false;
    }
    const PyGILState_STATE state = PyGILState_Ensure();
    const bool stops =
        PyErr_Occurred() || PyErr_CheckSignals() < 0 || is_terminated(watcher->run_options);
    PyGILState_Release(state);
    return stops;
}
