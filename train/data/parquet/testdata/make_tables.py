"""Writes one invented table as CSV, with Python's csv module, and as Parquet, with pyarrow."""

import csv
import datetime
import decimal
import random
import uuid
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

ROWS = 30
draw = random.Random(1)


def moment() -> datetime.datetime:
    return datetime.datetime(1965, 1, 1) + datetime.timedelta(seconds=draw.randrange(2 * 10**9))  # noqa: DTZ001 - such a column has no zone


def amount() -> decimal.Decimal:
    return decimal.Decimal(draw.randrange(-99999, 99999)).scaleb(-3)


COLUMNS: dict[str, tuple[Any, Any]] = {
    "int8": (pa.int8(), lambda: draw.randrange(-128, 128)),
    "uint32": (pa.uint32(), lambda: draw.randrange(2**32)),
    "uint64": (pa.uint64(), lambda: draw.randrange(2**64)),
    "half": (pa.float16(), lambda: np.float16(draw.randrange(-64, 64) / 4)),
    "single": (pa.float32(), lambda: round(draw.gauss(0, 1), 3)),
    "double": (pa.float64(), lambda: draw.gauss(0, 1e-12)),
    "decimal": (pa.decimal128(9, 3), amount),
    "long decimal": (pa.decimal128(30, 3), amount),
    "bool": (pa.bool_(), lambda: draw.random() < 0.5),
    "string": (pa.string(), lambda: draw.choice(["café", 'a "b", c', "1,5"])),
    "dictionary": (pa.dictionary(pa.int8(), pa.string()), lambda: draw.choice("xyz")),
    "uuid": (pa.uuid(), lambda: uuid.UUID(int=draw.choice([7, 2**127]))),
    "date": (pa.date32(), lambda: moment().date()),
    "milliseconds": (pa.timestamp("ms"), moment),
    "nanoseconds": (pa.timestamp("ns"), moment),
    "time": (pa.time32("ms"), lambda: moment().time()),
    "nothing": (pa.null(), lambda: None),
    "label": (pa.string(), lambda: draw.choice(["no", "yes"])),
}

cells = {name: [make() if draw.random() > 0.1 else None for _ in range(ROWS)] for name, (_, make) in COLUMNS.items()}
with open("table.csv", "w", newline="", encoding="utf-8") as file:
    csv.writer(file, lineterminator="\n").writerows([list(cells), *zip(*cells.values())])

cells["uuid"] = [value and value.bytes for value in cells["uuid"]]
table = pa.table({name: pa.array(cells[name], kind) for name, (kind, _) in COLUMNS.items()})
small = {"store_schema": False, "write_statistics": False}
pq.write_table(table.append_column("__index_level_0__", pa.array(range(ROWS))), "snappy.parquet", row_group_size=16, **small)
pq.write_table(table, "zstd.parquet", compression="zstd", data_page_version="2.0", use_dictionary=False,
               store_decimal_as_integer=True, **small)
pq.write_table(table, "spark.parquet", compression="gzip", use_deprecated_int96_timestamps=True, **small)
pq.write_table(pa.table({
    "x": [1.5, 2.5], "list": [[1, 2], []], "struct": [{"a": 1, "b": 2}, None], "bytes": [b"ok", b"\xff"],
    "fixed": pa.array([b"ab", b"cd"], pa.binary(2)), "json": pa.array(["{}", "[]"], pa.json_()), "y": ["a", "b"],
}), "unsupported.parquet", **small)
