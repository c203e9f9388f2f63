import _thread
import itertools
import multiprocessing
import threading
import time

import joblib
import pytest

from dendrum._threads import ordered_map, thread_count

# Only a failing test waits this long.
PATIENCE = 30


def test_n_jobs_reads_as_in_joblib():
    assert [thread_count(n_jobs) for n_jobs in (None, 3, -1)] == [1, 3, joblib.cpu_count()]
    assert thread_count(-10_000) == 1
    with joblib.parallel_config(n_jobs=5):
        assert (thread_count(None), thread_count(2)) == (5, 2)


def test_threads_are_counted_for_this_machine_whatever_the_backend(monkeypatch):
    class Cluster(joblib.parallel.ThreadingBackend):
        def effective_n_jobs(self, n_jobs):
            return 500

    with joblib.parallel_config(Cluster(), n_jobs=-1):
        assert (thread_count(2), thread_count(None)) == (2, joblib.cpu_count())
    # The workers of a multiprocessing pool are daemons, which joblib gives one job.
    monkeypatch.setitem(multiprocessing.current_process()._config, "daemon", True)
    assert thread_count(4) == 4


@pytest.mark.parametrize("n_jobs", [0, 1.5, "2"])
def test_a_bad_n_jobs_is_named(n_jobs):
    with pytest.raises(ValueError, match="n_jobs"):
        thread_count(n_jobs)


def test_results_keep_their_order_when_later_items_finish_first():
    done = [threading.Event() for _ in range(4)]

    def wait_for_the_next(item):
        assert item == 3 or done[item + 1].wait(PATIENCE)
        done[item].set()
        return item * item

    assert list(ordered_map(wait_for_the_next, range(4), 4)) == [0, 1, 4, 9]


def test_only_a_few_items_are_taken_ahead():
    items = itertools.count()
    results = ordered_map(str, items, 3)
    assert list(itertools.islice(results, 20)) == [str(item) for item in range(20)]
    results.close()
    assert next(items) <= 20 + 2 * 3


def test_one_thread_is_the_callers_unless_it_can_be_interrupted():
    def thread(_):
        return threading.get_ident()

    assert list(ordered_map(thread, [0], 1)) == [thread(0)]
    assert list(ordered_map(thread, [0], 1, pytest.fail)) != [thread(0)]


@pytest.mark.parametrize("leave", ["error", "close"])
def test_leaving_early_interrupts_running_calls_and_ends_the_threads(leave):
    started, stop, stopped, threads = threading.Event(), threading.Event(), [], set()

    def work(item):
        threads.add(threading.current_thread())
        if item == 0:
            return started.wait(PATIENCE) / (leave == "close")
        started.set()
        return stopped.append(stop.wait(PATIENCE))

    results = ordered_map(work, range(100), 2, stop.set)
    if leave == "error":
        with pytest.raises(ZeroDivisionError):
            next(results)
    else:
        next(results)
        results.close()
    assert set(stopped) == {True}
    assert len(stopped) < 10
    assert not any(thread.is_alive() for thread in threads)


@pytest.mark.usefixtures("ctrl_c_works")
def test_ctrl_c_is_seen_where_it_does_not_end_a_wait_as_on_windows():
    stop, stopped_in_time = threading.Event(), []

    def work(_):
        time.sleep(0.05)
        # This raises Python's flag for Ctrl-C, but sends no signal that would wake the caller.
        _thread.interrupt_main()
        stopped_in_time.append(stop.wait(20))

    with pytest.raises(KeyboardInterrupt):
        list(ordered_map(work, [0], 1, stop.set))
    assert stopped_in_time == [True]
