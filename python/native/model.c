/* What needs a model's file but no plan: surveying it, and converting it. */
#include "binding.h"

#include <ulna/inspect.h>
#include <ulna/save.h>

int ulna_py_read_source(PyObject *pair, void *source) {
    ulna_py_source *result = source;
    PyObject *bytes = nullptr;
    int is_path = 0;
    if (!PyArg_Parse(pair, "(Sp)", &bytes, &is_path)) {
        return false;
    }
    *result = (ulna_py_source){nullptr, PyBytes_AsString(bytes), (size_t)PyBytes_Size(bytes)};
    return !is_path || PyArg_Parse(bytes, "y", &result->path);
}

int ulna_py_read_limits(PyObject *fields, void *limits) {
    ulna_limits *result = limits;
    return PyArg_Parse(fields, "(nnnnnn)", &result->memory, &result->tensor_size, &result->nodes,
                       &result->nesting, &result->expansion, &result->folding);
}

ulna_status ulna_py_load(ulna_context *context, const ulna_py_source *source, ulna_model **model,
                         ulna_error *error) {
    return source->path != nullptr
               ? ulna_model_load(context, source->path, model, error)
               : ulna_model_load_bytes(context, source->bytes, source->size, model, error);
}

/* One with no threads of its own, since it runs nothing. */
static ulna_context *create_context(const ulna_limits *limits) {
    const ulna_context_options options = {.size = sizeof options, .threads = 1, .limits = *limits};
    ulna_context *context = nullptr;
    ulna_error error;
    return ulna_py_check(ulna_context_create(&options, &context, &error), &error) ? context
                                                                                  : nullptr;
}

/* ---- Converting ---- */

static bool write_to_stream(void *stream, const void *bytes, size_t size) {
    const PyGILState_STATE state = PyGILState_Ensure();
    PyObject *result = PyObject_CallMethod(stream, "write", "y#", bytes, (Py_ssize_t)size);
    Py_XDECREF(result);
    PyGILState_Release(state);
    return result != nullptr;
}

PyObject *ulna_py_convert(PyObject *Py_UNUSED(module), PyObject *arguments) {
    ulna_py_source source;
    ulna_limits limits;
    PyObject *target = nullptr;
    const char *path = nullptr;
    if (!PyArg_ParseTuple(arguments, "O&O&O", ulna_py_read_source, &source, ulna_py_read_limits,
                          &limits, &target) ||
        (PyBytes_Check(target) && !PyArg_Parse(target, "y", &path))) {
        return nullptr;
    }
    ulna_context *context = create_context(&limits);
    if (context == nullptr) {
        return nullptr;
    }
    ulna_error error;
    ulna_model *model = nullptr;
    PyThreadState *thread = PyEval_SaveThread();
    ulna_status status = ulna_py_load(context, &source, &model, &error);
    if (status == ULNA_OK) {
        status = path != nullptr ? ulna_model_save(model, path, &error)
                                 : ulna_model_write(model, write_to_stream, target, &error);
    }
    ulna_model_free(model);
    ulna_context_free(context);
    PyEval_RestoreThread(thread);
    return ulna_py_check(status, &error) ? Py_NewRef(Py_None) : nullptr;
}

/* ---- Surveying ---- */

static PyObject *describe_port(const void *item) {
    const ulna_port *port = item;
    const char *type = port->foreign_type;
    return Py_BuildValue("NN", ulna_py_describe(&port->tensor),
                         ulna_py_text(type != nullptr ? type : ulna_type_name(port->tensor.type)));
}

static PyObject *describe_operator(const void *item) {
    const ulna_operator_count *uses = item;
    return Py_BuildValue("Nn", ulna_py_text(uses->name), (Py_ssize_t)uses->count);
}

static PyObject *describe_text(const void *item) {
    return ulna_py_text(*(const char *const *)item);
}

static PyObject *describe_property(const void *item) {
    const ulna_property *property = item;
    return Py_BuildValue("NN", ulna_py_text(property->key), ulna_py_text(property->value));
}

static PyObject *describe_survey(const ulna_survey *survey) {
    return Py_BuildValue(
        "sNNNNN", survey->format, ULNA_PY_LIST(survey->inputs, survey->input_count, describe_port),
        ULNA_PY_LIST(survey->outputs, survey->output_count, describe_port),
        ULNA_PY_LIST(survey->operators, survey->operator_count, describe_operator),
        ULNA_PY_LIST(survey->missing, survey->missing_count, describe_text),
        ULNA_PY_LIST(survey->properties, survey->property_count, describe_property));
}

PyObject *ulna_py_survey(PyObject *Py_UNUSED(module), PyObject *arguments) {
    ulna_py_source from;
    ulna_limits limits;
    if (!PyArg_ParseTuple(arguments, "O&O&", ulna_py_read_source, &from, ulna_py_read_limits,
                          &limits)) {
        return nullptr;
    }
    ulna_context *context = create_context(&limits);
    if (context == nullptr) {
        return nullptr;
    }
    ulna_error error;
    ulna_survey *survey = nullptr;
    PyThreadState *thread = PyEval_SaveThread();
    const ulna_status status =
        from.path != nullptr ? ulna_survey_file(context, from.path, &survey, &error)
                             : ulna_survey_bytes(context, from.bytes, from.size, &survey, &error);
    PyEval_RestoreThread(thread);
    PyObject *result = ulna_py_check(status, &error) ? describe_survey(survey) : nullptr;
    ulna_survey_free(survey);
    ulna_context_free(context);
    return result;
}
