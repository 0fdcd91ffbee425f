import copy
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from corrfl_stream.learning.paper import corrfl as paper_corrfl
from corrfl_stream.learning.rebuild import autoencoder, corrfl, tensors
from corrfl_stream.learning.rebuild import stored_corrfl as stored
from corrfl_stream.learning.rebuild.autoencoder import forward, learn
from corrfl_stream.learning.recipe import Recipe
from corrfl_stream.roles.saving import from_part
from corrfl_stream.storage.parts import to_part
from testbed.autoencoders import Plain, on, room, unpadded

presets = pytest.mark.parametrize("preset", ["default", "paper"])
needs_gpu = pytest.mark.skipif(tensors.device().type != "cuda", reason="torch finds no GPU that works")


def parameters(batch):
    return np.concatenate([layer.weights.cpu().numpy().ravel() for layer in batch.autoencoder.layers])


def assert_close(ours, theirs):
    # Adam's first steps are as large for a gradient of nearly zero as for any, so rounding can turn a few.
    assert np.mean(np.abs(ours - theirs) > 1e-5) < 1e-3


@presets
def test_one_pass_gives_the_losses_and_steps_of_a_pass_for_each_term(preset):
    batch, starts = room(preset)
    plain = Plain(batch.autoencoder.form, starts)
    for _ in range(5):
        expected = [term.item() for term in plain.step(unpadded(batch))]
        learn([batch])
        assert list(batch.autoencoder.last_step()[0].values()) == pytest.approx(expected, rel=1e-3)
    m2_first_layer = plain.encoders[1][0].weight.detach().numpy().T
    assert_close(batch.autoencoder.layers[0].weights[1, : len(m2_first_layer)].cpu().numpy(), m2_first_layer)


@presets
@pytest.mark.parametrize("loss", ["l1", "l2", "l3"])
def test_each_loss_carries_gradient(preset, loss):
    alone, all_three, without = (room(preset)[0] for _ in range(3))
    form = alone.autoencoder.form
    alone.autoencoder.form = replace(form, losses=(loss,))
    without.autoencoder.form = replace(form, losses=tuple({"l1", "l2", "l3"} - {loss}))
    learn([alone, all_three, without])
    first = alone.autoencoder.last_step()[0][loss]
    for _ in range(20):
        learn([alone, all_three, without])
    assert alone.autoencoder.last_step()[0][loss] < 0.8 * first
    assert np.abs(parameters(all_three) - parameters(without)).max() > 1e-3


@presets
def test_the_latent_has_32_dimensions_and_holds_every_view_but_the_hidden_one(preset):
    (model, batch), _ = room(preset)

    def latents(views):
        layers = [layer.weights.cpu() for layer in model.layers]
        return forward(model.form, layers, torch.tensor(views)[None])[0][0]

    assert latents(batch).shape == (4, batch.shape[1], 32)
    for view in range(3):
        changed = batch.copy()
        changed[view] *= -1
        moved = [not torch.allclose(a, b) for a, b in zip(latents(batch), latents(changed), strict=True)]
        assert moved == [True, *(hidden != view for hidden in range(3))]


def test_the_papers_autoencoder_has_its_size():
    starts = room("paper")[1]
    assert [[layer.shape for layer in layers] for layers in starts.values()] == [
        [(size, 128), (128, 32), (32, 128), (128, size)] for size in (448, 336, 448)
    ]
    assert not paper_corrfl.FORM.averaged


def test_stacked_rooms_of_any_age_and_shape_learn_as_each_does_alone():
    rooms = [room("default", seed)[0] for seed in range(5)] + [room("paper", seed)[0] for seed in range(2)]
    for age, batch in enumerate(rooms):
        for _ in range(3 * age):
            learn([batch])
    alone = copy.deepcopy(rooms)
    for _ in range(5):
        learn(rooms)
        for batch in alone:
            learn([batch])
    for ours, theirs in zip(rooms, alone, strict=True):
        assert_close(parameters(ours), parameters(theirs))
        assert ours.autoencoder.last_step()[1] == pytest.approx(theirs.autoencoder.last_step()[1], abs=1e-4)


def test_a_room_that_is_not_finite_spoils_no_other_in_its_stack():
    sound, spoiled = room("default", 0)[0], room("default", 1)[0]
    alone = copy.deepcopy(sound)
    spoiled.views[:] = np.nan
    learn([spoiled, sound])
    learn([alone])
    assert_close(parameters(sound), parameters(alone))


def test_a_wider_view_joins_and_the_others_keep_what_they_learned():
    batch, starts = room("default")
    learn([batch])
    before = batch.autoencoder.matrices()
    wide = corrfl.tied_start(tuple(map(str, range(50))), seed=0)
    batch.autoencoder.set_views({"m0": wide, "m2": starts["m2"], "m3": starts["m3"]})
    for old, new in zip(before, batch.autoencoder.matrices(), strict=True):
        assert list(new) == ["m0", "m2", "m3"]
        assert np.array_equal(old["m2"], new["m2"]) and np.array_equal(old["m3"], new["m3"])


def test_training_leaves_the_number_of_threads_as_it_was():
    threads = torch.get_num_threads()
    torch.set_num_threads(3)
    learn([room("default")[0]])
    after = torch.get_num_threads()
    torch.set_num_threads(threads)
    assert after == 3


class OneDevice(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        devices = {leaf.device for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)}
        assert len(devices) <= 1, f"{function} mixes {devices}"
        return function(*args, **(kwargs or {}))


@presets
def test_a_step_on_another_device_mixes_in_no_host_tensor_and_reads_nothing_back(preset):
    """The meta device holds no values, so reading one raises."""
    with on("cpu"):
        saved = to_part(stored.Autoencoder, room(preset)[0].autoencoder)
    with on("meta"):
        batches = [room(preset, seed)[0] for seed in range(3)]
        batches[0] = batches[0]._replace(autoencoder=from_part(stored.Autoencoder, saved, Recipe()))
        with OneDevice():
            learn(batches)
            learn(batches[:1])
    assert [batch.autoencoder.report.stack.on_device.device.type for batch in batches] == ["meta"] * 3


def test_the_losses_of_a_whole_stack_come_from_the_device_in_one_copy():
    batches = [room("default", seed)[0] for seed in range(5)]
    with mock.patch.object(autoencoder, "to_host", wraps=tensors.to_host) as copies:
        learn(batches)
        losses = {batch.autoencoder.last_step()[0]["l1"] for batch in batches}
    assert (len(losses), copies.call_count) == (5, 1)


@needs_gpu
@presets
def test_a_gpu_gives_the_cpus_numbers_and_never_waits_for_the_host(preset):
    with on("cpu"):
        expected = [room(preset, seed)[0] for seed in range(3)]
        learn(expected)
        learn(expected)
    batches = [room(preset, seed)[0] for seed in range(3)]
    learn(batches)
    torch.cuda.set_sync_debug_mode("error")
    try:
        learn(batches)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    for ours, theirs in zip(batches, expected, strict=True):
        assert ours.autoencoder.report.stack.on_device.is_cuda
        assert_close(parameters(ours), parameters(theirs))
