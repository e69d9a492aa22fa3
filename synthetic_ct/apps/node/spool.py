"""The series that the node has acknowledged, on disk, so that a restart loses none."""

import hashlib
import json
import logging
import shutil
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from datetime import datetime
from pathlib import Path

from synthetic_ct.io import replacing

logger = logging.getLogger(__name__)

JOINED = "joined-"  # starts the name of an image that is a channel's


@dataclass
class SeriesState:
    status: str = "receiving"  # or held, waiting, joined, failed, sending, delivered
    changed_at: float = field(default_factory=time.time)
    unreleased: list[str] = field(default_factory=list)  # associations that stored here, with no clean end
    lost_images: list[str] = field(default_factory=list)  # refused for their size, and not stored since
    result_images: list[str] = field(default_factory=list)  # that the last result was made from
    result_uid: str | None = None
    study: str | None = None  # a hash that the series of one scan share, for a model with channels
    joined_to: str | None = None  # the series that has this one's images, as a channel
    was_synthesised: bool = False  # with the channels that it now has


class Spool:
    """A folder for each series, named by its UID's hash: ``images/``, ``result/`` and ``state.json``."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.lock = threading.RLock()
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        for leftover in list(folder.glob("series-*/**/.partial-*")):
            shutil.rmtree(leftover, ignore_errors=True)
        self._bytes = {key: _size(folder / key / "images") for key in self.keys()}

    def keys(self) -> list[str]:
        return sorted(file.parent.name for file in self.folder.glob("series-*/state.json"))

    def images(self, key: str) -> list[str]:
        return sorted(file.name for file in (self.folder / key / "images").glob("*.dcm"))

    def bytes_in(self, key: str | None = None) -> int:
        return self._bytes.get(key, 0) if key else sum(self._bytes.values())

    def read(self, key: str) -> SeriesState:
        file = self.folder / key / "state.json"
        return SeriesState(**json.loads(file.read_text(encoding="utf-8"))) if file.exists() else SeriesState()

    @contextmanager
    def changing(self, key: str) -> Iterator[SeriesState]:
        with self.lock:
            state = self.read(key)
            yield state
            self.note(key, **asdict(state) | {"changed_at": time.time()})

    def note(self, key: str, **facts: object) -> None:
        """Store facts about a series, which is no change to it."""
        with self.lock, replacing(self.folder / key, durable=True) as staged:
            (staged / "state.json").write_text(json.dumps(asdict(self.read(key)) | facts), encoding="utf-8")

    def add_image(self, key: str, name: str, content: bytes) -> None:
        with self.lock:
            file = self.folder / key / "images" / name
            replaced = file.stat().st_size if file.exists() else 0
            with replacing(file.parent, durable=True) as staged:
                (staged / name).write_bytes(content)
            self._bytes[key] = self.bytes_in(key) + len(content) - replaced

    def join(self, key: str, to: str, *, in_place_of: Iterable[Path] = ()) -> None:
        """Move a series' images to another's folder. A crash on the way leaves them in both."""
        with self.lock:
            with self.changing(key) as state:
                state.status, state.joined_to = "receiving", to
            for file in in_place_of:
                file.unlink(missing_ok=True)
            self._bytes[to] = _size(self.folder / to / "images")
            for name in self.images(key):
                self.add_image(to, JOINED + name, (self.folder / key / "images" / name).read_bytes())
            with self.changing(to) as state:
                state.status, state.was_synthesised = "receiving", False
            with self.changing(key) as state:
                state.status = "joined"
            self.delete(key, "images")
            self.audit(key, "joined", to=to)

    def delete(self, key: str, *parts: str) -> None:
        """Those parts of a series, or with none all of it."""
        with self.lock:
            for part in parts or ["."]:
                if (self.folder / key / part).exists():
                    shutil.rmtree(self.folder / key / part)
            self._bytes[key] = _size(self.folder / key / "images")

    def audit(self, key: str, event: str, **details: object) -> None:
        line = {
            "time": datetime.now().astimezone().isoformat(timespec="seconds"),
            "series": key,
            "event": event,
        }
        logger.info("%s: %s %s", key, event, json.dumps(details))
        with self.lock, (self.folder / "audit.jsonl").open("a", encoding="utf-8") as file:
            file.write(json.dumps(line | details) + "\n")


def hashed(uid: str) -> str:
    """A sender's text never becomes a path."""
    return hashlib.sha256(uid.encode()).hexdigest()[:20]


def _size(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.glob("*.dcm"))
