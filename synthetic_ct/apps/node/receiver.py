"""The storage SCP."""

import secrets
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from pydicom import uid
from pynetdicom import AE, evt
from pynetdicom.association import Association
from pynetdicom.events import Event
from pynetdicom.pdu_primitives import A_RELEASE
from pynetdicom.transport import ThreadedAssociationServer

from synthetic_ct.apps.node.settings import NodeSettings
from synthetic_ct.apps.node.spool import Spool, hashed
from synthetic_ct.errors import InputError
from synthetic_ct.io.dicom.folder import MR_CLASSES
from synthetic_ct.io.dicom.study import item

_VERIFICATION = "1.2.840.10008.1.1"
_LOSSLESS = [
    uid.ExplicitVRLittleEndian,
    uid.ImplicitVRLittleEndian,
    uid.JPEGLosslessSV1,
    uid.JPEGLSLossless,
    uid.JPEG2000Lossless,
    uid.RLELossless,
]
_STORED, _NO_ROOM, _NOT_WANTED = 0x0000, 0xA700, 0xC000


@dataclass
class _Delivery:
    """What one association brings to one series."""

    found: set[str]  # the images that were there before
    aborted: set[str]  # the associations that had ended badly by then
    brought: set[str] = field(default_factory=set)

    def makes_good(self) -> set[str]:
        """The aborts that a clean release cancels: none, if it only repeated a part of what was there."""
        return set() if self.brought < self.found else self.aborted


@dataclass
class _Visit:
    token: str = field(default_factory=secrets.token_hex)
    series: dict[str, _Delivery] = field(default_factory=dict)
    refused: set[str] = field(default_factory=set)
    unstored_bytes: int = 0


class Receiver:
    def __init__(self, settings: NodeSettings, spool: Spool) -> None:
        self.settings = settings
        self.spool = spool
        self._visits: dict[Association, _Visit] = {}

    def start(self) -> ThreadedAssociationServer:
        if not self.settings.callers:  # which pynetdicom would read as anyone
            raise InputError("list at least one caller")
        node = AE(self.settings.ae_title)
        node.require_calling_aet, node.require_called_aet = list(self.settings.callers), True
        node.add_supported_context(_VERIFICATION)
        for storage_class in MR_CLASSES:
            node.add_supported_context(storage_class, _LOSSLESS)
        handlers: list[Any] = [
            (evt.EVT_C_STORE, self._store),
            (evt.EVT_DATA_RECV, self._count),
            (evt.EVT_ACSE_RECV, self._release),
            (evt.EVT_CONN_CLOSE, lambda event: self._visits.pop(event.assoc, None)),
        ]
        server = node.start_server(
            (self.settings.host, self.settings.port), block=False, evt_handlers=handlers
        )
        assert server
        return server

    def open_tokens(self) -> set[str]:
        return {visit.token for visit in list(self._visits.values())}

    def _count(self, event: Event) -> None:
        """An object is gathered in memory before it is stored, so its size is limited as it arrives."""
        visit = self._visits.setdefault(event.assoc, _Visit())
        visit.unstored_bytes += len(event.data)
        if visit.unstored_bytes > (self.settings.max_series_mb + 1) * 2**20 and event.assoc.dul.socket:
            event.assoc.dul.socket.close()

    def _store(self, event: Event) -> Any:
        settings, spool, dataset = self.settings, self.spool, event.dataset
        visit, key = self._visits[event.assoc], f"series-{hashed(dataset.SeriesInstanceUID)}"
        visit.unstored_bytes = 0
        description = str(dataset.get("SeriesDescription") or "").casefold()
        if not any(
            fnmatchcase(description, wanted.casefold().replace("[", "[[]"))
            for wanted in settings.descriptions
        ):
            return self._refuse(visit, key, _NOT_WANTED, "its description is not one that this node takes")

        content, name = event.encoded_dataset(), f"{hashed(dataset.SOPInstanceUID)}.dcm"
        with spool.lock:
            fits = spool.bytes_in(key) + len(content) <= settings.max_series_mb * 2**20
            fits &= spool.bytes_in() + len(content) <= settings.max_spool_mb * 2**20
            if key not in visit.series or not fits or spool.read(key).lost_images:
                with spool.changing(key) as state:  # before the image, so that a crash leaves the series held
                    aborted = set(state.unreleased) - self.open_tokens()
                    visit.series.setdefault(key, _Delivery(set(spool.images(key)), aborted))
                    state.status, state.unreleased = "receiving", sorted({*state.unreleased, visit.token})
                    state.lost_images = sorted({*state.lost_images, name} - ({name} if fits else set()))
            if not fits:
                return self._refuse(visit, key, _NO_ROOM, "the series or the spool is over its size limit")
            spool.add_image(key, name, content)
            visit.series[key].brought.add(name)
        return _STORED

    def _refuse(self, visit: _Visit, key: str, status: int, reason: str) -> Any:
        if key not in visit.refused:
            visit.refused.add(key)
            self.spool.audit(key, "refused", reason=reason)
        return item(Status=status, ErrorComment=reason)

    def _release(self, event: Any) -> None:
        """On the request to release, so that it is on disk before the sender hears that all is well."""
        if isinstance(event.primitive, A_RELEASE) and (visit := self._visits.get(event.assoc)):
            for key, delivery in visit.series.items():
                with self.spool.changing(key) as state:
                    state.status = "receiving"
                    state.unreleased = sorted(set(state.unreleased) - {visit.token} - delivery.makes_good())
