import json
import logging
import math
from pathlib import Path

from ignite.engine import Events

from synthetic_ct.evaluation.evaluator import Evaluator, mean_and_sd
from synthetic_ct.io import replacing, write_csv

logger = logging.getLogger(__name__)


class ScoreTables:
    """Write an evaluation's ``cases.csv`` and ``summary.json``."""

    def __init__(self, output_dir: str | Path) -> None:
        self.output_dir = Path(output_dir).expanduser()

    def attach(self, evaluator: Evaluator) -> None:
        evaluator.add_event_handler(Events.COMPLETED, self)

    def __call__(self, evaluator: Evaluator) -> None:
        rows, summary = evaluator.rows, {}
        for name in evaluator.state.metrics:
            values = [row[name] for row in rows]
            mean, sd = mean_and_sd(values)
            count = sum(not math.isnan(value) for value in values)
            summary[name] = {"mean": _defined(mean), "sd": _defined(sd), "cases": count}
            logger.info("%-18s %8.3f ± %.3f in %d of %d cases", name, mean, sd, count, len(rows))
        with replacing(self.output_dir) as folder:
            (folder / "summary.json").write_text(json.dumps(summary, indent=2) + "\n")
            write_csv(rows, folder / "cases.csv")


def _defined(value: float) -> float | None:
    return None if math.isnan(value) else round(value, 4)
