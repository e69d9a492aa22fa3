"""The node on loopback, with DCMTK as the scanner and pynetdicom as the planning system."""

import errno
import json
import socket
import subprocess
import sys

import pytest
from pynetdicom import AE

from synthetic_ct.api import InputError, SyntheticCT
from synthetic_ct.apps.node.node import Node
from synthetic_ct.apps.node.spool import Spool
from synthetic_ct.data.case import Choices
from synthetic_ct.inference.writer import ResultWriter
from tests.clinic import HOST, Clinic
from tests.helpers import tool


@pytest.fixture(scope="module")
def model(head_run):
    return SyntheticCT(head_run / "model.pt", output_format="dicom")


@pytest.fixture
def clinic(model, tmp_path):
    with Clinic(model, tmp_path) as made:
        yield made


def test_two_patients_at_once_each_get_their_own_sct_and_only_the_audit_stays(clinic):
    clinic.restart(late_minutes=0)
    senders = [clinic.sender(clinic.scan(name, PatientID=name)) for name in "ab"]
    assert [sender.wait(60) for sender in senders] == [0, 0]
    audit = clinic.settle()
    for name in "ab":
        assert [each.Modality for each in clinic.received if each.PatientID == name] == ["CT"] * 25 + [
            "RTSTRUCT"
        ]
    assert [line["event"] for line in audit].count("delivered") == 2
    assert not clinic.stored()
    assert "Doe" not in json.dumps(audit)


def test_only_listed_callers_and_descriptions_are_taken(clinic):
    assert clinic.server.server_address[0] == HOST
    assert clinic.send(clinic.scan(), caller="STRANGER") != 0
    assert clinic.send(clinic.scan("b", SeriesDescription="t2")) != 0
    assert [line["event"] for line in clinic.settle()] == ["refused"]
    assert not clinic.stored()


def test_a_series_may_come_in_several_associations_within_the_quiet_period(clinic):
    clinic.restart(quiet_seconds=3600)
    files = clinic.scan()
    assert clinic.send(files[:12]) == 0
    assert clinic.settle() == []
    assert clinic.send(files[12:]) == 0
    clinic.restart()  # and what was acknowledged survives
    assert [line["event"] for line in clinic.settle()] == ["sending", "delivered"]
    assert len(clinic.received) == 26


@pytest.mark.parametrize(
    ("kept", "options", "attributes", "settings", "reason"),
    [
        (slice(None), ["--abort"], {}, {}, "aborted"),
        (slice(0, 25, 24), [], {"ImagesInAcquisition": 25}, {}, "2 of the 25"),
        (slice(20), [], {}, {"min_extent_mm": 280}, "span 240 mm"),
        (slice(None), [], {}, {"max_series_mb": 0.25}, "refused for their size"),
        (slice(None), [], {}, {"max_spool_mb": 0.25}, "refused for their size"),
    ],
    ids=["aborted", "header count", "extent", "series size", "spool size"],
)
def test_a_series_that_may_be_incomplete_is_held(clinic, kept, options, attributes, settings, reason):
    clinic.restart(**settings)
    clinic.send(clinic.scan(**attributes)[kept], *options)
    last = clinic.settle()[-1]
    assert (last["event"], reason in last["reason"]) == ("held", True)
    assert not clinic.received


def test_a_gap_holds_a_series_until_it_is_filled(clinic):
    files = clinic.scan()
    clinic.send(files[:10] + files[11:])
    assert "missing slices" in clinic.settle()[-1]["reason"]
    clinic.send(files[10:11])
    assert clinic.settle()[-1]["event"] == "delivered"


def test_late_slices_supersede_the_result_but_alone_they_make_none(clinic):
    files = clinic.scan()
    clinic.send(files[:23])
    clinic.settle()
    clinic.send(files[23:])
    clinic.restart(late_minutes=0)
    clinic.settle()
    first, second = clinic.received[0], clinic.received[24]
    assert len(clinic.received) == 24 + 26
    assert "SUPERSEDES" in second.SeriesDescription
    assert first.SeriesInstanceUID in second.DerivationDescription
    clinic.send(files[15:])
    held = clinic.settle()[-1]
    assert "send the whole series again" in held["reason"]
    assert held["not_superseded"] == second.SeriesInstanceUID


