"""Choosing a device. Where there is no GPU, torch is told that there is one, and then really fails on it."""

import pytest
import torch

from corrfl_schemas.errors import InputError
from corrfl_stream.learning.rebuild import tensors
from corrfl_stream.settings.learning import Hardware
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
