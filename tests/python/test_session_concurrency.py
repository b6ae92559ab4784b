"""Sessions among threads and forked processes."""

import copy
import gc
import multiprocessing
import pickle
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ulna
from real_models import MODELS
from small_models import arithmetic, endless_loop, matrix_product, running_total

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


def test_runs_on_one_session_overlap():
    session = ulna.InferenceSession(matrix_product(128), threads=2)
    (expected,) = session.run(None, [X])
    all_inside = threading.Barrier(3, timeout=PATIENCE)

    def work(factor):
        return session.run(None, [X * factor], on_layer=lambda _: all_inside.wait())[0] / factor

    with ThreadPoolExecutor(3) as pool:
        for result in pool.map(work, [1, 2, 4]):
            assert_array_equal(result, expected)


def test_runs_of_a_model_with_state_take_turns_and_lose_no_step():
    session = ulna.InferenceSession(running_total())
    with ThreadPoolExecutor(4) as pool:
        totals = pool.map(lambda _: session.run(None, [[1]])[0].item(), range(400))
    assert sorted(totals) == list(range(1, 401))


def press_ctrl_c_soon():
    main = threading.main_thread().ident
    threading.Timer(0.3, signal.pthread_kill, [main, signal.SIGINT]).start()


def handle_ctrl_c_as_usual():
    """A process that was started in the background inherits SIGINT as ignored."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.mark.parametrize("method", ["run", "compare"])
def test_ctrl_c_stops_a_long_run_and_leaves_the_session_sound(method):
    def child():
        handle_ctrl_c_as_usual()
        session = ulna.InferenceSession(endless_loop(), threads=1)
        call = session.compare if method == "compare" else lambda feed: session.run(None, feed)
        press_ctrl_c_soon()
        with pytest.raises(KeyboardInterrupt):
            call([2**62])
        assert session.run(None, [1]) == [1]

    assert_succeeds_in_a_forked_child(child)


def test_ctrl_c_ends_the_wait_for_another_threads_run():
    def child():
        handle_ctrl_c_as_usual()
        session = ulna.InferenceSession(running_total())
        inside, released = threading.Event(), threading.Event()

        def hold(_):
            inside.set()
            released.wait(2 * PATIENCE)

        with ThreadPoolExecutor(1) as pool:
            pool.submit(session.run, None, [[1]], on_layer=hold)
            inside.wait(PATIENCE)
            press_ctrl_c_soon()
            with pytest.raises(KeyboardInterrupt):
                session.run(None, [[100]])
            released.set()
        assert session.run(None, [[2]]) == [3]

    assert_succeeds_in_a_forked_child(child)


def test_another_thread_can_terminate_a_run():
    def child():
        session, options = ulna.InferenceSession(endless_loop(), threads=1), ulna.RunOptions()
        threading.Timer(0.3, setattr, [options, "terminate", True]).start()
        for turns in (2**62, 1):
            with pytest.raises(ulna.CancelledError):
                session.run(None, [turns], options)

    assert_succeeds_in_a_forked_child(child)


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


def test_a_replaced_file_never_becomes_another_model_in_a_child_or_a_pickle(tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(arithmetic((2,)))
    session = ulna.InferenceSession(path)
    pickled = pickle.dumps(session)
    (tmp_path / "next").write_bytes(matrix_product(2))
    (tmp_path / "next").rename(path)

    def refuses(function, *arguments):
        with pytest.raises(ulna.InvalidModelError, match="has been changed"):
            function(*arguments)

    refuses(pickle.loads, pickled)
    refuses(pickle.dumps, session)
    assert_succeeds_in_a_forked_child(lambda: refuses(session.run, None, [[1, 2], [3, 4]]))
    assert session.run(["difference"], [[1, 2], [3, 4]])[0].tolist() == [-2, -2]
