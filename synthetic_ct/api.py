"""Load a model once, then turn MRs into synthetic CTs."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser
from monai.data import MetaTensor

from synthetic_ct.apps.bundles import BUNDLE_NAMES, BUNDLES
from synthetic_ct.data import Case, Cases
from synthetic_ct.errors import InputError, naming_case, plainly
from synthetic_ct.inference import CaseRunner, ModelFile
from synthetic_ct.inference.checks import Verdict
from synthetic_ct.inference.writer import Result
from synthetic_ct.io.checks import checked_mr

__all__ = ["InputError", "SyntheticCT", "SyntheticCTResult"]


@dataclass(frozen=True)
class SyntheticCTResult:
    sct: MetaTensor  # int16 HU, with one channel, on the MR's grid plus whole voxels at the back
    inferred: MetaTensor | None  # a mask of what was restored, on the same grid
    verdict: Verdict
    reasons: list[str]
    path: Path | None = None  # of sct.nii.gz or dicom/, if it was written


class SyntheticCT:
    """A warm model, built by its bundle's own inference config, whose ``settings`` these are.

    ``config`` replaces that config, for a bundle that you have edited. Use one from one thread at a time.
    """

    def __init__(
        self, checkpoint: str | Path | list[str], *, config: str | Path | None = None, **settings: Any
    ) -> None:
        model_file = ModelFile(checkpoint)
        bundle = model_file.record["model"]["bundle"]
        if config is None and bundle not in BUNDLE_NAMES:
            raise InputError(
                f"{model_file.path} is of the bundle {bundle}, so give that bundle's inference config"
            )
        config = Path(config or BUNDLES / bundle / "configs/inference.yaml").expanduser()
        parser = ConfigParser()
        parser.read_config(config)
        parser.read_meta(config.with_name("metadata.json"))
        if unknown := [name for name in settings if name not in parser]:
            raise InputError(f"{unknown[0]} is not a setting of {config.name}")
        parser.update(settings | {"model_file": model_file, "bundle_root": str(config.absolute().parents[1])})
        with plainly():
            self._runner: CaseRunner = parser.get_parsed_content("evaluator")
            self._choices = vars(parser.get_parsed_content("cases").choices)
        self._runner.synthesizer.load(model_file)
        self._written: set[Path | None] = set()
        self.series: str | int | None = self._choices["series"]
        self.needs_contour: bool = self._runner.synthesizer.model.with_contour

    def synthesize(
        self, mr: str | Path | MetaTensor, *, contour: MetaTensor | None = None
    ) -> SyntheticCTResult:
        """``mr`` is one case, file or export, or an image with one channel and an affine to RAS."""
        if isinstance(mr, MetaTensor):
            with plainly():
                return _public(self._runner.of_image(checked_mr(mr), contour))
        case = self._case(mr)
        with naming_case(case.name):
            return _public(
                self._runner.of_case(case)
                if contour is None
                else self._runner.of_image(case.read("mr"), contour, case.series("mr"))
            )

    def write(
        self, mr: str | Path, output_dir: str | Path, *, supersedes: str | None = None
    ) -> SyntheticCTResult:
        """Write what ``run inference`` would for one case. ``supersedes`` is an earlier series' UID."""
        case, writer = (
            self._case(mr),
            replace(self._runner.writer, output_dir=output_dir, supersedes=supersedes),
        )
        self._written.add(case.path.resolve() if writer.identity.patient_id else None)
        writer.check(len(self._written))
        with naming_case(case.name):
            result = self._runner.of_case(case)
            return _public(result, writer(case, result, self._runner.synthesizer))

    def _case(self, path: str | Path) -> Case:
        cases = Cases(path, **self._choices)
        if len(cases) != 1:
            raise InputError(f"{path} holds {len(cases)} cases; give one")
        return cases[0]


def _public(result: Result, path: Path | None = None) -> SyntheticCTResult:
    synthesis, check = result.synthesis, result.check
    return SyntheticCTResult(synthesis.sct, synthesis.inferred, check.verdict, check.reasons, path)
