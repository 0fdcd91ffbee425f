"""The paper's findings, in our words, each held against a sweep's results.

A check gives whether the claim held, or None if this sweep cannot tell, and the figures that say so.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import pandas as pd

from corrfl_stream.offline.paper.results import Results
from corrfl_stream.offline.paper.split import EPOCH_ROWS

LEAST_SEEDS = 3
TOO_FEW_SEEDS = "too few seeds for a verdict"

Judgement = tuple[bool | None, str]


class Claim(NamedTuple):
    text: str
    check: Callable[[Results], Judgement]
    figure: str
    """The report's figure that shows it."""
    seeded: bool = True
    """Whether another seed could change the verdict."""


def _listed(values: "pd.Series[float]", prefix: str = "", digits: int = 1) -> str:
    shown = {key: "none" if pd.isna(value) else f"{value:,.{digits}f}" for key, value in values.items()}
    return "; ".join(f"{prefix}{key}: {value}" for key, value in shown.items())


def _activity_is_rare_and_high(r: Results) -> Judgement:
    if r.split.busy.channel != "pir" or r.activity["from_level"].max() <= 7:
        return None, "Needs PIR counts of 0 to 12."
    shares = r.activity.groupby("from_level")["share_pct"].mean()
    active, high = shares[shares.index > 0].sum(), shares[shares.index > 7].sum()
    return (
        5 <= active <= 8 and high > active / 2,
        f"{active:.1f}% of readings are above 0, {high:.1f}% above 7.",
    )


def _corrfl_wins_on_average(r: Results) -> Judgement:
    mean = r.runs.mean()
    pairs = {part: (mean[f"{part}_corrfl"], mean[f"{part}_benchmark"]) for part in ("validation", "test")}
    said = "; ".join(
        f"{part}: {ours:,.1f} against {theirs:,.1f} ppm" for part, (ours, theirs) in pairs.items()
    )
    wins = f"Lower on test in {(r.runs['ir_pct'] > 0).sum()} of {len(r.runs)} runs."
    return all(ours < theirs for ours, theirs in pairs.values()), f"MAE on {said}. {wins}"


def _corrfl_prefers_validation(r: Results) -> Judgement:
    validation, test = r.runs["validation_corrfl"].mean(), r.runs["test_corrfl"].mean()
    return validation < test, f"{validation:,.1f} ppm on validation, {test:,.1f} on test."


def _corrfl_wins_at_every_d(r: Results) -> Judgement:
    ratio = r.scores_by("d")["ir_pct"]
    return bool((ratio > 0).all()), f"IR in %, {_listed(ratio, 'd = ')}."


def _gain_is_greatest_at_first(r: Results) -> Judgement:
    ratio = r.scores_by("d")["ir_pct"]
    if len(ratio) < 2 or 1 not in ratio.index:
        return None, "Needs d = 1 and another d."
    return ratio.idxmax() == 1 and ratio[1] > 0, f"IR in %, {_listed(ratio, 'd = ')}."


def _long_training_overfits(r: Results) -> Judgement:
    maes = r.scores_by("d")[["test_benchmark", "test_corrfl"]]
    if 5 not in maes.index or maes.index.max() == 5:
        return None, "Needs d = 5 and a greater d."
    benchmark, corrfl = (_listed(maes[name].loc[5:], "d = ") for name in maes)
    worse = bool((maes.loc[6:] > maes.loc[5]).all(axis=None))
    return worse, f"Benchmark in ppm, {benchmark}. CorrFL, {corrfl}."


def _co2_group_trains_best(r: Results) -> Judgement:
    maes = r.select(r.cycles, "d").groupby("group")["training_mae"].mean()
    return maes.idxmin() == r.split.silent, f"Training MAE in ppm over all cycles, {_listed(maes)}."


def _first_epoch_does_most(r: Results) -> Judgement:
    if r.sweep.ve[-1] < 2:
        return None, "Needs a VE above 1."
    maes = r.scores_by("ve")[[f"validation_{peer}" for peer in r.peers]].mean(axis=1)
    first, rest = maes[0] - maes[1], maes[1] - maes.iloc[-1]
    return first > max(rest, 0), f"Their MAE falls by {first:,.1f} ppm in it, and by {rest:,.1f} in the rest."


def _ve_has_a_sweet_spot(r: Results) -> Judgement:
    if r.sweep.ve[-1] < 3:
        return None, "Needs a VE of 3 or more."
    maes = r.scores_by("ve")["validation_corrfl"].loc[1:]
    best = maes.idxmin()
    said = f"Best at VE = {best} of {r.sweep.ve[-1]}, with {maes.min():,.1f} ppm."
    return best not in (1, r.sweep.ve[-1]), said


def _corrfl_lies_between_the_bounds(r: Results) -> Judgement:
    maes = r.runs[["validation_connected", "validation_corrfl", "validation_benchmark"]].mean()
    named = maes.rename(lambda name: name.removeprefix("validation_"))
    return maes.is_monotonic_increasing, f"Validation MAE in ppm, {_listed(named)}."


def _pi_grows_with_ve(r: Results) -> Judgement:
    cost = r.scores_by("ve")["pi_mb_per_point"].loc[list(r.sweep.ve)].dropna()
    if len(cost) < 2:
        return None, "Needs two values of VE at which CorrFL gains."
    return cost.is_monotonic_increasing, f"MB a point, {_listed(cost, 'VE = ', 2)}."


