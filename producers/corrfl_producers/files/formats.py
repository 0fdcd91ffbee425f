"""Reading a file of any format as tables of text, so that the rules for CSV apply to them all."""

import csv
import io
import re
import zipfile
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corrfl_producers.files import limits
from corrfl_producers.files.delimited import LONG_TABLE_NAME, PADDING, SNIFFED_CHARS, read_delimited
from corrfl_producers.files.notes import Note, Notes
from corrfl_producers.files.sources import UNREADABLE
from corrfl_producers.files.tables import NotATable, Table, check_shape
from corrfl_producers.vocabulary.headings import read_heading
from corrfl_schemas.errors import InputError

WORKBOOK_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
"""How an .xlsx and an .xls file start. Some systems give these endings to plain text."""
_TIMED = re.compile(r"\d:\d\d|\d{5}")
PARQUET_MAGIC = b"PAR1"


def read_tables(file: str, data: bytes, notes: Notes) -> dict[str, Table]:
    """Read a workbook's tables by the names of their sheets, or any other file's one table."""
    if data.startswith(WORKBOOK_MAGIC):
        return _read_workbook(file, data, notes)
    is_parquet = data.startswith(PARQUET_MAGIC)
    return {"": _read_parquet(file, data) if is_parquet else read_delimited(file, data, notes)}


def _read_workbook(file: str, data: bytes, notes: Notes) -> dict[str, Table]:
    """Read the sheets that hold readings, by their names. Loggers add others, of events and settings."""
    tables, errors, texts = {}, [], dict(_sheets(file, data))
    for sheet, text in texts.items():
        try:
            tables[sheet] = read_delimited(f"{file}/{sheet}", text, notes)
        except NotATable as error:
            errors.append(error)
    wanted = {sheet: table for sheet, table in tables.items() if _holds_readings(sheet, table)} or tables
    if not wanted:
        raise next(iter(errors), NotATable(f"{file} has no visible sheet."))
    others = {sheet: text for sheet, text in texts.items() if sheet not in wanted}
    for sheet, text in others.items():
        is_long = text.count(b"\n") > 100
        notes.append(Note(f"{file}/{sheet}", "not read: it has no table of readings", warn=is_long))
    # A sheet of settings may state the time zone, as a title does.
    settings = b"\n".join(text[:SNIFFED_CHARS] for text in others.values()).decode(errors="ignore")
    return {sheet: replace(table, title=table.title + settings) for sheet, table in wanted.items()}


def _holds_readings(sheet: str, table: Table) -> bool:
    """Whether a quantity or a column of values is named, and most rows have a time of day."""
    named = any(read_heading(name).quantity or LONG_TABLE_NAME.match(name) for name in (sheet, *table.names))
    heads = (column[:30].to_pylist() for column in table.columns)
    timed = (2 * sum(map(bool, map(_TIMED.search, head))) > len(head) for head in heads)
    return named and len(table.lines) > 2 and any(timed)


def _sheets(file: str, data: bytes) -> Iterator[tuple[str, bytes]]:
    """Yield each visible sheet's name, and its cells as CSV with one line for each row."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    try:
        _check_size(file, data)
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        for sheet in workbook.sheets_metadata:
            if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible:
                cells, text = workbook.get_sheet_by_name(sheet.name, load_merged_cells=False), io.StringIO()
                rows = (map(_text, row) for row in (cells.iter_rows() if cells.end else ()))
                if cells.width == 1:  # It holds the lines of a CSV file, which were never split.
                    text.writelines(f"{''.join(row)}\n" for row in rows)
                else:
                    csv.writer(text, lineterminator="\n").writerows(rows)
                yield sheet.name, text.getvalue().encode()
    except (CalamineError, *UNREADABLE) as error:
        raise InputError(
            f"Cannot read {file} as a workbook: {error}. Save it again, with no password."
        ) from error


def _text(cell: object) -> str:
    whole = isinstance(cell, float) and cell.is_integer()
    return f"{cell:.0f}" if whole else str(cell).replace("\n", " ").replace("\r", "")


def _check_size(file: str, data: bytes) -> None:
    """The library holds a sheet as a full rectangle, so one far cell could take all the memory there is."""
    size_bytes, cells = len(data), 0
    if data.startswith(WORKBOOK_MAGIC[0]):
        archive = zipfile.ZipFile(io.BytesIO(data))
        size_bytes = sum(member.file_size for member in archive.infolist())
        for name in archive.namelist() if size_bytes <= limits.MAX_WORKBOOK_BYTES else ():
            xml = archive.read(name) if "worksheets/" in name else b""
            # Only cells with content count: an empty cell that has a colour ends in "/>".
            far = re.finditer(rb' r="([A-Z]{2,3})\d+"[^>/]*>', xml)
            letters = max({cell[1] for cell in far}, key=lambda column: (len(column), column), default=b"Z")
            columns = sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters)))
            last_row = re.match(rb' r="[A-Z]*(\d+)', xml[xml.rfind(b' r="') :])
            cells = max(cells, columns * int(last_row[1]) if last_row else 0)
    if size_bytes > limits.MAX_WORKBOOK_BYTES or cells > limits.MAX_SHEET_CELLS:
        raise InputError(
            f"{file} is too large: a workbook may unpack to {limits.MAX_WORKBOOK_BYTES // limits.MIB} MiB, "
            f"and a sheet may span {limits.MAX_SHEET_CELLS:,} cells. Delete stray cells, or save it as CSV."
        )


def _read_parquet(file: str, data: bytes) -> Table:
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
