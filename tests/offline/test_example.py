import runpy

from testbed import ROOT


def test_the_example_scores_its_own_rebuilder_beside_ours(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["own_rebuilder.py"])
    run = runpy.run_path(str(ROOT / "examples" / "own_rebuilder.py"), run_name="__main__")["run"]
    mae = run.outages.set_index("model")["mae"]
    assert {"output_delta", "published", "corrfl", "frozen", "last_value"} <= set(mae.index)
    assert 0 < mae["output_delta"] != mae["frozen"]
    assert "output_delta" in capsys.readouterr().out