def test_delivery_is_retried_across_a_restart_with_the_same_series(clinic):
    clinic.status = 0xA700
    clinic.send(clinic.scan())
    sending, waiting = clinic.settle()
    assert waiting["event"] == "not delivered; retrying"
    clinic.status = 0
    clinic.restart()
    assert clinic.settle()[-1]["event"] == "delivered"
    assert clinic.received[0].SeriesInstanceUID == sending["result"]


def test_a_failed_series_is_not_sent_and_is_deleted_in_time(clinic):
    clinic.send(clinic.scan(inverted=True))
    assert clinic.settle()[-1]["event"] == "failed"
    assert clinic.stored()
    clinic.restart(keep_hours=0)
    assert clinic.settle()[-1]["event"] == "deleted"
    assert not clinic.received
    assert [entry.name for entry in (clinic.folder / "spool").iterdir()] == ["audit.jsonl"]


def test_the_command_answers_echo_and_serves_until_it_is_stopped(clinic, head_run):
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    command = [
        sys.executable,
        "-c",
        "from synthetic_ct.apps.cli import main; main()",
        "serve",
        f"--port={port}",
    ]
    command += [
        f"--checkpoint={head_run / 'model.pt'}",
        f"--spool={clinic.folder / 'own'}",
        "--caller=MR",
        "--description=t1",
    ]
    command += [
        f"--destination=TPS@{HOST}:{clinic.settings.destination.port}",
        "--quiet-seconds=0",
        "--set",
        "kvp=140",
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert any("is listening" in line for line in process.stderr)
            subprocess.run(
                [tool("echoscu"), "-aet", "MR", "-aec", "SYNTHETIC_CT", HOST, str(port)],
                check=True,
                timeout=60,
            )
            assert clinic.send(clinic.scan(), port=port) == 0
            assert any(event in line for line in process.stderr for event in ("delivered", "held", "failed"))
        finally:
            process.terminate()
    assert process.returncode == 0
    assert clinic.received[0].KVP == 140


def test_repeating_a_slice_does_not_undo_an_abort_but_sending_the_rest_does(clinic):
    files = clinic.scan()
    clinic.send(files[:12], "--abort")
    clinic.settle()
    clinic.send(files[:1])
    assert "aborted" in clinic.settle()[-1]["reason"]
    clinic.send(files[12:])
    assert clinic.settle()[-1]["event"] == "delivered"


def test_a_destination_whose_name_does_not_resolve_is_retried(clinic, monkeypatch):
    def unresolved(*_, **__):
        raise socket.gaierror

    clinic.send(clinic.scan())
    with monkeypatch.context() as patch:
        patch.setattr(AE, "associate", unresolved)
        assert clinic.settle()[-1]["event"] == "not delivered; retrying"
    assert clinic.settle()[-1]["event"] == "delivered"


@pytest.mark.parametrize("fault", [MemoryError(), OSError(errno.ENOSPC, "No space left on device")])
def test_a_fault_of_the_machine_neither_fails_a_series_nor_stops_the_node(clinic, monkeypatch, fault):
    def raising(*_, **__):
        raise fault

    clinic.send(clinic.scan())
    with monkeypatch.context() as patch:
        patch.setattr(ResultWriter, "__call__", raising)
        if isinstance(fault, OSError):
            patch.setattr(Spool, "audit", raising)
        clinic.settle()
    assert not clinic.received
    assert clinic.settle()[-1]["event"] == "delivered"


def test_an_undelivered_series_is_tried_once_more_before_it_expires(clinic):
    clinic.status = 0xA700
    clinic.send(clinic.scan())
    clinic.settle()
    clinic.restart(keep_hours=0)
    assert [line["event"] for line in clinic.settle()[2:]] == ["not delivered; retrying", "deleted"]
    assert not clinic.stored()


def test_a_failed_series_is_sent_when_that_is_allowed_and_says_so(clinic, head_run):
    clinic.model = SyntheticCT(head_run / "model.pt", output_format="dicom", allow_failed=True)
    clinic.restart()
    clinic.send(clinic.scan(inverted=True))
    assert clinic.settle()[-1]["event"] == "delivered"
    assert clinic.received[0].SeriesDescription.startswith("QA FAIL")


def test_a_model_that_needs_a_contour_is_refused_at_the_start(clinic, monkeypatch):
    monkeypatch.setattr(clinic.model, "choices", Choices(inputs=["mr", "contour"]))
    with pytest.raises(InputError, match="needs a contour"):
        Node(clinic.model, clinic.settings)
