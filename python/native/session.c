/* Sessions: as many of the library's as there have been runs at once. */
#include "binding.h"

#include <ulna/inspect.h>

static const char CAPSULE_NAME[] = "ulna.Session";

ulna_py_session *ulna_py_session_of(PyObject *capsule) {
    return PyCapsule_GetPointer(capsule, CAPSULE_NAME);
}

static void free_worker(const ulna_py_plan *plan, ulna_py_worker *worker) {
    if (!ulna_py_plan_is_inherited(plan)) {
        ulna_session_free(worker->handle);
    }
    PyMem_Free(worker->inputs);
    PyMem_Free(worker->output_buffers);
    PyMem_Free((void *)worker->device_buffers);
    PyMem_Free(worker);
}

static bool fill_worker(ulna_py_plan *plan, ulna_py_worker *worker) {
    size_t most = 0;
    const ulna_signature *signature = nullptr;
    for (size_t index = 0; (signature = ulna_plan_signature(plan->plan, index)); index++) {
        most = Py_MAX(most, signature->input_count + signature->output_count);
    }
    worker->inputs = PyMem_Calloc(most, sizeof *worker->inputs);
    worker->output_buffers = PyMem_Calloc(most, sizeof *worker->output_buffers);
    worker->device_buffers = PyMem_Calloc(most, sizeof(ulna_device_buffer *));
    if (worker->inputs == nullptr || worker->output_buffers == nullptr ||
        worker->device_buffers == nullptr) {
        PyErr_NoMemory();
        return false;
    }
    ulna_error error;
    PyThreadState *thread = PyEval_SaveThread();
    const ulna_status status = ulna_session_create(plan->plan, &worker->handle, &error);
    PyEval_RestoreThread(thread);
    return ulna_py_conclude(plan, status, &error);
}

static ulna_py_worker *create_worker(ulna_py_plan *plan) {
    ulna_py_worker *worker = PyMem_Calloc(1, sizeof *worker);
    if (worker == nullptr) {
        PyErr_NoMemory();
    } else if (!fill_worker(plan, worker)) {
        free_worker(plan, worker);
        return nullptr;
    }
    return worker;
}

static void free_session(ulna_py_session *self) {
    while (self->idle != nullptr) {
        ulna_py_worker *worker = self->idle;
        self->idle = worker->next;
        free_worker(self->plan, worker);
    }
    if (self->turn != nullptr) {
        PyThread_free_lock(self->turn);
    }
    Py_DECREF(self->plan_capsule);
    PyMem_Free(self);
}

static void destroy_capsule(PyObject *capsule) {
    free_session(ulna_py_session_of(capsule));
}

static bool fill_session(ulna_py_session *self) {
    if (ulna_model_is_stateful(self->plan->model)) {
        self->turn = PyThread_allocate_lock();
        if (self->turn == nullptr) {
            PyErr_NoMemory();
            return false;
        }
    }
    self->idle = create_worker(self->plan);
    return self->idle != nullptr;
}

PyObject *ulna_py_create_session(PyObject *Py_UNUSED(module), PyObject *plan_capsule) {
    ulna_py_plan *plan = ulna_py_plan_of(plan_capsule);
    if (plan == nullptr) {
        return nullptr;
    }
    ulna_py_session *self = PyMem_Malloc(sizeof *self);
    if (self == nullptr) {
        return PyErr_NoMemory();
    }
    *self = (ulna_py_session){.plan_capsule = Py_NewRef(plan_capsule), .plan = plan};
    PyObject *capsule =
        fill_session(self) ? PyCapsule_New(self, CAPSULE_NAME, destroy_capsule) : nullptr;
    if (capsule == nullptr) {
        free_session(self);
    }
    return capsule;
}

/* Waits for any other thread's run to end, or for a signal whose handler raises. */
static bool take_turn(ulna_py_session *self) {
    const unsigned long thread = PyThread_get_thread_ident();
    if (self->runner == thread) {
        return ulna_py_refuse("a session that keeps state cannot be used from inside its own run");
    }
    for (bool has_turn = PyThread_acquire_lock(self->turn, NOWAIT_LOCK); !has_turn;) {
        if (PyErr_CheckSignals() < 0) {
            return false;
        }
        PyThreadState *state = PyEval_SaveThread();
        has_turn = PyThread_acquire_lock_timed(self->turn, ULNA_PY_PATIENCE * 1000, false) ==
                   PY_LOCK_ACQUIRED;
        PyEval_RestoreThread(state);
    }
    self->runner = thread;
    return true;
}

ulna_py_worker *ulna_py_take_worker(ulna_py_session *session) {
    if (session->turn != nullptr && !take_turn(session)) {
        return nullptr;
    }
    ulna_py_worker *worker = session->idle;
    if (worker == nullptr) {
        return create_worker(session->plan);
    }
    session->idle = worker->next;
    return worker;
}

void ulna_py_return_worker(ulna_py_session *session, ulna_py_worker *worker) {
    worker->next = session->idle;
    session->idle = worker;
    if (session->turn != nullptr) {
        session->runner = 0;
        PyThread_release_lock(session->turn);
    }
}

PyObject *ulna_py_reset(PyObject *Py_UNUSED(module), PyObject *capsule) {
    ulna_py_session *self = ulna_py_session_of(capsule);
    ulna_py_worker *worker = self == nullptr ? nullptr : ulna_py_take_worker(self);
    if (worker == nullptr) {
        return nullptr;
    }
    ulna_session_reset(worker->handle);
    ulna_py_return_worker(self, worker);
    Py_RETURN_NONE;
}
