import os
from pathlib import Path

import pytest

from synthetic_ct.apps.bundles import open_workflow
from synthetic_ct.data.phantoms import head_phantom
from tests.helpers import HEAD, TINY, run_bundle


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("SYNTHETIC_CT_DATA"):
        pytest.skip("needs real scans: set SYNTHETIC_CT_DATA")
    return Path(os.environ["SYNTHETIC_CT_DATA"])


@pytest.fixture(scope="session")
def head_cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("heads")
    for seed in range(5):
        head_phantom(seed, (12, 4, 4)).write(folder / f"p{seed}")
    return folder


@pytest.fixture(scope="session")
def head_run(tmp_path_factory, head_cases):
    """A small model that has really learnt the phantoms."""
    folder = tmp_path_factory.mktemp("run")
    settings = TINY | {"widths": [16, 24, 32, 32], "max_epochs": 40, "max_validations": 2}
    run_bundle("train", "tuned", dataset_dir=head_cases, output_dir=folder, **settings)
    return folder


@pytest.fixture(scope="session")
def unseen_head():
    return head_phantom(100, (12, 2, 2))


@pytest.fixture(scope="session")
def load_synthesizer():
    def load(run, bundle=HEAD, **settings):
        parser = open_workflow(bundle, ["inference"], checkpoint=run / "model.pt", **settings).parser
        synthesizer = parser.get_parsed_content("synthesizer")
        synthesizer.load(parser.get_parsed_content("model_file"))
        return synthesizer

    return load


@pytest.fixture(scope="session")
def synthesize(load_synthesizer, head_run):
    return load_synthesizer(head_run, precision="fp32")
