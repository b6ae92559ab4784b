/* Tensors as NumPy arrays, and back. */
#include "binding.h"

#include <math.h>
#include <string.h>

static const int NUMPY_TYPES[ULNA_TYPE_COUNT] = {
    [ULNA_FLOAT32] = NPY_FLOAT32, [ULNA_FLOAT16] = NPY_FLOAT16, [ULNA_BFLOAT16] = NPY_FLOAT32,
    [ULNA_FLOAT64] = NPY_FLOAT64, [ULNA_INT8] = NPY_INT8,       [ULNA_UINT8] = NPY_UINT8,
    [ULNA_INT16] = NPY_INT16,     [ULNA_UINT16] = NPY_UINT16,   [ULNA_INT32] = NPY_INT32,
    [ULNA_UINT32] = NPY_UINT32,   [ULNA_INT64] = NPY_INT64,     [ULNA_UINT64] = NPY_UINT64,
    [ULNA_BOOL] = NPY_BOOL,       [ULNA_INT4] = NPY_INT8,       [ULNA_UINT4] = NPY_UINT8,
};

bool ulna_py_is_widened(ulna_type type) {
    return type == ULNA_BFLOAT16 || type == ULNA_INT4 || type == ULNA_UINT4;
}

bool ulna_py_is_dense_array(PyObject *object, ulna_type type) {
    if (!PyArray_CheckExact(object)) {
        return false;
    }
    PyArrayObject *array = (PyArrayObject *)object;
    return PyArray_EquivTypenums(PyArray_TYPE(array), NUMPY_TYPES[type]) &&
           PyArray_ISCARRAY_RO(array) && PyArray_NDIM(array) <= ULNA_MAX_RANK;
}

PyObject *ulna_py_empty_array(const ulna_tensor *tensor) {
    npy_intp dims[ULNA_MAX_RANK];
    for (int32_t axis = 0; axis < tensor->shape.rank; axis++) {
        dims[axis] = (npy_intp)tensor->shape.dims[axis];
    }
    return PyArray_SimpleNew(tensor->shape.rank, dims, NUMPY_TYPES[tensor->type]);
}

/* The stored numbers of a tensor of a widened type, in its own memory and in an array's. */
typedef struct encodings {
    ulna_tensor narrow;
    ulna_tensor wide;
} encodings;

static encodings encodings_of(const ulna_tensor *tensor, PyObject *array) {
    encodings both = {
        .narrow = {.type = tensor->type, .shape = tensor->shape, .data = tensor->data},
        .wide = {.type = ULNA_FLOAT32,
                 .shape = tensor->shape,
                 .data = PyArray_DATA((PyArrayObject *)array)}};
    if (tensor->type != ULNA_BFLOAT16) {
        both.wide.type = tensor->type == ULNA_INT4 ? ULNA_INT8 : ULNA_UINT8;
    }
    return both;
}

PyObject *ulna_py_copy_array(const ulna_tensor *tensor) {
    PyObject *array = ulna_py_empty_array(tensor);
    const size_t count = ulna_shape_count(&tensor->shape);
    if (array == nullptr || count == 0) {
        return array;
    }
    if (!ulna_py_is_widened(tensor->type)) {
        memcpy(PyArray_DATA((PyArrayObject *)array), tensor->data, ulna_tensor_size(tensor));
        return array;
    }
    const encodings both = encodings_of(tensor, array);
    for (size_t index = 0; index < count; index++) {
        ulna_tensor_set(&both.wide, index, ulna_tensor_get(&both.narrow, index));
    }
    return array;
}

static bool store_narrowed(PyObject *array, const ulna_tensor *tensor) {
    const encodings both = encodings_of(tensor, array);
    const size_t count = ulna_shape_count(&tensor->shape);
    for (size_t index = 0; index < count; index++) {
        const double value = ulna_tensor_get(&both.wide, index);
        ulna_tensor_set(&both.narrow, index, value);
        if (!isnan(value) && ulna_tensor_get(&both.narrow, index) != value) {
            return ulna_py_refuse("'%s' is %s, which cannot hold %.9g", tensor->name,
                                  ulna_type_name(tensor->type), value);
        }
    }
    return true;
}

bool ulna_py_store_array(PyObject *array, const ulna_tensor *tensor) {
    if (ulna_py_is_widened(tensor->type)) {
        return store_narrowed(array, tensor);
    }
    const void *data = PyArray_DATA((PyArrayObject *)array);
    const size_t size = ulna_tensor_size(tensor);
    if (size > 0 && memcmp(tensor->data, data, size) != 0) {
        memcpy(tensor->data, data, size);
    }
    return true;
}

static PyObject *describe_shape(const ulna_shape *shape) {
    if (shape->rank == ULNA_UNKNOWN) {
        Py_RETURN_NONE;
    }
    PyObject *dims = PyList_New(shape->rank);
    for (int32_t axis = 0; dims != nullptr && axis < shape->rank; axis++) {
        const int64_t size = shape->dims[axis];
        if (!ulna_py_put(dims, (size_t)axis,
                         size == ULNA_UNKNOWN ? Py_NewRef(Py_None) : PyLong_FromLongLong(size))) {
            Py_CLEAR(dims);
        }
    }
    return dims;
}

static PyObject *describe_quantization(const ulna_quantization *quantization) {
    if (quantization->count == 0) {
        Py_RETURN_NONE;
    }
    const ulna_shape shape = {1, {(int64_t)quantization->count}};
    const ulna_tensor scales = {
        .type = ULNA_FLOAT32, .shape = shape, .data = (void *)quantization->scales};
    const ulna_tensor zero_points = {
        .type = ULNA_INT32, .shape = shape, .data = (void *)quantization->zero_points};
    return Py_BuildValue("NNi", ulna_py_copy_array(&scales), ulna_py_copy_array(&zero_points),
                         (int)quantization->axis);
}

PyObject *ulna_py_describe(const ulna_tensor *tensor) {
    return Py_BuildValue("NNNN", ulna_py_text(tensor->name), describe_shape(&tensor->shape),
                         PyArray_DescrFromType(NUMPY_TYPES[tensor->type]),
                         describe_quantization(&tensor->quantization));
}

static PyObject *describe_item(const void *tensor) {
    return ulna_py_describe(tensor);
}

PyObject *ulna_py_describe_all(const ulna_tensor *tensors, size_t count) {
    return ULNA_PY_LIST(tensors, count, describe_item);
}
