import pytest

from corrfl_stream.demo.broker import prepare_broker


@pytest.mark.slow
def test_kafka_keeps_its_data_in_the_folder_given_whatever_its_name(tmp_path):
    prepare_broker(folder := tmp_path / 'Büro "new" \\temp 🏠', 1, 2)
    assert (folder / "kafka" / "meta.properties").exists()
    assert list(tmp_path.iterdir()) == [folder]
