"""The form of a benchmark's results."""


def row(measure, value, unit, baseline="", baseline_value=None, reach="", holds=None):
    return {
        "measure": measure,
        "unit": unit,
        "value": value,
        "baseline": baseline,
        "baseline_value": baseline_value,
        "ratio": value / baseline_value if baseline_value else None,
        "reach": reach,
        "holds": None if holds is None else bool(holds),
    }
