"""Sessions among threads and forked processes."""

import copy
import gc
import multiprocessing
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ulna
from real_models import MODELS
from small_models import arithmetic, matrix_product

PATIENCE = 60  # Seconds after which a wait counts as a hang.
X = np.random.default_rng(1).standard_normal((128, 128), np.float32)

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork.*:DeprecationWarning")


@pytest.mark.parametrize("share", [lambda session: session, copy.copy], ids=["one", "copies"])
def test_threads_get_their_own_results(share):
    session = ulna.InferenceSession(arithmetic(("rows", 3)), threads=2)

    def work(rows):
        mine = share(session)
        ones = np.ones((1000 * rows, 3), np.float32)
        for _ in range(50):
            assert_array_equal(mine.run(None, [ones * rows, ones])[1], ones * (rows - 1))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(1, 9)))


def test_other_threads_run_meanwhile():
    """With switching off, this thread gets the GIL back only when the other lets go of it."""
    session = ulna.InferenceSession(matrix_product(128), threads=1)
    noticed = []
    runs = iter(range(100_000))

    def work():
        while not noticed and next(runs, None) is not None:
            session.run(None, [X])

    interval = sys.getswitchinterval()
    sys.setswitchinterval(10 * PATIENCE)
    try:
        thread = threading.Thread(target=work)
        thread.start()
        noticed.append(True)
        thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert next(runs, None) is not None


def test_a_copy_has_its_own_state_and_outlives_the_original(shared):
    model = MODELS["mnist-lstm-fp32"]
    feed = model.feeds(shared)[0]
    session = ulna.InferenceSession(model.path(shared))
    first, second = (session.run(None, feed)[0] for _ in range(2))
    assert not np.array_equal(first, second)
    twin = copy.copy(session)
    del session
    gc.collect()
    assert_array_equal(twin.run(None, feed)[0], first)


def assert_succeeds_in_a_forked_child(function):
    child = multiprocessing.get_context("fork").Process(target=function)
    child.start()
    child.join(PATIENCE)
    exit_code = child.exitcode
    child.kill()
    assert exit_code == 0


def test_a_forked_child_runs_copies_and_frees_inherited_sessions():
    sessions = [ulna.InferenceSession(matrix_product(128), threads=3) for _ in range(3)]
    expected = [each.run(None, [X]) for each in sessions]

    def child():
        assert_array_equal(sessions[0].run(None, [X]), expected[0])
        assert_array_equal(copy.copy(sessions[1]).run(None, [X]), expected[1])
        sessions.clear()
        gc.collect()

    assert_succeeds_in_a_forked_child(child)
    assert_array_equal(sessions[0].run(None, [X]), expected[0])


def test_a_child_forked_in_the_middle_of_another_threads_run_can_run():
    session = ulna.InferenceSession(matrix_product(128), threads=2)
    expected = session.run(None, [X])
    inside, forked = threading.Event(), threading.Event()

    def hold(_):
        inside.set()
        forked.wait(PATIENCE)

    with ThreadPoolExecutor(1) as pool:
        held = pool.submit(session.run, None, [X], on_layer=hold)
        assert inside.wait(PATIENCE)
        try:
            assert_succeeds_in_a_forked_child(
                lambda: assert_array_equal(session.run(None, [X]), expected)
            )
        finally:
            forked.set()
    assert_array_equal(held.result(), expected)
