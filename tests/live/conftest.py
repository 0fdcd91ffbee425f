import pytest

from corrfl_producers.simulator import write_simulated


@pytest.fixture(scope="session")
def tiny_data(tmp_path_factory):
    """Three simulated days of one room."""
    folder = tmp_path_factory.mktemp("data") / "simulated"
    write_simulated(folder, 3, 1, 0)
    return folder
