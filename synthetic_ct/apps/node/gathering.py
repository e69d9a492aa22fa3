"""Bring an MR and its channels together, though each comes as a series of its own, in any order."""

from contextlib import suppress
from pathlib import Path

from synthetic_ct.apps.node.spool import Spool, hashed
from synthetic_ct.data.case import Choices
from synthetic_ct.errors import InputError
from synthetic_ct.io.dicom import DicomFolder, Series
from synthetic_ct.io.dicom.channels import channel_series, main_series


def study_of(series: Series) -> str:
    keywords = ("PatientID", "PatientName", "StudyInstanceUID", "FrameOfReferenceUID")
    return hashed(repr([str(series.header.get(keyword)) for keyword in keywords]))


def gather(spool: Spool, key: str, study: str, choices: Choices) -> str | None:
    """Give each MR of a study its channels once all have come. Say what ``key`` waits for, if anything."""
    states = {other: spool.read(other) for other in spool.keys() if other != key}  # noqa: SIM118
    keys = [
        key,
        *(other for other, state in states.items() if (state.status, state.study) == ("waiting", study)),
    ]
    wait: str | None = None
    for mr_key in list(keys):
        try:
            parts = _holders_of_channels(spool, mr_key, keys, choices)
        except InputError as error:
            wait = str(error) if mr_key == key else wait
            continue
        for part in parts - {mr_key}:
            spool.join(part, to=mr_key)
            keys.remove(part)
    return wait


def _holders_of_channels(spool: Spool, mr_key: str, keys: list[str], choices: Choices) -> set[str]:
    def images(key: str) -> Path:
        return spool.folder / key / "images"

    chosen, own, everything = (
        choices.channel_series or {},
        DicomFolder(images(mr_key)),
        DicomFolder(*map(images, keys)),
    )
    try:
        mr = main_series(own, choices.series, choices.channels, chosen)
    except InputError as error:
        raise InputError(f"it is not the MR itself, and may be a channel of one: {error}") from error

    def holder(channel: str) -> str:
        with suppress(InputError):
            channel_series(own, channel, mr, chosen.get(channel))
            return mr_key
        return channel_series(everything, channel, mr, chosen.get(channel)).frames[0].path.parents[1].name

    return set(map(holder, choices.channels))
