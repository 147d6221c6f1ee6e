"""How varve's costs grow: with rows, with days, and with the number of batches.

    scale.py VARVE rows DUMPS     time per row and peak memory of each phase
    scale.py VARVE declared DUMPS the same, through a source that `source add` makes of every column
    scale.py VARVE days DUMPS     the first and last daily refresh, and raw's growth
    scale.py VARVE batches        a lake of 20,000 small batches
    scale.py VARVE example        whole processes on the example lake

DUMPS is a folder that workload.py wrote.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

COUNTS = "select count(*) n, count(*) filter (where is_active) a, (select count(*) from entity_snapshots) from entities"


@dataclass
class Lake:
    binary: str
    folder: Path
    source: str = "egrz"
    peak: int = 0

    def run(self, *words: str | Path) -> float:
        """The seconds that a command takes. Notes its peak memory."""
        start = time.perf_counter()
        command = [self.binary, "--lake", str(self.folder), *map(str, words)]
        with tempfile.TemporaryFile() as said:
            process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=said)
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
            if status != 0:
                said.seek(0)
                raise SystemExit(f"{words[0]} failed: {said.read().decode()}")
        self.peak = max(self.peak, usage.ru_maxrss * 1024)
        return seconds

    def refresh(self, dump: Path) -> float:
        # A dump that has just arrived is in the page cache.
        with dump.open("rb") as file:
            while file.read(1 << 20):
                pass
        return self.run("ingest", self.source, dump, "--full-refresh") + self.run("sql", COUNTS)

    def export(self) -> float:
        views = ["entities", "entity_snapshots", f"{self.source}_snapshots"]
        return self.run("export", self.folder.parent / "export", *views)

    def raw_bytes(self) -> int:
        return sum(file.stat().st_size for file in (self.folder / "raw").rglob("*.parquet"))


def days_of(dumps: Path) -> list[tuple[Path, int]]:
    return [(dumps / day["file"], day["active"]) for day in json.loads((dumps / "truth.json").read_text())]


def rows(lake: Lake, dumps: Path) -> None:
    (first, count), (second, _), *_ = days_of(dumps)
    if lake.source == "egrz":
        lake.run("init", "--pack", "procurement")
    else:
        lake.run("init")
        lake.run("source", "add", lake.source, first, "--key", "Идентификатор", "--full-refresh")
    phases: dict[str, Callable[[], float]] = {
        "first load": lambda: lake.refresh(first) + lake.export(),
        "daily refresh": lambda: lake.refresh(second),
        "export": lake.export,
        "rebuild": lambda: lake.run("rebuild") + lake.export(),
    }
    for phase, work in phases.items():
        lake.peak = 0
        seconds = work()
        print(f"{phase:14} {seconds:6.2f} s  {1e6 * seconds / count:5.2f} µs a row  {lake.peak / 1e6:5.0f} MB")


def days(lake: Lake, dumps: Path) -> None:
    lake.run("init", "--pack", "procurement")
    costs, sizes = [], []
    for dump, count in days_of(dumps):
        costs.append(1e6 * lake.refresh(dump) / count)
        sizes.append(lake.raw_bytes())
    print(f"µs a row: day 2 {costs[1]:.2f}, day {len(costs)} {costs[-1]:.2f}, ratio {costs[-1] / costs[1]:.2f}")
    early, late = statistics.median(costs[1:6]), statistics.median(costs[-5:])
    print(f"medians of five days: {early:.2f}, {late:.2f}, ratio {late / early:.2f}")
    print(f"raw Parquet of day 2: {100 * (sizes[1] - sizes[0]) / sizes[0]:.1f}% of day 1")


def batches(lake: Lake, count: int = 20_000, per_commit: int = 100) -> None:
    def lead(number: int) -> Path:
        path = lake.folder.parent / f"lead_{number}.json"
        path.write_text(json.dumps({"id": f"L{number % 15_000}", "title": f"Project {number}", "amount_rub": number}))
        return path

    lake.run("init", "--pack", "procurement")
    for start in range(0, count, per_commit):
        lake.run("ingest", "investment", *map(lead, range(start, start + per_commit)))
    print(f"first query           {lake.run('sql', COUNTS):.3f} s")
    more = [lake.run("ingest", "investment", lead(count + number)) for number in range(40)]
    print(f"one more batch        {statistics.median(more):.3f} s, slowest of 40 {max(more):.3f} s")
    print(f"query after them      {lake.run('sql', COUNTS):.3f} s")
    shutil.rmtree(lake.folder / "cache")
    print(f"query with no cache   {lake.run('sql', COUNTS):.3f} s")


def example(lake: Lake) -> None:
    source = Path(__file__).resolve().parents[2] / "lake"
    shutil.copytree(source / "inbox", lake.folder / "inbox")
    shutil.copy(source / "varve.toml", lake.folder)
    if (source / "sql").exists():
        shutil.copytree(source / "sql", lake.folder / "sql")
    print(f"first refresh {1000 * lake.run('refresh'):5.0f} ms")
    ask = [lake.binary, "--lake", str(lake.folder), "sql", "--format=csv", "select min(canonical_key) from entities"]
    key = subprocess.run(ask, check=True, capture_output=True, text=True).stdout.split()[-1]
    for words in (("sql", "select * from entities"), ("sql", COUNTS), ("show", key), ("refresh",)):
        print(f"{1000 * statistics.median(lake.run(*words) for _ in range(11)):5.0f} ms  {' '.join(words)[:60]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("varve")
    parser.add_argument("what", choices=["rows", "declared", "days", "batches", "example"])
    parser.add_argument("dumps", type=Path, nargs="?")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        lake = Lake(args.varve, Path(scratch) / "lake", "register" if args.what == "declared" else "egrz")
        if args.what in ("rows", "declared", "days"):
            (days if args.what == "days" else rows)(lake, args.dumps or parser.error("name a folder of dumps"))
        else:
            (batches if args.what == "batches" else example)(lake)


if __name__ == "__main__":
    main()
