"""How a demo or a backtest ended: whether it finished, and what was refused on the way."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from corrfl_schemas.errors import InputError
from corrfl_schemas.liveness import DeadLetter

MOST_REASONS = 5


def ending(finished: bool, dead_letters: Sequence[DeadLetter]) -> dict[str, Any]:
    """The summary's part of it, with the commonest reasons."""
    reasons = Counter((letter.room, letter.topic, letter.reason) for letter in dead_letters)
    common = [
        {"room": room, "topic": topic, "reason": reason, "count": count}
        for (room, topic, reason), count in reasons.most_common(MOST_REASONS)
    ]
    return {"finished": finished, "dead_letters": {"count": len(dead_letters), "reasons": common}}


def refusal_lines(summary: dict[str, Any]) -> list[str]:
    letters = summary["dead_letters"]
    reasons = [
        f"  {entry['count']:,} × {entry['room'] or 'any room'}, {entry['topic']}: {entry['reason']}"
        for entry in letters["reasons"]
    ]
    return [f"Messages refused (dead letters): {letters['count']:,}", *reasons] if reasons else []


class Unfinished(InputError):
    """A run stopped short of the data's end, so it has no summary."""

    def __init__(self, what: str, dead_letters: Sequence[DeadLetter] = ()) -> None:
        super().__init__("\n".join([what, *refusal_lines(ending(False, dead_letters))]))
