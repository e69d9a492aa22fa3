"""The commands that a user types, as the words that follow ``python``."""

import subprocess
import sys
import time
from pathlib import Path

from synthetic_ct.configs import BUNDLE_NAMES, BUNDLES

HEAD, UNET, CGAN = BUNDLE_NAMES


def bundle_command(bundle: str, *configs: str | Path, **settings: object) -> list[str]:
    """A config is one of the bundle's by its name, or any other by its path."""
    files = [
        str(config if isinstance(config, Path) else BUNDLES / bundle / f"configs/{config}.yaml")
        for config in configs
    ]
    options = (f"--{key}={value}" for key, value in settings.items())
    return ["-m", "monai.bundle", "run", f"--config_file={files}", *options]


def command(*words: object) -> list[str]:
    return ["-c", "from synthetic_ct.apps.cli import main; main()", *map(str, words)]


def measured(*words: object) -> tuple[float, float]:
    """The seconds that a command takes, and its peak memory in GB."""
    started = time.perf_counter()
    # From a small process of its own, since a child inherits its parent's peak memory.
    probe = "import os, sys; print(os.wait4(os.spawnv(1, sys.argv[1], sys.argv[1:]), 0)[2].ru_maxrss)"
    whole = [sys.executable, "-c", probe, sys.executable, *map(str, words)]
    done = subprocess.run(whole, capture_output=True, text=True, check=True)
    if "Traceback" in done.stderr or ("error: " in done.stderr and "failed its checks" not in done.stderr):
        sys.exit(done.stderr)
    return time.perf_counter() - started, int(done.stdout.split()[-1]) * 1024 / 1e9
