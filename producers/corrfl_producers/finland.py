"""VTT's SCOTT indoor air quality dataset: fetching it, and where it then lies."""

import shutil
import tarfile
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

import platformdirs

from corrfl_schemas.errors import InputError

DOI = "10.5281/zenodo.3774723"
BY_HAND = f"download it from https://doi.org/{DOI}, unpack it, and give that folder as DATA"
UNPACK_BY_HAND = "Unpack the download by hand, and give that folder as DATA."
TARS = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")


class DownloadBar(Protocol):
    """One download's progress bar, as pooch drives it. The counts are bytes."""

    total: int

    def update(self, size: int, /) -> None: ...
    def reset(self) -> None: ...
    def close(self) -> None: ...


def _home() -> Path:
    return platformdirs.user_data_path("corrfl") / "finland"


def fetched() -> Path | None:
    """The unpacked dataset, once a fetch has completed."""
    return _home() if _home().is_dir() else None


def fetch(progress: Callable[[str], DownloadBar]) -> Path:
    """Download the record's files, check their checksums and unpack them. `progress` gets each one's name."""
    if home := fetched():
        return home
    home = _home()
    downloads = home.with_name("finland-downloads")
    try:
        downloads.mkdir(parents=True, exist_ok=True)
        files = _download(downloads, progress)
        # The folder gets its name last, so that half a dataset is never taken for a whole one.
        with tempfile.TemporaryDirectory(dir=downloads) as scratch:
            unpacked = Path(scratch, "unpacked")
            unpacked.mkdir()
            for file in files:
                _unpack(file, unpacked)
            if not any(unpacked.rglob("room*")):
                raise InputError(f"Found no rooms in the files in {downloads}. {UNPACK_BY_HAND}")
            unpacked.rename(home)
        shutil.rmtree(downloads)
    except OSError as error:
        raise InputError(
            f"Cannot write to {home.parent}: {error.strerror}. Make room there, or {BY_HAND}."
        ) from error
    return home


def _download(folder: Path, progress: Callable[[str], DownloadBar]) -> list[Path]:
    import pooch
    import requests

    pooch.get_logger().setLevel("WARNING")
    record = pooch.create(folder, f"doi:{DOI}/", registry={})
    try:
        record.load_registry_from_doi()
        if odd := [name for name in record.registry if Path(name).name != name or name == ".."]:
            raise ValueError(f"it lists a file outside its folder, {odd[0]!r}")
        return [
            Path(record.fetch(name, downloader=pooch.DOIDownloader(progress(name), chunk_size=2**16)))
            for name in record.registry
        ]
    except requests.RequestException as error:
        cause = f"it answered {error.response.status_code}" if error.response is not None else "no connection"
        raise InputError(
            f"Cannot fetch the Finland dataset from Zenodo: {cause}. Try again online, or {BY_HAND}."
        ) from error
    except (ValueError, KeyError) as error:
        cause = (
            "a file fails its checksum"
            if "hash" in str(error)
            else f"the record is not as expected ({error})"
        )
        raise InputError(f"Cannot fetch the Finland dataset: {cause}. Try again, or {BY_HAND}.") from error


def _unpack(file: Path, folder: Path) -> None:
    try:
        if file.name.lower().endswith(".zip"):
            with zipfile.ZipFile(file) as archive:
                archive.extractall(folder)
        elif file.name.lower().endswith(TARS):
            with tarfile.open(file) as tar:
                tar.extractall(folder, filter="data")
        else:
            shutil.copy(file, folder)
    except (zipfile.BadZipFile, tarfile.TarError, NotImplementedError) as error:
        raise InputError(f"Cannot unpack {file}: {error}. {UNPACK_BY_HAND}") from error
