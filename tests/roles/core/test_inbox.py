import numpy as np
import pytest

from corrfl_stream.roles.core.inbox import Inbox


@pytest.mark.parametrize("minute", [9, 10, 11])
@pytest.mark.parametrize("row", [(1, 2), (np.nan, 2), (1, np.nan), (np.nan, np.nan)])
def test_a_row_alone_is_kept_and_counted_as_it_is_in_a_block(minute, row):
    alone, in_block = Inbox.empty(2), Inbox.empty(2)
    alone.add(np.array([minute]), np.array([row], float), frontier=10)
    in_block.add(np.array([minute, 12]), np.array([row, (np.nan, np.nan)]), frontier=10)
    np.testing.assert_array_equal(alone.minutes, in_block.minutes, strict=True)
    np.testing.assert_array_equal(alone.values, in_block.values, strict=True)
    assert (alone.taken, alone.late) == (in_block.taken, in_block.late)
