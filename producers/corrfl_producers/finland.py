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
RECORD = "https://zenodo.org/api/records/3774723"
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
    except (requests.RequestException, ValueError, KeyError) as error:
        raise InputError(
            f"Cannot fetch the Finland dataset from Zenodo: {_cause(error)}. Try again later, or {BY_HAND}."
        ) from error


def _cause(error: Exception) -> str:
    import requests

    if isinstance(error, requests.JSONDecodeError | KeyError):
        # pooch parses the record without looking at its status, so only asking again shows a refusal.
        try:
            requests.get(RECORD, timeout=30).raise_for_status()
        except requests.RequestException as again:
            error = again
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"the server refused, with {error.response.status_code} {error.response.reason}"
    if isinstance(error, requests.exceptions.SSLError):
        return "no secure connection could be made"
    if isinstance(error, requests.ConnectionError | requests.Timeout):
        return "no connection"
    if isinstance(error, requests.exceptions.ChunkedEncodingError):
        return "the download broke off"
    return "a file fails its checksum" if "hash" in str(error) else f"the record is not as expected ({error})"


def _unpack(file: Path, folder: Path) -> None:
    try:
        if file.name.lower().endswith(".zip"):
            with zipfile.ZipFile(file) as archive:
                archive.extractall(folder)
        elif file.name.lower().endswith(TARS):
            _untar(file, folder)
        else:
            shutil.copy(file, folder)
    except (zipfile.BadZipFile, tarfile.TarError, NotImplementedError, EOFError) as error:
        raise InputError(f"Cannot unpack {file}: {error}. {UNPACK_BY_HAND}") from error


def _untar(file: Path, folder: Path) -> None:
    """Copy out the ordinary files. Debian 12's Python lacks the filter that makes `extractall` safe."""
    with tarfile.open(file) as tar:
        for member in tar:
            target = (folder / member.name).resolve()
            if not target.is_relative_to(folder.resolve()):
                raise tarfile.TarError(f"it holds a file outside its folder, {member.name!r}")
            if member.isfile() and (content := tar.extractfile(member)):
                target.parent.mkdir(parents=True, exist_ok=True)
                with target.open("wb") as copy:
                    shutil.copyfileobj(content, copy)
