"""File names for users' names, which may be long, in any script, or alike but for their case."""

import hashlib
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable

MOST_BYTES = 255
"""The longest file name that the usual file systems allow."""
READABLE_BYTES = 200


def file_names(names: Iterable[str], spell: Callable[[str], str], suffix: str = "") -> dict[str, str]:
    """Map each name to `spell(name)`, if that fits with `suffix` and no file system confuses it with another.

    Otherwise it is the name's letters and digits, a plus sign, and a digest of the name.
    """
    spelled = {name: spell(name) for name in names}
    alike = Counter(_folded(text) for text in [*spelled.values(), *map(_with_digest, spelled)])
    return {
        name: text
        if alike[_folded(text)] == 1 and len((text + suffix).encode()) <= MOST_BYTES
        else _with_digest(name)
        for name, text in spelled.items()
    }


def _folded(text: str) -> str:
    """Fold a name as macOS and Windows do, which ignore case and how accents are composed."""
    return unicodedata.normalize("NFD", unicodedata.normalize("NFD", text).upper().casefold())


def _with_digest(name: str) -> str:
    readable = "".join(c if unicodedata.category(c)[0] in "LMN" else "_" for c in name)
    cut = readable.encode()[:READABLE_BYTES].decode(errors="ignore")
    return f"{cut}+{hashlib.sha256(name.encode()).hexdigest()[:16]}"
