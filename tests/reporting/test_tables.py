import pandas as pd

from corrfl_stream.reporting.tables import to_csv


def test_text_that_starts_like_a_formula_stays_text_and_numbers_stay_numbers():
    frame = pd.DataFrame({"=room": ["=1+1", "@a", "lab"], "mixed": ["-x", -2, None], "ppm": [-1.5, 1 / 3, 2]})
    assert to_csv(frame, "%.3g").decode().splitlines() == [
        "'=room,mixed,ppm",
        "'=1+1,'-x,-1.5",
        "'@a,-2,0.333",
        "lab,,2",
    ]
    assert frame.iloc[0, 0] == "=1+1"
