"""Reading Parquet as a table of text, so that the same rules apply to it as to CSV."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corrfl_producers.files import limits
from corrfl_producers.files.delimited import PADDING
from corrfl_producers.files.tables import NotATable, Table, check_shape
from corrfl_schemas.errors import InputError

PARQUET_MAGIC = b"PAR1"


def read_parquet(file: str, data: bytes) -> Table:
    """A row's number stands in for its line."""
    from pyarrow.parquet import ParquetFile

    try:
        parquet = ParquetFile(pa.BufferReader(data))
        check_shape(file, parquet.metadata.num_rows, parquet.metadata.num_columns)
        names = [field.name for field in parquet.schema_arrow if not pa.types.is_nested(field.type)]
        groups = (parquet.metadata.row_group(at) for at in range(parquet.num_row_groups))
        size_bytes, batches = sum(group.total_byte_size for group in groups), []
        # Repeated text is stored once, so the true size shows only as it is read.
        for batch in parquet.iter_batches(4096, columns=names) if size_bytes <= limits.MAX_FILE_BYTES else []:
            batches.append(batch)
            if (size_bytes := size_bytes + batch.nbytes) > 2 * limits.MAX_FILE_BYTES:
                break
        if sum(map(len, batches)) < parquet.metadata.num_rows:
            limit = f"{limits.MAX_FILE_BYTES // limits.MIB} MiB"
            raise InputError(f"{file} unpacks to over {limit}, the limit for one table. Split it by room.")
        if not batches:
            raise NotATable(f"{file} has no rows. Export it again, or remove it.")
        columns = [c.cast(pa.string()).combine_chunks() for c in pa.Table.from_batches(batches).columns]
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Cannot read {file} as Parquet: {error}. Export it again.") from error
    columns = [pc.utf8_trim(column.fill_null(""), PADDING) for column in columns]
    return Table(file, names, columns, np.arange(1, parquet.metadata.num_rows + 1, dtype=np.int32))
