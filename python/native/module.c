/* The module ulna._native, and the conversions that all its functions use. */
#define ULNA_IMPORTS_NUMPY
#include "binding.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

PyObject *ulna_py_text(const char *text) {
    const char *bytes = text != nullptr ? text : "";
    return PyUnicode_DecodeUTF8(bytes, (Py_ssize_t)strlen(bytes), "backslashreplace");
}

PyObject *ulna_py_optional_text(const char *text) {
    return text != nullptr ? ulna_py_text(text) : Py_NewRef(Py_None);
}

static const char *exception_name(ulna_status status) {
    switch (status) {
    case ULNA_INVALID_ARGUMENT:
        return "InvalidArgumentError";
    case ULNA_INVALID_MODEL:
        return "InvalidModelError";
    case ULNA_UNSUPPORTED:
        return "UnsupportedError";
    case ULNA_OUT_OF_MEMORY:
        return "OutOfMemoryError";
    case ULNA_SYSTEM_ERROR:
        return "SystemCallError";
    case ULNA_DEVICE_ERROR:
        return "DeviceError";
    case ULNA_CANCELLED:
        return "CancelledError";
    case ULNA_TIMED_OUT:
        return "TimedOutError";
    default:
        return "Error";
    }
}

static void raise_error(const ulna_error *error) {
    PyObject *errors = PyImport_ImportModule("ulna._errors");
    if (errors == nullptr) {
        return;
    }
    PyObject *exception = PyObject_CallMethod(errors, exception_name(error->status), "N",
                                              ulna_py_text(error->message));
    if (exception != nullptr) {
        PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
        Py_DECREF(exception);
    }
    Py_DECREF(errors);
}

bool ulna_py_check(ulna_status status, const ulna_error *error) {
    if (status != ULNA_OK && !PyErr_Occurred()) {
        raise_error(error);
    }
    return status == ULNA_OK;
}

bool ulna_py_refuse(const char *format, ...) {
    ulna_error error = {.status = ULNA_INVALID_ARGUMENT};
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(error.message, sizeof error.message, format, arguments);
    va_end(arguments);
    raise_error(&error);
    return false;
}

bool ulna_py_put(PyObject *list, size_t index, PyObject *item) {
    return item != nullptr && PyList_SetItem(list, (Py_ssize_t)index, item) == 0;
}

PyObject *ulna_py_list(const void *items, size_t count, size_t size,
                       PyObject *(*describe)(const void *item)) {
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (size_t index = 0; list != nullptr && index < count; index++) {
        if (!ulna_py_put(list, index, describe((const char *)items + index * size))) {
            Py_CLEAR(list);
        }
    }
    return list;
}

static PyObject *version(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    return ulna_py_text(ulna_version());
}

static PyObject *rewrite_names(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    size_t count = 0;
    while (ulna_rewrite_name(count) != nullptr) {
        count++;
    }
    PyObject *names = PyList_New((Py_ssize_t)count);
    for (size_t index = 0; names != nullptr && index < count; index++) {
        if (!ulna_py_put(names, index, ulna_py_text(ulna_rewrite_name(index)))) {
            Py_CLEAR(names);
        }
    }
    return names;
}

static PyMethodDef functions[] = {
    {"version", version, METH_NOARGS, nullptr},
    {"rewrite_names", rewrite_names, METH_NOARGS, "The names that `disabled_rewrites` accepts."},
    {"create_plan", ulna_py_create_plan, METH_VARARGS, nullptr},
    {"describe_plan", ulna_py_describe_plan, METH_O, nullptr},
    {"account", ulna_py_account, METH_O, nullptr},
    {"create_session", ulna_py_create_session, METH_O, nullptr},
    {"run", (PyCFunction)(void (*)(void))ulna_py_run, METH_FASTCALL, nullptr},
    {"reset", ulna_py_reset, METH_O, nullptr},
    {"survey", ulna_py_survey, METH_VARARGS, nullptr},
    {"convert", ulna_py_convert, METH_VARARGS, nullptr},
    {"report", ulna_py_report, METH_VARARGS, nullptr},
    {"compare", ulna_py_compare, METH_VARARGS, nullptr},
    {"list_devices", ulna_py_list_devices, METH_NOARGS, nullptr},
    {"create_buffer", ulna_py_create_buffer, METH_VARARGS, nullptr},
    {"copy_buffer", ulna_py_copy_buffer, METH_VARARGS, nullptr},
    {nullptr},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "ulna._native",
                                 .m_methods = functions};

/* NOLINTBEGIN(misc-use-internal-linkage,readability-identifier-naming): Python's choice. */
PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void) {
    return PyArray_ImportNumPyAPI() < 0 ? nullptr : PyModuleDef_Init(&definition);
}
/* NOLINTEND(misc-use-internal-linkage,readability-identifier-naming) */
