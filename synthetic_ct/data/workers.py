"""Processes that prepare samples. Threads would spend their time waiting for Python's lock."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import tee
from typing import Any, TypeVar

import cv2
import torch
from torch.utils.data import DataLoader, Dataset

Task = TypeVar("Task")
Result = TypeVar("Result")

_MOST_WORKERS = 16
_STOPS = signal.SIGINT, signal.SIGTERM
_CAN_FORK = sys.platform == "linux"  # elsewhere it is unsafe, or impossible


def usual_workers(*, share_cores: bool) -> int:
    """One for each of the network's threads, or beside a GPU, for each of this rank's other cores."""
    if not _CAN_FORK:
        return 0
    if share_cores:
        return min(threads, _MOST_WORKERS) if (threads := torch.get_num_threads()) > 1 else 0
    cores = len(os.sched_getaffinity(0)) // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    return min(max(1, cores - 1), _MOST_WORKERS)


def in_workers(
    work: Callable[[Task], Result], tasks: Iterator[Task], workers: int, *, ahead: int
) -> Generator[Result, None, None]:
    """The result of each task in order, with each worker that many tasks ``ahead``."""
    if not workers or not _CAN_FORK:
        yield from map(work, tasks)
        return
    tasks, sent = tee(tasks)
    loader = DataLoader(
        _Attempts(work),
        batch_size=None,
        sampler=sent,
        num_workers=workers,
        prefetch_factor=ahead,
        collate_fn=lambda result: result,  # tensors would need shared memory, of which containers have little
        worker_init_fn=_leave_signals_to_parent,
        multiprocessing_context="fork",  # a new interpreter would take seconds, and its own copy of MONAI
        generator=torch.Generator(),
    )
    threads = cv2.getNumThreads()
    cv2.setNumThreads(0)  # its threads do not survive a fork
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _STOPS)  # some libraries start threads in a fork
    results = iter(loader)
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    cv2.setNumThreads(threads)
    try:
        for task, result in zip(tasks, results, strict=True):
            yield work(task) if result is None else result  # fail here, where the error keeps its causes
    finally:
        del results  # which ends the workers, and a traceback would keep


@dataclass
class _Attempts(Dataset):
    work: Callable[[Any], Any]

    def __getitem__(self, task: Any) -> Any:
        with suppress(Exception):
            return self.work(task)


def _leave_signals_to_parent(_: int) -> None:
    """A terminal or a scheduler signals every process, and the parent must finish its step to save it."""

    def obey_parent() -> None:
        while signal.sigwaitinfo(_STOPS).si_pid != os.getppid():
            pass
        os._exit(0)

    threading.Thread(target=obey_parent, daemon=True).start()
