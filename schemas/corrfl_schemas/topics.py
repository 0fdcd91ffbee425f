"""The topics, and how long each keeps its records."""

READINGS = "corrfl.readings"
LABELS = "corrfl.labels"
FORECASTS = "corrfl.forecasts"
ROOM_FORECASTS = "corrfl.room-forecasts"
OUTLOOK = "corrfl.outlook"
HEARTBEATS = "corrfl.heartbeats"
SCORES = "corrfl.scores"
CONTROL = "corrfl.control"
EVENTS = "corrfl.events"
WEIGHTS = "corrfl.weights"
MODELS = "corrfl.models"
ROOM_WEIGHTS = "corrfl.room-weights"
SHARED_WEIGHTS = "corrfl.shared-weights"
FROM_SITES = "corrfl.from-sites"
TO_SITES = "corrfl.to-sites"
CHECKPOINTS = "corrfl.checkpoints"
DEAD_LETTERS = "corrfl.dead-letters"
MONITOR_STATE = "corrfl.monitor-state"

_DAY_MS = 86_400_000
# The broker's clock, never the sender's: it decides retention, and which stamps lie in the future.
_STAMPED = {"message.timestamp.type": "LogAppendTime"}


def _kept(days: int) -> dict[str, str]:
    return _STAMPED | {"retention.ms": str(days * _DAY_MS), "segment.ms": str(_DAY_MS)}


def _compacted(after_days: int) -> dict[str, str]:
    return _STAMPED | {
        "cleanup.policy": "compact",
        "min.compaction.lag.ms": str(after_days * _DAY_MS),
        "segment.ms": str(_DAY_MS // 24),
        "segment.bytes": str(128 * 2**20),
    }


CONFIGS: dict[str, dict[str, str]] = {
    READINGS: _kept(7),
    LABELS: _kept(7),
    FORECASTS: _kept(7),
    ROOM_FORECASTS: _kept(30),
    OUTLOOK: _kept(30),
    HEARTBEATS: _kept(7),
    EVENTS: _kept(365),
    WEIGHTS: _kept(7),
    ROOM_WEIGHTS: _kept(7),
    SHARED_WEIGHTS: _kept(7),
    FROM_SITES: _kept(7),
    TO_SITES: _kept(1),
    DEAD_LETTERS: _kept(30),
    # A service that resumes reads these again from its checkpoint, so they stay whole for a while.
    MODELS: _compacted(after_days=7),
    CONTROL: _compacted(after_days=1),
    SCORES: _compacted(after_days=1),
    CHECKPOINTS: _compacted(after_days=0),
    MONITOR_STATE: _compacted(after_days=0) | {"segment.ms": "600000"},
}

# A site compresses what it sends. The broker undoes that, so that its limit on size is a true one.
SITE_UP = _kept(7) | {
    "compression.type": "uncompressed",
    "retention.bytes": str(2**28),
    "segment.bytes": str(2**26),
}
SITE_DOWN = _kept(1)
