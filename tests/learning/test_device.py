"""Choosing a device. Where there is no GPU, torch is told that there is one, and then really fails on it."""

import os
import subprocess
import sys

import pytest
import torch

from corrfl_schemas.errors import InputError
from corrfl_stream.learning.rebuild import tensors
from corrfl_stream.settings.learning import Hardware
from testbed.ops_tools import program
from tests.learning.groups import Groups

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="these need a machine with no working GPU")


@pytest.fixture(autouse=True)
def nothing_chosen(monkeypatch):
    monkeypatch.setattr(tensors, "_chosen", None)


@pytest.fixture
def broken_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)


def test_a_gpu_that_does_not_work_is_left_for_the_cpu_with_one_warning(broken_gpu, caplog):
    assert Groups().run(3).room.status().losses
    assert tensors.device_name() == "cpu"
    (warning,) = caplog.messages
    assert "trains on the CPU, as torch cannot run on the GPU" in warning and "\n" not in warning


def test_the_cpu_is_taken_in_silence_where_there_is_no_gpu(caplog):
    Hardware().use()
    assert tensors.device_name() == "cpu" and not caplog.messages


def test_asking_for_the_cpu_leaves_the_gpu_untried(broken_gpu, caplog):
    Hardware(device="cpu").use()
    assert tensors.device_name() == "cpu" and not caplog.messages


def test_asking_for_a_gpu_that_is_not_there_or_does_not_work_is_refused(request):
    with pytest.raises(InputError, match=r"torch finds no GPU\. Give --device cpu"):
        Hardware(device="cuda").use()
    request.getfixturevalue("broken_gpu")
    with pytest.raises(InputError, match="cannot run on the GPU"):
        Hardware(device="cuda").use()


@pytest.mark.slow
@pytest.mark.skipif(
    sys.platform != "linux" or not torch.version.cuda, reason="this needs a torch built for CUDA"
)
def test_a_driver_that_is_too_old_is_named_as_the_cause(tmp_path):
    """The real torch meets a stand-in for the driver's library, which only tells its version."""
    source = b"int cuDriverGetVersion(int *version) { *version = 11080; return 0; }"
    build = [program("cc"), "-shared", "-fPIC", "-xc", "-o", tmp_path / "libcuda.so.1", "-"]
    subprocess.run(build, input=source, check=True)
    script = "from corrfl_stream.settings.learning import Hardware as H; H().use(); H(device='cuda').use()"
    environment = os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    warning, *_, refusal = done.stderr.splitlines()
    cause = "the NVIDIA driver is too old: it supports CUDA 11.8"
    assert warning.startswith(f"CorrFL trains on the CPU, as {cause}")
    assert f"InputError: --device cuda: {cause}" in refusal
