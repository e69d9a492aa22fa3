from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Peer:
    ae_title: str
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Peer":
        """From ``AE@host:port``."""
        ae_title, address = text.rsplit("@", 1)
        host, port = address.rsplit(":", 1)
        if not 0 < len(ae_title) <= 16 or not host or not 0 < int(port) < 65536:
            raise ValueError(text)
        return cls(ae_title, host.strip("[]"), int(port))


@dataclass(frozen=True, kw_only=True)
class NodeSettings:
    spool: Path
    callers: Sequence[str]  # AE titles
    descriptions: Sequence[str]  # of the series to take, with * and ? as wildcards
    destination: Peer
    host: str = "127.0.0.1"
    port: int = 11112
    ae_title: str = "SYNTHETIC_CT"
    quiet_seconds: float = 10.0
    retry_seconds: float = 30.0
    late_minutes: float = 5.0  # for which a delivered series' images stay, in case more slices come
    keep_hours: float = 72.0  # for which a held, failed or undelivered series stays
    min_extent_mm: float = 0.0
    max_series_mb: float = 2048.0
    max_spool_mb: float = 20480.0
