from corrfl_stream.demo.processes import Child
from corrfl_stream.demo.supervisor import Supervisor


def test_a_service_imports_nothing_from_the_folder_in_which_the_demo_was_started(tmp_path, monkeypatch):
    for name in ("corrfl_stream", "random"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('a file of the user was imported')")
    monkeypatch.chdir(tmp_path)
    supervisor = Supervisor(Child("broker", [], tmp_path / "broker.log"), tmp_path, restart=False)
    supervisor.add({"worker": ["worker", "--help"]}, 0)
    (worker := supervisor.services["worker"]).start()
    assert worker.process.wait(60) == 0, worker.log.read_text()
