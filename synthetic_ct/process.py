"""Settings of the whole process. Our own commands make them; as a library, we leave them to the host."""

import atexit
import ctypes
import gc
import logging
import os
import platform
import sys
import warnings


def keep_freed_memory() -> None:
    """Stop glibc from handing each large tensor back to the kernel, only to fault it in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_threshold, 32 * 2**20)  # the most that every glibc accepts
        libc.mallopt(trim_threshold, 1024 * 2**20)


def never_collect_imports() -> None:
    """Or each collection, and the exit, would take seconds to walk through all that MONAI has imported."""
    gc.freeze()
    if "triton" in sys.modules:  # which would then end every command with a list of its leaks
        atexit.register(os.dup2, os.open(os.devnull, os.O_WRONLY), 2)


def quieten_libraries() -> None:
    """Hide what a user cannot act on. pydicom's remarks on a header also quote paths and patients' names."""
    warnings.filterwarnings("ignore", module=r"(pydicom|monai|pydosert)(\.|$)")
    logging.getLogger("pydicom").propagate = False  # not its level, which it sets when it is imported
