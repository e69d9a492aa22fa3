"""Train and score the papers' variants, and our recipe beside the network of IMPACT-Synth.

DATA holds heads/ and limbs/, each with train/ and test/ cases. The same command carries on where it stopped.
OUT gets a folder for each model, and one with the tables of each comparison.
"""

import argparse
import os
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain, cycle
from pathlib import Path

from processes import CGAN, HEAD, UNET, bundle_command, command

from synthetic_ct.model import ModelFile, Runtime
from synthetic_ct.model.freezing import has_native_bf16

PEER, PEER_METHOD = (Path(__file__).resolve().with_name(f"{name}.yaml") for name in ("peer", "peer_method"))
# The recipe is chosen already, so it holds out few patients, and keeps its last weights.
CHOSEN_RECIPE = {"num_folds": 20, "max_validations": 1}


@dataclass(frozen=True)
class Model:
    bundle: str
    overlays: tuple[str | Path, ...]
    minutes: float = 30
    pairs: int | None = None  # how many of the training cases stay whole
    others: tuple[str, ...] = ()  # the one image that each of the others keeps, in turn

    @property
    def cohort(self) -> str:
        return "heads" if self.bundle == HEAD else "limbs"

    def cases(self, cohort: Path, folder: Path) -> Path:
        """Its training cases. Those of a part of the cohort are links in ``folder``."""
        if self.pairs is None:
            return cohort
        cases = sorted(cohort.iterdir())
        random.Random(0).shuffle(cases)
        kept = chain([("mr", "ct", "body")] * self.pairs, cycle((role,) for role in self.others))
        for case, roles in zip(cases, kept, strict=False):
            (folder / case.name).mkdir(parents=True, exist_ok=True)
            for link in (folder / case.name / f"{role}.nii.gz" for role in roles):
                if not link.exists():
                    link.symlink_to(case / link.name)
        return folder


COMPARISONS = {
    "head_paper": {
        "cyclegan_trunc": Model(HEAD, ("cpu", "cyclegan_trunc")),
        "comp_cyclegan": Model(HEAD, ("cpu",)),
        "comp_cyclegan_contour": Model(HEAD, ("cpu", "contour")),
        "comp_cyclegan_unpaired": Model(HEAD, ("cpu",), pairs=0, others=("mr", "ct")),
        "cyclegan_full": Model(HEAD, ("cpu", "cyclegan_full")),
    },
    "full_range": {"unet": Model(UNET, ("cpu",), 15), "cgan": Model(CGAN, ("cpu", "continuous"), 15)},
    "six_levels": {
        "unet_six_levels": Model(UNET, ("cpu", "simplified"), 15),
        "cgan_six_levels": Model(CGAN, ("cpu",), 15),
    },
    "tuned_heads": {
        "heads_tuned": Model(HEAD, ("tuned",)),
        "heads_tuned_contour": Model(HEAD, ("tuned", "contour")),
        "heads_peer": Model(HEAD, ("tuned", PEER, PEER_METHOD)),
    },
    "tuned_limbs": {
        "limbs_tuned": Model(UNET, ("tuned",)),
        "limbs_peer": Model(UNET, ("tuned", PEER, PEER_METHOD)),
    },
    "head_pairs": {
        **{f"heads_{n}_pairs": Model(HEAD, ("tuned",), 10, n) for n in (5, 20, 120)},
        **{f"heads_{n}_pairs_and_cts": Model(HEAD, ("tuned",), 10, n, ("ct",)) for n in (0, 5, 20)},
    },
    "limb_pairs": {"limbs_0_pairs_and_cts": Model(UNET, ("tuned",), 10, 0, ("ct",))},
}
MODELS = {name: model for models in COMPARISONS.values() for name, model in models.items()}


def train_and_score(name: str, data: Path, out: Path, minutes: float | None, threads: int) -> bool:
    model, folder = MODELS[name], out / name
    cases, weights, summary = data / model.cohort, folder / "run/model.pt", folder / "summary.json"
    own = [PEER] if PEER in model.overlays else []
    folder.mkdir(parents=True, exist_ok=True)

    def run(*configs: str | Path, **settings: object) -> bool:
        with (folder / "log.txt").open("a") as log:
            words = [sys.executable, *bundle_command(model.bundle, *configs, **settings)]
            environment = os.environ | {"OMP_NUM_THREADS": str(threads)}
            return subprocess.run(words, stdout=log, stderr=log, env=environment, check=False).returncode == 0

    extra: dict[str, object] = dict(CHOSEN_RECIPE) if "tuned" in model.overlays else {}
    if model.pairs is not None:
        extra |= {"num_folds": min(20, model.pairs or 20), "sequence": "t1"}
    if own and has_native_bf16(Runtime().device):
        extra["precision"] = "bf16"  # left to itself, a network that is not ours would get half as many steps
    is_done = run(
        "train",
        *model.overlays,
        dataset_dir=model.cases(cases / "train", folder / "cases"),
        output_dir=weights.parent,
        max_minutes=minutes or model.minutes,
        **extra,
    )
    if is_done and not (summary.exists() and summary.stat().st_mtime > weights.stat().st_mtime):
        settings: dict[str, object] = {
            "dataset_dir": cases / "test",
            "checkpoint": weights,
            "output_dir": folder,
        }
        if own:  # only training's configs count the channels
            settings["network_def#in_channels"] = 1 + len(ModelFile(weights).part("patches").neighbours_mm)
        is_done = run("evaluate", *own, **settings)
    print(f"{name}: {'scored' if is_done else 'stopped'}; see {folder / 'log.txt'}", flush=True)
    return is_done


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", metavar="DATA", type=lambda text: Path(text).resolve())
    parser.add_argument("out", metavar="OUT", type=lambda text: Path(text).resolve())
    parser.add_argument(
        "--only", nargs="+", choices=[*COMPARISONS, *MODELS], metavar="NAME", help="of %(choices)s"
    )
    parser.add_argument("--minutes", type=float, help="for each model, instead of 10 to 30")
    parser.add_argument("--jobs", type=int, default=1, help="models at a time, which share out the cores")
    parser.add_argument("--threads", type=int, help="for each model (default: its share of the cores)")
    arguments = parser.parse_args()
    chosen = dict.fromkeys(
        name for each in arguments.only or MODELS for name in COMPARISONS.get(each, [each])
    )
    threads = arguments.threads or max(1, (os.cpu_count() or 1) // arguments.jobs)

    with ThreadPoolExecutor(arguments.jobs) as pool:
        settings = arguments.data, arguments.out, arguments.minutes, threads
        try:
            outcomes = list(pool.map(lambda name: train_and_score(name, *settings), chosen))
        except KeyboardInterrupt:  # the running models have had it too, and are saving
            pool.shutdown(cancel_futures=True)
            sys.exit("Stopped; the same command carries on")
    for comparison, models in COMPARISONS.items():
        scored = [arguments.out / name for name in models if (arguments.out / name / "summary.json").exists()]
        if len(scored) > 1 and chosen.keys() & models:
            words = command("compare", arguments.out / comparison, *scored)
            subprocess.run([sys.executable, *words], check=True)
    sys.exit(not all(outcomes))


if __name__ == "__main__":
    main()
