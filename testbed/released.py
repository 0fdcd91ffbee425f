"""Reading the samples that earlier releases wrote."""

import tarfile

import pytest


def unpacked(archive, folder):
    with tarfile.open(archive) as tar:
        tar.extractall(folder, filter="data")
    return folder


def holds(now, then):
    """Whether all that a release wrote is still there, with the same values."""
    if isinstance(then, dict):
        return all(name in now and holds(now[name], value) for name, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == (pytest.approx(then, rel=1e-4) if isinstance(then, float) else then)
