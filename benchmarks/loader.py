"""How fast batches of tuned.yaml are prepared, with each number of workers. Run it on an idle machine."""

import argparse
import logging
import os
import tempfile
import time
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path

import torch

from synthetic_ct.configs import BUNDLE_NAMES, open_workflow
from synthetic_ct.process import keep_freed_memory

SETTLING, TIMED = 20, 120  # batches


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", choices=BUNDLE_NAMES)
    parser.add_argument("cases", metavar="CASES", type=Path)
    arguments = parser.parse_args()
    logging.disable(logging.INFO)
    keep_freed_memory()  # as our commands do
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as run:
        workflow = open_workflow(
            arguments.bundle, ["train", "tuned"], dataset_dir=arguments.cases, output_dir=run
        )
        workflow.trainer.batches.dataset.prepare()
        for workers in (count for count in (0, 1, 2, 4, 8, 16) if count <= (os.cpu_count() or 1)):
            batches = replace(workflow.trainer.batches, num_workers=workers).after(0, share_cores=False)
            with closing(batches):
                times = [time.perf_counter() for _ in islice(batches, SETTLING + TIMED + 1)]
            print(
                f"{workers:2} workers: {1000 * (times[-1] - times[SETTLING]) / TIMED:5.1f} ms a batch",
                flush=True,
            )


if __name__ == "__main__":
    main()