def _rare_dispatch_is_best(r: Results) -> Judgement:
    maes = r.scores_by("mdf")["test_corrfl"]
    if len(maes) < 2:
        return None, "Needs two values of MDF."
    return maes.idxmin() == r.sweep.mdf[-1], f"Test MAE in ppm, {_listed(maes, 'MDF ')}."


def _first_pair_correlates_most(r: Results) -> Judgement:
    correlations = r.final_correlations()
    if len(correlations) != 3:
        return None, "Needs three groups."
    return correlations.idxmax() == "m1-m2", f"At the end of training, {_listed(correlations, digits=4)}."


def _time_follows_the_snapshots(r: Results) -> Judgement:
    by_d, by_mdf = (r.costs_by(setting)["corrfl_training_cpu_s"] for setting in ("d", "mdf"))
    if len(by_d) < 2 or len(by_mdf) < 2:
        return None, "Needs two values each of d and MDF."
    held = by_d.is_monotonic_increasing and by_mdf.is_monotonic_decreasing
    return held, f"CPU seconds, {_listed(by_d, 'd = ')}; {_listed(by_mdf, 'MDF ')}."


def _inference_is_quick(r: Results) -> Judgement:
    rebuild_s, forecasts_s = r.select(r.costs)[["rebuild_s", "test_forecasts_s"]].mean()
    said = f"{1000 * rebuild_s:.2f} ms to rebuild, {1000 * forecasts_s:.2f} ms to forecast the test half."
    return max(rebuild_s, forecasts_s) <= 0.02, said


def _an_epoch_is_75_megabytes(r: Results) -> Judgement:
    costs = r.select(r.costs).iloc[0]
    said = f"{costs['snapshots']:,} snapshots, {costs['training_megabytes']:.2f} MB."
    if (costs["d"], costs["mdf"], len(r.split.training)) != (1, 5, EPOCH_ROWS):
        return None, f"Needs d = 1, MDF 5 and {EPOCH_ROWS:,} quiet rows. Here: {said}"
    return round(costs["training_megabytes"], 2) == 74.51, said


CLAIMS = (
    Claim(
        "There is motion in 5–8% of minutes, and most of it is above 7.",
        _activity_is_rare_and_high,
        "activity",
        seeded=False,
    ),
    Claim("Averaged over all settings, CorrFL beats the benchmark.", _corrfl_wins_on_average, "overall"),
    Claim(
        "CorrFL does better on the validation half than on the test half.",
        _corrfl_prefers_validation,
        "overall",
    ),
    Claim("On the test half, CorrFL beats the benchmark at every d.", _corrfl_wins_at_every_d, "gain_by_d"),
    Claim("On the test half, the gain is greatest at d = 1.", _gain_is_greatest_at_first, "gain_by_d"),
    Claim("Past d = 5, both models get worse on the test half.", _long_training_overfits, "by_d"),
    Claim("The group that measures CO₂ has the lowest training error.", _co2_group_trains_best, "cycles"),
    Claim("The peers gain most in the first validation epoch.", _first_epoch_does_most, "by_ve"),
    Claim(
        "On the validation half, CorrFL improves with VE up to a point, and then declines.",
        _ve_has_a_sweet_spot,
        "by_ve",
    ),
    Claim(
        "On the validation half, CorrFL lies between the connected model and the benchmark.",
        _corrfl_lies_between_the_bounds,
        "overall",
    ),
    Claim("PI grows with VE.", _pi_grows_with_ve, "cost_of_gain"),
    Claim(
        "On the test half, the greatest MDF gives the best rebuilt model.", _rare_dispatch_is_best, "by_mdf"
    ),
    Claim(
        "The latents without m1 and without m2 correlate most.", _first_pair_correlates_most, "autoencoder"
    ),
    Claim(
        "CorrFL's training time grows with d and falls with MDF.",
        _time_follows_the_snapshots,
        "training_times",
        seeded=False,
    ),
    Claim("Inference takes at most 0.02 s.", _inference_is_quick, "inference_times", seeded=False),
    Claim("One epoch at MDF 5 sends 74.51 MB.", _an_epoch_is_75_megabytes, "training_data", seeded=False),
)


def verdicts(results: Results) -> pd.DataFrame:
    """Each claim, judged on the mean of the seeds, with the number of seeds in which it holds alone."""
    seeds = [results.of_seed(seed) for seed in results.sweep.seeds]
    rows = []
    for claim in CLAIMS:
        (held, evidence), count = claim.check(results), None
        verdict = "not tested" if held is None else "held" if held else "did not hold"
        if held is not None and claim.seeded:
            alone = [claim.check(seed)[0] for seed in seeds]
            count = f"{alone.count(True)} of {len(seeds)}"
            if not _is_clear(alone.count(held), len(seeds)):
                verdict, evidence = TOO_FEW_SEEDS, f"{evidence} On the mean, it {verdict}."
        rows.append({"claim": claim.text, "verdict": verdict, "seeds": count, "evidence": evidence})
    return pd.DataFrame(rows)


def _is_clear(agreeing: int, seeds: int) -> bool:
    """A sign test: whether this many agree by chance no more often than all of LEAST_SEEDS do."""
    ways = sum(math.comb(seeds, heads) for heads in range(agreeing, seeds + 1))
    return ways << LEAST_SEEDS <= 1 << seeds
