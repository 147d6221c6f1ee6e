"""Time every command and every view, on the example lake or on a large one: sweep.py VARVE [DUMPS]

The large lake has both packs: the EGRZ dumps that race/workload.py wrote to DUMPS, 50,000 Kontur details, 20,000
leads and 100,000 quotes. A view is timed as the export of all its rows, twice, since the first may fill a cache.
"""

import argparse
import csv
import datetime
import json
import os
import random
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import ceasa
import kontur

import serve


class Lake:
    def __init__(self, binary: str, folder: Path) -> None:
        self.folder = folder
        self.command = [binary, "--lake", str(folder / "lake")]

    def run(self, *words: str | Path) -> tuple[float, float]:
        """Seconds, and peak megabytes."""
        start = time.perf_counter()
        with tempfile.TemporaryFile() as said:
            process = subprocess.Popen([*self.command, *words], stdout=subprocess.DEVNULL, stderr=said)
            _, status, usage = os.wait4(process.pid, 0)
            if status != 0:
                said.seek(0)
                raise SystemExit(f"{words[0]} failed: {said.read().decode()}")
        return time.perf_counter() - start, usage.ru_maxrss / 1000

    def column(self, query: str) -> list[str]:
        done = subprocess.run([*self.command, "sql", "--format=csv", query], check=True, capture_output=True, text=True)
        return [row[0] for row in csv.reader(done.stdout.splitlines()[1:])]


def fill_small(lake: Lake) -> None:
    example = Path(__file__).resolve().parents[1] / "lake"
    shutil.copytree(example, lake.folder / "lake", ignore=shutil.ignore_patterns("cache", "files", "log", "raw"))
    lake.run("refresh")


def fill_large(lake: Lake, dumps: Path) -> None:
    rng = random.Random(1)
    lake.run("init", "--pack", "procurement", "--pack", "ceasa")
    for dump in sorted(dumps.glob("*.csv")):
        lake.run("ingest", "egrz", dump, "--full-refresh")
    records = {
        "kontur": (kontur.detail(rng, serial) for serial in range(50_000)),
        "investment": map(serve.lead, range(20_000)),
    }
    for source, objects in records.items():
        path = lake.folder / f"{source}_2026-01-01.jsonl"
        with path.open("w", encoding="utf-8") as file:
            file.writelines(json.dumps(one, ensure_ascii=False) + "\n" for one in objects)
        lake.run("ingest", source, path)
    days = [datetime.date(2020, 1, 1) + datetime.timedelta(day) for day in range(1250)]
    for day in days:
        (lake.folder / f"{day}.csv").write_bytes(ceasa.as_csv("Alfa", day, ceasa.invent(rng, 80)))
    lake.run("ingest", "ceasa_csv", *(lake.folder / f"{day}.csv" for day in days))


def sweep(lake: Lake) -> None:
    def report(name: str, *words: str | Path, runs: int = 1) -> None:
        times = [lake.run(*words) for _ in range(runs)]
        peak = max(peak for _, peak in times)
        print(f"{times[0][0]:7.2f} s {times[-1][0]:7.2f} s {peak:6.0f} MB  {name}", flush=True)

    print("  first     again       peak")
    for view in lake.column("select table_name from information_schema.tables where table_schema = 'public'"):
        report(view, "export", lake.folder / "export", view, runs=2)
    one, other = lake.column("select canonical_key from egrz_current order by version desc, 1 limit 2")
    batch = lake.column("select id from source_batches where source_system = 'egrz' order by observed_at")[-1]
    contract = lake.folder / "contract.txt"
    contract.write_text("Аванс составляет 30% от цены контракта.", encoding="utf-8")
    report("show", "show", one, runs=2)
    commands: list[list[str | Path]] = [
        ["source", "list"],
        ["batch", "list"],
        ["batch", "cat", batch],
        ["batch", "retract", batch],
        ["batch", "accept", batch],
        ["batch", "reread", batch],
        ["link", "confirm", one, other],
        ["docs", "add", one, contract],
        ["show", one],
        ["refresh"],
        ["verify"],
        ["gc"],
        ["rebuild"],
        ["export", lake.folder / "usual"],
    ]
    for words in commands:
        report(" ".join(word for word in map(str, words) if word.isalpha()), *words)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("varve")
    parser.add_argument("dumps", type=Path, nargs="?")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        target = Lake(args.varve, Path(scratch))
        if args.dumps:
            fill_large(target, args.dumps)
        else:
            fill_small(target)
        sweep(target)
