"""Count the verdicts of the checks on good and bad input.

DATA holds heads/test and limbs/test. OUT is where accuracy.py has trained heads_tuned and limbs_tuned.
"""

import argparse
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import torch
from monai.data import MetaTensor

from custom_transforms import TruncatePosteriord
from synthetic_ct.api import SyntheticCT
from synthetic_ct.io import read_mask, read_mr


def read(folder: Path) -> list[dict[str, MetaTensor]]:
    return [
        {"mr": read_mr(case / "mr.nii.gz"), "body": read_mask(case / "body.nii.gz")}
        for case in sorted(folder.iterdir())
    ]


def count(name: str, model: SyntheticCT, mrs: Iterable[MetaTensor]) -> None:
    verdicts = Counter(model.synthesize(mr).verdict for mr in mrs)
    print(f"{name:42}", *(f"{each} {verdicts[each]:3}" for each in ("pass", "review", "fail")), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", metavar="DATA", type=Path)
    parser.add_argument("out", metavar="OUT", type=Path)
    arguments = parser.parse_args()
    heads, limbs = (read(arguments.data / cohort / "test") for cohort in ("heads", "limbs"))
    head, limb = (SyntheticCT(arguments.out / f"{name}_tuned/run/model.pt") for name in ("heads", "limbs"))
    torch.manual_seed(0)

    for depths_mm in ([0, 10, 15, 20, 25], [35, 40, 50]):
        cuts = [TruncatePosteriord(depth_mm=depth_mm) for depth_mm in depths_mm]
        count(f"Heads, cut by {depths_mm} mm", head, (cut(case)["mr"] for cut in cuts for case in heads))
    count("Limbs", limb, (case["mr"] for case in limbs))
    count("Limbs, given to the head model", head, (case["mr"] for case in limbs))
    inverted = [case["mr"].max() - case["mr"] for case in heads]
    count("Heads, inverted", head, inverted)
    masked = (mr * case["body"] for mr, case in zip(inverted, heads, strict=True))
    count("Heads, inverted within the body alone", head, masked)
    count("Noise", head, (0 * case["mr"] + torch.rand(case["mr"].shape) for case in heads))


if __name__ == "__main__":
    main()
