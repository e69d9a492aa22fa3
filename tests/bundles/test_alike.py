"""Each bundle can be read alone, so what they share is written in each. These hold the copies alike."""

import pytest
import yaml
from monai.bundle import ConfigParser

from synthetic_ct.configs import BUNDLE_NAMES, BUNDLES
from tests.helpers import CGAN, HEAD, UNET

#: What only the head's engines are given, since only it cuts and restores.
OF_THE_HEAD = {
    "with_head_shape",
    "complete_only",
    "needs_alignment",
    "find_head",
    "unpaired",
    "truncation_mm",
    "setup_error",
    "per_slice",
}
OF_THE_ABDOMEN = {"end_slices", "edges_unknown", "patches_per_slice"}


def text_of(bundle, config):
    return (BUNDLES / bundle / "configs" / config).read_text(encoding="utf-8")


def without(entry, names):
    if not isinstance(entry, dict):
        return entry
    return {key: without(value, names) for key, value in entry.items() if key not in names}


def entries(bundle, config):
    return ConfigParser.load_config_file(BUNDLES / bundle / "configs" / config)


@pytest.mark.parametrize("config", ["train.yaml", "inference.yaml", "evaluate.yaml"])
def test_the_engines_are_wired_alike(config):
    abdomen, other, head = (
        text_of(bundle, config).partition("# ---- Engine")[2] for bundle in (UNET, CGAN, HEAD)
    )
    assert abdomen == other
    wiring = [
        without(yaml.safe_load(text.partition("\n")[2]), names)
        for text, names in ((abdomen, OF_THE_ABDOMEN), (head, OF_THE_HEAD))
    ]
    for each in wiring:
        each.get("train", {}).pop("preprocessing", None)
    assert "cases" in wiring[0]
    assert wiring[0] == wiring[1]


@pytest.mark.parametrize("config", ["inference.yaml", "evaluate.yaml", "tuned.yaml"])
def test_the_abdomen_bundles_differ_only_in_their_untrained_network(config):
    assert text_of(UNET, config) == text_of(CGAN, config).replace(
        "Pix2PixUNet, out_channels: 6", "Pix2PixUNet"
    )


def test_the_cgans_cpu_overlay_only_adds_to_the_u_nets():
    assert entries(UNET, "cpu.yaml").items() <= entries(CGAN, "cpu.yaml").items()


def test_the_head_makes_the_abdomens_checks_with_the_same_thresholds():
    abdomen, head = entries(UNET, "inference.yaml"), entries(HEAD, "inference.yaml")
    assert set(abdomen["checks"]) < set(head["checks"])
    assert all(abdomen[name[1:]].items() <= head[name[1:]].items() for name in abdomen["checks"])


@pytest.mark.parametrize("bundle", BUNDLE_NAMES)
def test_validation_and_evaluation_take_the_steps_of_inference(bundle):
    train, inference, evaluate = (
        entries(bundle, f"{name}.yaml") for name in ("train", "inference", "evaluate")
    )
    assert train["postprocessing"] == inference["postprocessing"] == evaluate["postprocessing"]
    steps = [
        "inputs",
        "grid",
        "preprocessing",
        "patches",
        "network_def",
        "inferer",
        "ct_scale",
        "model",
        "synthesizer",
    ]
    assert [inference[name] for name in steps] == [evaluate[name] for name in steps]
    assert text_of(bundle, "logging.conf") == text_of(HEAD, "logging.conf")
