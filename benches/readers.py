"""Time `varve ingest` for each format, against DuckDB and Polars merely converting the file to Parquet.

    pip install duckdb polars fastexcel xlsxwriter
    python3 benches/readers.py VARVE FOLDER [FORMAT...]

FOLDER keeps the generated files between runs. varve is timed as a whole process, into a new lake each time.
The peers are timed inside this process, so without their start-up. Each figure is the best of the runs.
"""

import argparse
import gzip
import json
import os
import random
import shutil
import subprocess
import time
import zipfile
from collections.abc import Callable, Iterator
from datetime import date, timedelta
from html import escape
from pathlib import Path

import duckdb
import polars
import xlsxwriter

ROWS = {"csv": 10**6, "csv.gz": 10**6, "jsonl": 10**6, "json": 10**6, "parquet": 10**6}
ROWS |= {"xlsx": 200_000, "ods": 50_000, "html": 50_000}
HEADER = ("id", "name", "city", "supplier", "inn", "price", "quantity", "day")
Record = tuple[str, str, str, str, str, float, int, date]


def records(rows: int) -> Iterator[Record]:
    rng = random.Random(1)
    words = ["".join(rng.choices("abcdefghijklmnopqrstuvwxyz", k=rng.randint(4, 10))) for _ in range(5000)]
    for number in range(rows):
        firm = rng.randrange(len(words))
        name, day = " ".join(rng.choices(words, k=4)), date(2026, 1, 1) + timedelta(rng.randrange(365))
        price, quantity = rng.randrange(10**7) / 100, rng.randrange(1000)
        yield f"A-{number}", name, words[firm % 200], f"{words[firm]} Ltd", f"{firm * 7919:010}", price, quantity, day


def json_records(rows: int) -> Iterator[str]:
    for key, name, city, supplier, inn, price, quantity, day in records(rows):
        record = {"id": key, "name": name, "city": city, "supplier": {"name": supplier, "inn": inn}}
        yield json.dumps(record | {"price": price, "quantity": quantity, "day": str(day)})


def markup(rows: int, row: str, cell: str) -> str:
    lines = (HEADER, *records(rows))
    return "".join(row.format("".join(cell.format(escape(str(value))) for value in line)) for line in lines)


def write_ods(path: Path, rows: int) -> None:
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    sheet = (
        f'<table:table table:name="Data">{markup(rows, "<table:table-row>{}</table:table-row>", cell)}</table:table>'
    )
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f"<office:spreadsheet>{sheet}</office:spreadsheet>")


def write(path: Path, kind: str, rows: int) -> None:
    def frame() -> polars.DataFrame:
        return polars.DataFrame(list(records(rows)), schema=HEADER, orient="row")

    if kind == "csv":
        frame().write_csv(path)
    elif kind == "csv.gz":
        path.write_bytes(gzip.compress(frame().write_csv().encode(), 3))
    elif kind == "parquet":
        frame().write_parquet(path)
    elif kind == "jsonl":
        path.write_text("\n".join(json_records(rows)) + "\n")
    elif kind == "json":
        path.write_text("[" + ",\n".join(json_records(rows)) + "]")
    elif kind == "html":
        path.write_text(f"<html><table>{markup(rows, '<tr>{}</tr>', '<td>{}</td>')}</table></html>")
    elif kind == "ods":
        write_ods(path, rows)
    else:
        with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as book:
            sheet = book.add_worksheet()
            for number, line in enumerate((HEADER, *records(rows))):
                sheet.write_row(number, 0, line)


def peers(kind: str, path: Path, out: Path) -> dict[str, Callable[[], object]]:
    def by_duckdb() -> None:
        duckdb.connect().sql("from query_table(?)", params=[str(path)]).write_parquet(str(out))

    readers: dict[str, Callable[[], polars.LazyFrame]] = {
        "csv": lambda: polars.scan_csv(path),
        "csv.gz": lambda: polars.scan_csv(path),
        "jsonl": lambda: polars.scan_ndjson(path),
        "json": lambda: polars.read_json(path).lazy(),
        "parquet": lambda: polars.scan_parquet(path),
        "xlsx": lambda: polars.read_excel(path).lazy(),
        "ods": lambda: polars.read_ods(path).lazy(),
    }
    # DuckDB reads workbooks only with an extension that it downloads.
    found: dict[str, Callable[[], object]] = {} if kind in ("xlsx", "ods", "html") else {"DuckDB": by_duckdb}
    if kind in readers:
        found["Polars"] = lambda: readers[kind]().sink_parquet(out)
    return found


def timed(work: Callable[[], object]) -> tuple[float, float]:
    """Seconds on the clock, and of processor time."""
    start, used = time.perf_counter(), sum(os.times()[:4])
    work()
    return time.perf_counter() - start, sum(os.times()[:4]) - used


def time_varve(binary: str, lake: Path, sample: Path, path: Path, rows: int) -> tuple[float, float]:
    def varve(*args: object) -> str:
        command = [binary, "--lake", str(lake), *map(str, args)]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    shutil.rmtree(lake, ignore_errors=True)
    varve("init")
    varve("source", "add", "feed", sample, "--key", "id")
    seconds = timed(lambda: varve("ingest", "feed", path))
    entities = int(varve("sql", "--format", "csv", "select count(*) from entities").split()[1])
    if entities != rows:
        raise SystemExit(f"{path} gave {entities} entities, not {rows}")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("varve")
    parser.add_argument("folder", type=Path)
    parser.add_argument("formats", nargs="*", default=list(ROWS), help=", ".join(ROWS))
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    for kind in args.formats:
        sample, path, rows = args.folder / f"sample.{kind}", args.folder / f"feed.{kind}", ROWS[kind]
        if not sample.exists():
            write(path, kind, rows)
            write(sample, kind, 1000)
        runs = range(args.runs)
        results = {"varve": min(time_varve(args.varve, args.folder / "lake", sample, path, rows) for _ in runs)}
        for name, convert in peers(kind, path, args.folder / "peer.parquet").items():
            results[name] = min(timed(convert) for _ in runs)
        figures = "  ".join(f"{name} {wall:.2f} s (cpu {cpu:.2f})" for name, (wall, cpu) in results.items())
        print(f"{kind:8}{rows:>10,} rows {path.stat().st_size / 1e6:5.0f} MB  {figures}", flush=True)


if __name__ == "__main__":
    main()
