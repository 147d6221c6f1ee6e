"""DuckDB, pyarrow, Polars and pandas open a lake's raw partitions and its export: readers.py VARVE"""

import subprocess
import sys
import tempfile
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import duckdb
import pandas
import polars
import pyarrow
import pyarrow.dataset
import pyarrow.parquet

DUMPS = {
    "stock_2026-03-01.csv": "sku,name,price,due\n001,Ёрш,1.50,2026-04-01\n002,Beet,2.25,\n",
    "stock_2026-03-02.csv": "sku,name,price,due\n001,Ёрш,1.75,2026-04-01\n002,Beet,2.25,\n",
}
COLUMNS = ["external_id", "version", "price", "due", "valid_from"]
FIRST = ("001", 1, Decimal("1.50"), date(2026, 4, 1), datetime(2026, 3, 1, tzinfo=UTC))


def make(binary, folder):
    for name, text in DUMPS.items():
        (folder / name).write_text(text, encoding="utf-8")
    commands = [
        ["init"],
        ["source", "add", "stock", next(iter(DUMPS)), "--key", "sku"],
        ["ingest", "stock", *DUMPS],
        ["export", "out"],
    ]
    for words in commands:
        subprocess.run([binary, "--lake", "lake", *words], cwd=folder, check=True, capture_output=True)


def check_raw(raw):
    payloads = f"read_parquet('{raw}/*/*/*payloads*.parquet', hive_partitioning = true, union_by_name = true)"
    found = duckdb.sql(f"select source, sku, name, price from {payloads} order by all").fetchall()
    assert found == [("stock", "001", "Ёрш", "1.50"), ("stock", "001", "Ёрш", "1.75"), ("stock", "002", "Beet", "2.25")]
    assert duckdb.sql(f"select count(*) from '{raw}/*/*/*rows.parquet'").fetchall() == [(4,)]

    files = sorted(map(str, raw.glob("*/*/*payloads*.parquet")))
    table = pyarrow.dataset.dataset(files, partitioning="hive", partition_base_dir=str(raw)).to_table()
    assert sorted(table["price"].to_pylist()) == ["1.50", "1.75", "2.25"]
    assert len(set(table["batch"].to_pylist())) == 2
    assert sum(pyarrow.parquet.ParquetFile(path).read().num_rows for path in raw.glob("*/*/*rows.parquet")) == 4


def check_export(out):
    for path in out.glob("*.parquet"):
        table = pyarrow.parquet.read_table(path)
        counts = {len(duckdb.sql(f"from '{path}'")), len(polars.read_parquet(path)), len(pandas.read_parquet(path))}
        assert counts == {table.num_rows}, path
        assert pyarrow.string_view() not in table.schema.types, path

    path = out / "stock_snapshots.parquet"
    tables = [
        pyarrow.parquet.read_table(path),
        pyarrow.table(duckdb.sql(f"from '{path}'")),
        polars.read_parquet(path).to_arrow(),
        pyarrow.Table.from_pandas(pandas.read_parquet(path)),
    ]
    for table in tables:
        rows = [tuple(row.values()) for row in table.select(COLUMNS).to_pylist()]
        assert len(rows) == 3 and FIRST in rows, rows


with tempfile.TemporaryDirectory() as scratch:
    make(Path(sys.argv[1]).resolve(), Path(scratch))
    check_raw(Path(scratch) / "lake" / "raw")
    check_export(Path(scratch) / "out")
print("DuckDB and pyarrow read raw; they, Polars and pandas read the export")
