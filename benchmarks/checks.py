"""Spoil scans as scanners do, and see whether the verdict and the expected error follow the true one.

Each pair of arguments is a model and a folder of cases with a CT that it was not trained on.
"""

import argparse
import csv
import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from events import SEEN, UNSEEN, Scan
from scipy.stats import spearmanr

from custom_transforms.geometry.axial import Axial
from custom_transforms.geometry.resampling import resample
from synthetic_ct.api import InputError, SyntheticCT, keep_freed_memory
from synthetic_ct.data import Cases
from synthetic_ct.data.pairs import read_truth
from synthetic_ct.evaluation.comparison import Comparison

CLEAN, FLIPPED = "Clean", "Header flipped front to back"
HARMFUL_HU, HARMLESS_HU = 50, 10


def forms_of(pair: dict) -> Iterator[tuple[str, dict, Axial]]:
    """Each event's name, the truth, and the spoilt MR."""
    mr = Axial.of(pair["mr"])
    yield CLEAN, pair, mr
    body = resample(Axial.of(pair["body"]), mr.affine, mr.shape).voxels[0]
    scan = Scan(mr.voxels[0], body, mr.spacing_mm, np.random.default_rng(zlib.crc32(pair["name"].encode())))
    for name, event in (SEEN | UNSEEN).items():
        if mr.shape[0] > 1 or "slices" not in name or name in SEEN:
            yield name, pair, Axial(event(scan)[None].astype(np.float32), mr.affine)
    flipped = {
        key: Axial(Axial.of(pair[key]).voxels[:, :, mr.shape[1] - 1 :: -1], mr.affine).image()
        for key in ("mr", "ct", "outline", "uncovered")
    }
    yield FLIPPED, pair | flipped | {"cut_rows": np.nan * pair["cut_rows"]}, Axial.of(flipped["mr"])


def rows_of(model: SyntheticCT, cases: Path) -> Iterator[dict]:
    for case in Cases(cases):
        for event, truth, mr in forms_of(read_truth(case)):
            row = {"cohort": cases.parent.name, "case": case.name, "event": event}
            try:
                result = model.synthesize(mr.image())
            except InputError as error:
                yield row | {
                    "mae_hu": np.nan,
                    "harm_hu": np.inf,
                    "expected_hu": np.nan,
                    "verdict": "fail",
                    "reasons": str(error),
                }
                continue
            mae_hu = Comparison.of(truth, Axial.of(result.sct)).main_scores()["mae_hu"]
            if event == CLEAN:
                clean_hu = mae_hu
            scores = {"mae_hu": mae_hu, "harm_hu": mae_hu - clean_hu, "expected_hu": result.expected_mae_hu}
            yield row | scores | {"verdict": result.verdict, "reasons": "; ".join(result.reasons)}


def report(rows: list[dict]) -> None:
    def share(verdict: str, chosen: list[dict]) -> str:
        count = sum(row["verdict"] == verdict for row in chosen)
        return f"{count} of {len(chosen)} ({count / max(1, len(chosen)):.1%}) {verdict}"

    def mean(name: str, chosen: list[dict]) -> float:
        return float(np.nanmean([row[name] for row in chosen]))

    print(f"{'':36} {'MAE':>5} {'expected':>8} {'pass':>5} {'review':>6} {'fail':>5} {'harmed, passed':>15}")
    for event in dict.fromkeys(row["event"] for row in rows):
        own = [row for row in rows if row["event"] == event]
        verdicts = Counter(row["verdict"] for row in own)
        missed = sum(row["harm_hu"] > HARMFUL_HU and row["verdict"] == "pass" for row in own)
        name = event + " *" * (event not in (*SEEN, CLEAN))
        print(
            f"{name:36} {mean('mae_hu', own):5.0f} {mean('expected_hu', own):8.0f} "
            f"{verdicts['pass']:5} {verdicts['review']:6} {verdicts['fail']:5} {missed:15}"
        )
    print("* never seen in training")
    print(f"Over {HARMFUL_HU} HU worse:", share("pass", [row for row in rows if row["harm_hu"] > HARMFUL_HU]))
    print(f"Within {HARMLESS_HU} HU:", share("fail", [row for row in rows if row["harm_hu"] <= HARMLESS_HU]))
    for name, events in (
        ("all", {row["event"] for row in rows}),
        ("seen and clean", {*SEEN, CLEAN}),
        ("clean", {CLEAN}),
    ):
        pairs = [(row["expected_hu"], row["mae_hu"]) for row in rows if row["event"] in events]
        print(
            f"Rank correlation of expected and true MAE, {name}: {spearmanr(pairs, nan_policy='omit')[0]:.2f}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", metavar="MODEL CASES", type=Path, nargs="+")
    parser.add_argument("--csv", type=Path, help="receives every result")
    arguments = parser.parse_args()
    keep_freed_memory()
    rows = []
    for model, cases in zip(arguments.paths[::2], arguments.paths[1::2], strict=True):
        print(f"\n{cases}")
        report(own := list(rows_of(SyntheticCT(model), cases)))
        rows += own
    if arguments.csv:
        with arguments.csv.open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)


if __name__ == "__main__":
    main()
