"""Decide when a series is whole, synthesise it, deliver it, and clear up."""

import logging
import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
from pydicom import dcmread, uid
from pynetdicom import AE

from synthetic_ct.api import SyntheticCT
from synthetic_ct.apps.node.gathering import gather, study_of
from synthetic_ct.apps.node.receiver import Receiver
from synthetic_ct.apps.node.settings import NodeSettings
from synthetic_ct.apps.node.spool import JOINED, SeriesState, Spool
from synthetic_ct.errors import InputError, causes, one_line
from synthetic_ct.io.dicom import DicomFolder, Series

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.2
_ACCEPTED = (0x0000, 0xB000, 0xB006, 0xB007)  # success, and the warnings of a stored object


class Node:
    def __init__(self, model: SyntheticCT, settings: NodeSettings) -> None:
        if "contour" in model.choices.inputs:
            raise InputError("this model needs a contour, and the node receives only MR")
        self.model = model
        self.settings = settings
        self.spool = Spool(settings.spool)
        self.receiver = Receiver(settings, self.spool)
        self._next_try: dict[str, float] = {}

    def serve(self, stop: threading.Event) -> None:
        server = self.receiver.start()
        logger.info("%s is listening on %s port %d", self.settings.ae_title, *server.server_address[:2])
        try:
            while not stop.wait(_POLL_SECONDS):
                self.tend()
        finally:
            server.ae.shutdown()

    def tend(self) -> None:
        """Take each series one step on."""
        for key in self.spool.keys():  # noqa: SIM118
            before = self.spool.read(key)
            try:
                self._tend(key)
            except Exception as error:  # one series must not stop the node
                with suppress(OSError):  # a full disk takes no audit line either
                    if _is_the_machines(error):
                        self._retry(key, "not finished; retrying", reason=one_line(error))
                    else:
                        self._settle(key, "failed", since=before, reason=one_line(error))

    def _tend(self, key: str) -> None:
        with self.spool.lock:
            state, images = self.spool.read(key), self.spool.images(key)
            idle_seconds = time.time() - state.changed_at
            if self.receiver.open_tokens().intersection(state.unreleased):
                return
            was_tried = state.status not in ("receiving", "sending") or key in self._next_try
            if was_tried and idle_seconds > 3600 * self.settings.keep_hours:
                self._next_try.pop(key, None)
                self.spool.delete(key)
                self.spool.audit(key, "deleted", status=state.status)
                return
            if state.status == "delivered" and images and idle_seconds >= 60 * self.settings.late_minutes:
                self.spool.delete(key, "images")
        if time.monotonic() < self._next_try.get(key, 0):
            return
        if state.status == "receiving" and idle_seconds >= self.settings.quiet_seconds:
            self._synthesise(key, state, images)
        elif state.status == "sending":
            self._deliver(key, state)

    def _synthesise(self, key: str, state: SeriesState, images: list[str]) -> None:
        folder = self.spool.folder / key
        try:
            self._check_received(state, images)
            if state.joined_to and state.joined_to in self.spool.keys():  # noqa: SIM118
                self.spool.join(key, to=state.joined_to)
                return
            stacks = self._whole_stacks(folder / "images")
        except InputError as error:
            self._settle(key, "held", since=state, reason=str(error))
            return
        if self.model.choices.channels and not self._has_its_channels(key, state, study_of(stacks[0])):
            return
        self.spool.delete(key, "result")
        result = self.model.write(folder / "images", folder / "result", supersedes=state.result_uid)
        details = {"verdict": result.verdict, "reasons": result.reasons, "images": len(images)}
        if not (result.path and result.path.is_dir()):
            self._settle(key, "failed", since=state, **details)
            return
        result_uid = str(dcmread(result.path / "CT0001.dcm", stop_before_pixels=True).SeriesInstanceUID)
        with self.spool.lock:
            if self._settle(
                key, "sending", since=state, result=result_uid, supersedes=state.result_uid, **details
            ):
                with self.spool.changing(key) as now:
                    now.result_uid, now.result_images = (
                        result_uid,
                        [name for name in images if not name.startswith(JOINED)],
                    )

    def _has_its_channels(self, key: str, state: SeriesState, study: str) -> bool:
        """Whether a series has them as it lies. One that has just been given them is looked at afresh."""
        with self.spool.lock:  # or an image could come between the look at a series and its move
            if self.spool.read(key).changed_at != state.changed_at:
                return False
            reason = gather(self.spool, key, study, self.model.choices)
            if self.spool.read(key).changed_at != state.changed_at:
                return False
            self.spool.note(key, study=study, was_synthesised=not reason)
            if reason:
                self._settle(key, "waiting", since=state, reason=reason)
            return not reason

    def _check_received(self, state: SeriesState, images: list[str]) -> None:
        if state.unreleased:
            raise InputError("its association was aborted")
        if state.lost_images:
            raise InputError(f"{len(state.lost_images)} of its images were refused for their size")
        if not set(state.result_images) <= set(images):
            raise InputError(
                "more slices came after the first ones were deleted; send the whole series again"
            )

    def _whole_stacks(self, path: Path) -> list[Series]:
        """DICOM has no mark for the end of a series, so look for every sign that it has not come."""
        folder, choices = DicomFolder(path), self.model.choices
        found = folder.stacks("MR")
        stacks = found if choices.channels and found else [folder.series("MR", choices.series)]
        for series in stacks:
            levels_mm = series.levels_mm()
            files = {
                frame.path for other in [series, *found] if other.uid == series.uid for frame in other.frames
            }
            counts = [
                series.header.get(keyword)
                for keyword in ("ImagesInAcquisition", "NumberOfSeriesRelatedInstances")
            ]
            if (expected := max(int(count or 0) for count in counts)) > max(len(files), len(levels_mm)):
                raise InputError(f"it has {len(files)} of the {expected} images that its header counts")
            extent_mm = np.ptp(levels_mm) + series.frames[0].thickness_mm
            if extent_mm < self.settings.min_extent_mm:
                raise InputError(
                    f"its slices span {extent_mm:.0f} mm, less than {self.settings.min_extent_mm:g} mm"
                )
        return stacks

    def _deliver(self, key: str, state: SeriesState) -> None:
        files = sorted((self.spool.folder / key).glob("result/*/dicom/*.dcm"))  # the contour comes last
        if self._send(files):
            if self._settle(key, "delivered", since=state, result=state.result_uid):
                self.spool.delete(key, "result")
        else:
            self._retry(key, "not delivered; retrying")

    def _retry(self, key: str, event: str, **details: object) -> None:
        is_first = key not in self._next_try
        self._next_try[key] = time.monotonic() + self.settings.retry_seconds
        if is_first:
            self.spool.audit(key, event, **details)

    def _send(self, files: list[Path]) -> bool:
        peer, sender = self.settings.destination, AE(self.settings.ae_title)
        sender.connection_timeout = 10
        sender.add_requested_context(
            uid.CTImageStorage, [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian]
        )
        sender.add_requested_context(uid.RTStructureSetStorage, uid.ImplicitVRLittleEndian)
        try:
            association = sender.associate(peer.host, peer.port, ae_title=peer.ae_title)
            if files and all(association.send_c_store(file).get("Status") in _ACCEPTED for file in files):
                association.release()
                return True
        except (OSError, RuntimeError, ValueError):  # no such host, no association, or only one class taken
            pass
        sender.shutdown()
        return False

    def _settle(self, key: str, status: str, *, since: SeriesState, **details: object) -> bool:
        """Set a status, unless more images have come ``since`` the work began."""
        with self.spool.lock:
            if self.spool.read(key).changed_at != since.changed_at:
                return False
            with self.spool.changing(key) as state:
                state.status = status
            self._next_try.pop(key, None)
            if status in ("held", "failed") and state.result_uid:
                details["not_superseded"] = state.result_uid
            self.spool.audit(key, status, **details)
            return True


def _is_the_machines(error: Exception) -> bool:
    """Whether a fault may pass, as a full disk does. An ``OSError`` with no number is a file parser's."""
    return any(
        isinstance(link, MemoryError) or (isinstance(link, OSError) and link.errno) for link in causes(error)
    )
