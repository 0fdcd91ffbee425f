import numpy as np
import pytest

from corrfl_stream.learning.paper.corrfl import KEPT_SNAPSHOTS, Scaling, SnapshotRing, fit


def snapshots(count=200):
    """Three groups whose first layers follow the same three hidden causes, at very different scales."""
    random = np.random.default_rng(0)
    causes = random.normal(size=(count, 3))
    return {
        name: (5 + scale * causes @ random.normal(size=(3, size))).astype(np.float32)
        for name, size, scale in [("m1", 64, 1), ("m2", 48, 0.01), ("m3", 64, 10)]
    }


def test_a_rebuilt_model_is_the_decoded_first_layer_with_the_groups_own_second():
    views = snapshots()
    model = fit({name: models[:160] for name, models in views.items()}).model
    frozen, real = views["m3"][159], views["m3"][160:]
    rebuilt = model.rebuild_from("m3", frozen, {"m1": views["m1"][160:], "m2": views["m2"][160:]})
    assert np.square(rebuilt - real)[:, :-16].mean() < 0.1 * np.square(frozen - real)[:, :-16].mean()
    assert (rebuilt[:, -16:] == frozen[-16:]).all()


def test_a_fit_reports_every_iteration_and_its_latents_come_to_agree():
    result = fit(snapshots(), epochs=4)
    assert list(result.correlations) == ["m1-m2", "m1-m3", "m2-m3"]
    assert {len(curve) for curve in (result.losses | result.correlations).values()} == {4 * (200 // 16)}
    assert result.losses["l3"] == pytest.approx(1 - np.mean(list(result.correlations.values()), 0), abs=1e-5)
    assert all(curve[-1] > 0.9 > curve[0] for curve in result.correlations.values())


def test_a_fit_follows_from_its_seed_and_its_choice_of_losses():
    def last(**options):
        return fit(snapshots(), epochs=2, **options).losses["l3"][-1]

    assert last() == last() != last(seed=1)
    assert last() < last(losses=["l1"])


def test_weights_that_never_move_do_not_make_the_fit_infinite():
    views = snapshots()
    views["m1"][:, :20] = 0.3
    assert np.isfinite(fit(views, epochs=1).losses["l1"]).all()


@pytest.mark.parametrize(
    ("views", "options"),
    [
        ({"m1": snapshots()["m1"]}, {}),
        (snapshots() | {"m2": snapshots(9)["m2"]}, {}),
        (snapshots(1), {}),
        (snapshots(), {"losses": ["l4"]}),
    ],
)
def test_a_fit_that_cannot_work_is_refused(views, options):
    with pytest.raises(ValueError, match=r"two or more|losses"):
        fit(views, **options)


def test_a_stream_is_scaled_by_the_snapshots_that_it_still_keeps():
    layers, kept = snapshots(KEPT_SNAPSHOTS + 300)["m2"], SnapshotRing.start(48)
    layers[:300] += 7
    for index, layer in enumerate(layers):
        kept.put(index % KEPT_SNAPSHOTS, layer)
    ours, expected = kept.scaling(KEPT_SNAPSHOTS), Scaling.of(layers[300:])
    assert ours.mean == pytest.approx(expected.mean) and ours.deviation == pytest.approx(
        expected.deviation, 1e-3
    )
