from pathlib import Path

from ignite.engine import Engine

from synthetic_ct import ranks
from synthetic_ct.data import Case, Pairs, each_case
from synthetic_ct.errors import InputError
from synthetic_ct.evaluation.results import Results
from synthetic_ct.evaluation.scorer import Scorer
from synthetic_ct.inference import ModelFile
from synthetic_ct.inference.provenance import Provenance


class Evaluation(Engine):
    """Score a model file on each case, and write the tables and the report."""

    def __init__(
        self,
        *,
        dataset: Pairs,
        scorer: Scorer,
        model_file: ModelFile,
        output_dir: str | Path,
        allow_training_cases: bool = False,
        title: str = "Synthetic CT evaluation",
    ) -> None:
        super().__init__(lambda _, case: self.results.errors.extend(each_case([case], self._score)))
        self.dataset = dataset
        self.scorer = scorer
        self.model_file = model_file
        self.output_dir = Path(output_dir).expanduser()
        self.allow_training_cases = allow_training_cases
        self.results = Results(title)

    def run(self) -> None:  # type: ignore[override]
        if not ranks.is_writer():  # there is one report, so one rank makes it
            return
        synthesizer, scorer = self.scorer.synthesizer, self.scorer
        synthesizer.load(self.model_file)
        self._provenance = Provenance.of(self.model_file)
        self.results.facts |= {
            "Model": f"{synthesizer.model.bundle}, SHA-256 {synthesizer.fingerprint}",
            "Run on": f"{synthesizer.runtime.device} in {synthesizer.precision}",
        }
        if scorer.truncation_mm:
            self.results.facts["Simulated cuts"] = "in each slice" if scorer.per_slice else "at one plane"
        super().run(list(self.dataset.data))
        self.results.write(self.output_dir)

    def _score(self, case: Case) -> None:
        pair = self.dataset.read(case)
        use = self._provenance.use_of(pair)
        if use == "training" and not self.allow_training_cases:
            raise InputError(
                "the model was trained on this patient, which flatters it; to score it even so, "
                "set --allow_training_cases True"
            )
        if use:
            self.results.caution(f"Used for {use}, so their scores flatter the model", case.name)
        for comparison in self.scorer(pair):
            self.results.add(comparison)
