/* OpenCL devices, and buffers on them. */
#include "binding.h"

#include <string.h>

static const char CAPSULE_NAME[] = "ulna.Buffer";

PyObject *ulna_py_describe_device(const ulna_device_info *device) {
    return Py_BuildValue("NsNNNKnNN", ulna_py_text(device->name), device->kind,
                         ulna_py_text(device->platform), ulna_py_text(device->version),
                         ulna_py_text(device->driver), (unsigned long long)device->memory_size,
                         (Py_ssize_t)device->compute_units, PyBool_FromLong(device->is_default),
                         ulna_py_optional_text(device->refusal));
}

static PyObject *describe_listed(const void *device) {
    return ulna_py_describe_device(device);
}

PyObject *ulna_py_list_devices(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    ulna_error error;
    ulna_device_list *list = nullptr;
    PyThreadState *thread = PyEval_SaveThread();
    const ulna_status status = ulna_list_devices(nullptr, &list, &error);
    PyEval_RestoreThread(thread);
    if (!ulna_py_check(status, &error)) {
        return nullptr;
    }
    PyObject *devices = ULNA_PY_LIST(list->devices, list->count, describe_listed);
    ulna_device_list_free(list);
    return devices;
}

ulna_device_buffer *ulna_py_buffer_of(PyObject *capsule) {
    return PyCapsule_GetPointer(capsule, CAPSULE_NAME);
}

/* The capsule's context is its plan's capsule, which keeps the device open. */
static void destroy_capsule(PyObject *capsule) {
    PyObject *plan_capsule = PyCapsule_GetContext(capsule);
    if (!ulna_py_plan_is_inherited(ulna_py_plan_of(plan_capsule))) {
        ulna_device_buffer_free(ulna_py_buffer_of(capsule));
    }
    Py_DECREF(plan_capsule);
}

PyObject *ulna_py_create_buffer(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *plan_capsule = nullptr;
    Py_ssize_t size = 0;
    const ulna_py_plan *plan = PyArg_ParseTuple(arguments, "On", &plan_capsule, &size)
                                   ? ulna_py_plan_of(plan_capsule)
                                   : nullptr;
    if (plan == nullptr) {
        return nullptr;
    }
    ulna_device *device = ulna_plan_device(plan->plan);
    if (device == nullptr) {
        ulna_py_refuse("this session runs on no device; give it backends=[\"opencl\"]");
        return nullptr;
    }
    ulna_error error;
    ulna_device_buffer *buffer = nullptr;
    if (!ulna_py_check(ulna_device_buffer_create(device, (size_t)size, &buffer, &error), &error)) {
        return nullptr;
    }
    PyObject *capsule = PyCapsule_New(buffer, CAPSULE_NAME, destroy_capsule);
    if (capsule == nullptr) {
        ulna_device_buffer_free(buffer);
        return nullptr;
    }
    PyCapsule_SetContext(capsule, Py_NewRef(plan_capsule));
    return capsule;
}

static ulna_status copy(ulna_device_buffer *buffer, const Py_buffer *host, bool is_upload,
                        ulna_error *error) {
    void *mapped = nullptr;
    const ulna_status status = ulna_device_buffer_map(buffer, &mapped, error);
    if (status != ULNA_OK) {
        return status;
    }
    memcpy(is_upload ? mapped : host->buf, is_upload ? host->buf : mapped,
           Py_MIN((size_t)host->len, ulna_device_buffer_size(buffer)));
    return ulna_device_buffer_unmap(buffer, error);
}

PyObject *ulna_py_copy_buffer(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *capsule = nullptr;
    PyObject *array = nullptr;
    int is_upload = 0;
    ulna_device_buffer *buffer = PyArg_ParseTuple(arguments, "OOp", &capsule, &array, &is_upload)
                                     ? ulna_py_buffer_of(capsule)
                                     : nullptr;
    Py_buffer host;
    if (buffer == nullptr ||
        PyObject_GetBuffer(array, &host, is_upload ? PyBUF_SIMPLE : PyBUF_WRITABLE) < 0) {
        return nullptr;
    }
    ulna_error error;
    const bool is_inherited =
        ulna_py_plan_is_inherited(ulna_py_plan_of(PyCapsule_GetContext(capsule)));
    const bool done = is_inherited ? ulna_py_refuse("a device's memory is lost in a forked child")
                                   : ulna_py_check(copy(buffer, &host, is_upload, &error), &error);
    PyBuffer_Release(&host);
    return done ? Py_NewRef(Py_None) : nullptr;
}
