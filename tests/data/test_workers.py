import multiprocessing
import os
import subprocess
import threading

import pytest

from synthetic_ct.data.workers import in_workers, usual_workers
from synthetic_ct.errors import InputError


def test_results_come_in_order_from_other_processes():
    results = list(in_workers(lambda task: (task, os.getpid()), iter(range(9)), 2, ahead=1))
    assert [task for task, _ in results] == list(range(9))
    assert len({process for _, process in results} - {os.getpid()}) == 2


def test_an_error_arrives_as_it_was_raised():
    def refuse(task):
        raise InputError(f"task {task}") from KeyError()

    with pytest.raises(InputError, match=r"^task 0$") as caught:
        next(in_workers(refuse, iter(range(3)), 1, ahead=1))
    assert isinstance(caught.value.__cause__, KeyError)


def test_a_worker_outlives_the_signals_that_stop_a_run_and_ends_with_it(monkeypatch):
    def fork_with_threads(fork=os.fork):  # as ITK's pool does
        if not (child := fork()):
            for _ in range(4):
                threading.Thread(target=threading.Event().wait, daemon=True).start()
        return child

    monkeypatch.setattr(os, "fork", fork_with_threads)
    results = in_workers(lambda _: os.getpid(), iter(range(9)), 1, ahead=1)
    worker = next(results)
    subprocess.run(f"kill -INT {worker}; kill -TERM {worker}", shell=True, check=True)
    assert [next(results) for _ in range(4)] == [worker] * 4
    (process,) = [each for each in multiprocessing.active_children() if each.pid == worker]
    process.terminate()  # as Python does at its exit
    process.join(30)
    assert process.exitcode == 0


def test_the_workers_follow_the_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(12))
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    assert usual_workers(share_cores=False) == 5
    for threads, workers in ((1, 0), (6, 6), (64, 16)):
        monkeypatch.setattr("torch.get_num_threads", lambda threads=threads: threads)
        assert usual_workers(share_cores=True) == workers
