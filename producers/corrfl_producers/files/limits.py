"""The stated limits on files. Those on rooms, nodes and channels are in `corrfl_schemas.limits`."""

MIB = 2**20
MAX_FILE_BYTES = 512 * MIB
"""The size of one table, decompressed."""
MAX_ARCHIVE_BYTES = 4096 * MIB
"""The size of all the zips in one data folder, decompressed."""
MAX_WORKBOOK_BYTES = 256 * MIB
"""The size of one workbook, decompressed."""
MAX_SHEET_CELLS = 30_000_000
"""The rectangle from a sheet's first cell to its last."""
MAX_ZIP_NESTING = 2
MAX_FOLDER_DEPTH = 6
MAX_FILES = 100_000
MAX_COLUMNS = 2100
MAX_CELLS = 100_000_000
"""The cells of one table, and the values that one room's rows-on-change are filled to."""
MAX_RAGGED_ROWS = 1_000_000
"""Rows of one table with more or fewer cells than its header, which are mended one at a time."""
MAX_SERIES = 50_000
"""The series of one table."""
MAX_SPAN_DAYS = 3660
"""From one room's first reading to its last."""
