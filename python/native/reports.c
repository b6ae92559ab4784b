/* Reporting on a plan's graph, and comparing it with another plan. */
#include "binding.h"

#include <ulna/compare.h>
#include <ulna/inspect.h>

static PyObject *describe_node(const void *item) {
    const ulna_node_report *node = item;
    return Py_BuildValue("(NNssnzsK)N", ulna_py_text(node->name), ulna_py_text(node->operator_name),
                         node->primitive, node->attributes, (Py_ssize_t)node->depth, node->backend,
                         node->reason, (unsigned long long)node->multiply_adds,
                         ulna_py_describe_all(node->outputs, node->output_count));
}

PyObject *ulna_py_report(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *capsule = nullptr;
    Py_ssize_t signature = 0;
    int is_rewritten = 0;
    const ulna_py_plan *plan =
        PyArg_ParseTuple(arguments, "Onp", &capsule, &signature, &is_rewritten)
            ? ulna_py_plan_of(capsule)
            : nullptr;
    if (plan == nullptr) {
        return nullptr;
    }
    ulna_error error;
    ulna_report *report = nullptr;
    if (!ulna_py_check(is_rewritten
                           ? ulna_plan_report(plan->plan, (size_t)signature, &report, &error)
                           : ulna_model_report(plan->model, (size_t)signature, &report, &error),
                       &error)) {
        return nullptr;
    }
    PyObject *result = Py_BuildValue(
        "N(nKKs)", ULNA_PY_LIST(report->nodes, report->node_count, describe_node),
        (Py_ssize_t)report->open_node_count, (unsigned long long)report->multiply_adds,
        (unsigned long long)report->constant_bytes, report->dot);
    ulna_report_free(report);
    return result;
}

static PyObject *describe_deviation(const ulna_deviation *deviation) {
    if (!deviation->is_measured) {
        Py_RETURN_NONE;
    }
    return Py_BuildValue("dddn", deviation->relative, deviation->largest, deviation->steps,
                         (Py_ssize_t)deviation->nan_count);
}

static bool pass_difference(void *user, const ulna_difference *difference) {
    const ulna_py_watcher *watcher = user;
    const PyGILState_STATE state = PyGILState_Ensure();
    PyObject *result = PyObject_CallFunction(
        watcher->observer, "(NNzzNn)NNN", ulna_py_text(difference->name),
        ulna_py_optional_text(difference->operator_name), difference->backend, difference->kernel,
        PyBool_FromLong(difference->end_to_end.diverges || difference->isolated.diverges),
        (Py_ssize_t)difference->baseline_nan_count, ulna_py_describe(&difference->tensor),
        describe_deviation(&difference->end_to_end), describe_deviation(&difference->isolated));
    Py_XDECREF(result);
    PyGILState_Release(state);
    return result != nullptr;
}

static bool compare(ulna_py_plan *plan, PyObject *arrays, ulna_compare_options options) {
    const ulna_signature *signature = ulna_plan_signature(plan->plan, options.signature);
    if (signature == nullptr || (size_t)PyList_Size(arrays) != signature->input_count) {
        return ulna_py_refuse("the inputs suit none of the plan's signatures");
    }
    ulna_tensor *inputs = PyMem_Calloc(signature->input_count, sizeof *inputs);
    if (inputs == nullptr) {
        PyErr_NoMemory();
        return false;
    }
    bool done = ulna_py_bind_inputs(signature, arrays, inputs);
    if (done) {
        ulna_error error;
        options.candidate = &plan->options;
        PyThreadState *thread = PyEval_SaveThread();
        const ulna_status status =
            ulna_compare(plan->model, inputs, signature->input_count, &options, &error);
        PyEval_RestoreThread(thread);
        done = ulna_py_conclude(plan, status, &error);
    }
    PyMem_Free(inputs);
    return done;
}

PyObject *ulna_py_compare(PyObject *Py_UNUSED(module), PyObject *arguments) {
    ulna_py_watcher watcher = {.run_options = Py_None};
    ulna_compare_options options = {.size = sizeof options,
                                    .on_difference = pass_difference,
                                    .should_stop = ulna_py_should_stop,
                                    .user = &watcher};
    PyObject *capsule = nullptr;
    PyObject *arrays = nullptr;
    Py_ssize_t signature = 0;
    if (!PyArg_ParseTuple(arguments, "OnO!zO&dO", &capsule, &signature, &PyList_Type, &arrays,
                          &options.baseline_backends, ulna_py_read_precision,
                          &options.baseline_precision, &options.tolerance, &watcher.observer)) {
        return nullptr;
    }
    options.signature = (size_t)signature;
    ulna_py_plan *plan = ulna_py_plan_of(capsule);
    return plan != nullptr && compare(plan, arrays, options) ? Py_NewRef(Py_None) : nullptr;
}
