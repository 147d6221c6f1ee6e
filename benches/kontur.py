"""Race varve against DuckDB on invented Kontur details: kontur.py VARVE [--details N] [--rounds N]

varve ingests the JSON Lines and exports `tender_snapshots`. DuckDB reads the same file with a declared
schema and writes the same fields as Parquet; it keeps no original and no history. Their values must agree.
"""

import argparse
import json
import os
import random
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import duckdb

PLACES = ["Тверская область", "Пермский край", "Республика Коми", "г. Москва", "Омская область"]
OBJECTS = ["школы", "детского сада", "автомобильной дороги", "поликлиники", "котельной"]
SYLLABLES = [consonant + vowel for consonant in "бвгдзклмнпрст" for vowel in "аеиоу"]
COMPARED = """external_id, notification_number, title, law, procedure_name, epoch(published_at), epoch(deadline_at),
    initial_price, currency, customer_name, customer_inn, organizer_inn, delivery_place, okpd2_code, bid_security,
    contract_security, advance_percent, json_array_length(lots_json), json_array_length(objects_json)"""


def detail(rng: random.Random, serial: int) -> dict[str, object]:
    def word() -> str:
        return "".join(rng.choices(SYLLABLES, k=4)).capitalize()

    number, price, day = f"{10**17 + serial:019}", rng.randrange(10**7, 10**11) / 100, rng.randint(10, 19)
    title, name = f"Капитальный ремонт {rng.choice(OBJECTS)} в с. {word()}", f'МКУ "{word()} {word()}"'
    codes = {"Inn": f"{rng.randrange(10**8, 8 * 10**9):010}", "Kpp": f"{rng.randrange(10**9):09}"}

    def lot() -> dict[str, object]:
        objects = [
            {
                "Name": f"Работы по объекту «{word()}»",
                "Okpd2s": [{"Code": f"4{rng.randint(1, 3)}.{rng.randint(10, 29)}.10", "Name": "Работы строительные"}],
                "Quantity": 1,
                "Okei": "Условная единица",
                "ItemPrice": price,
                "PositionPrice": price,
            }
            for _ in range(rng.randint(1, 3))
        ]
        requirements = {
            "DeliveryPlaces": [f"{rng.choice(PLACES)}, ул. {word()}, д. {rng.randint(1, 99)}"],
            "ApplicationGuarantee": round(price / 100, 2),
            "ContractGuarantee": {"Amount": round(price / 10, 2), "Part": 10},
            "AdvancePayment": rng.choice([0, 30]),
        }
        customer = {"Organization": {"Name": name, **codes}, "Objects": objects, "CustomerRequirements": requirements}
        return {"Title": title, "Price": {"Amount": price, "CurrencyCode": "RUB"}, "Customers": [customer]}

    return {
        "Id": number,
        "NotificationNumber": number,
        "Title": title,
        "NotificationType": "44-ФЗ",
        "NotificationPlacingWay": "Электронный аукцион",
        "InitialSum": {"Price": price, "Currency": "RUB"},
        "PublicationDateTimeUTC": f"2025-03-{day}T08:{serial % 60:02}:00Z",
        "UpdatedDatetime": f"2025-03-{day}T09:00:00.120Z",
        "ApplicationDeadline": f"2025-04-{day}T06:00:00Z",
        "CommissionDeadline": f"2025-04-{day}T21:00:00Z",
        "Link": f"https://kontur.example/{number}",
        "EisLink": f"https://eis.example/notice?regNumber={number}",
        "Organizer": {"FullName": name.upper(), **codes},
        "Docs": [{"FileName": f"{word()}.docx", "Url": f"https://eis.example/file/{rng.getrandbits(128):x}"}],
        "Lots": [lot() for _ in range(1 + (rng.random() < 0.1))],
    }


def timed(job: Callable[[], None]) -> tuple[float, float]:
    """Seconds on the clock and on the processors."""
    before, start = os.times(), time.perf_counter()
    job()
    return time.perf_counter() - start, sum(os.times()[:4]) - sum(before[:4])


def race(binary: str, folder: Path, details: int, rounds: int) -> None:
    source, lake, theirs = folder / "details_2025-03-20.jsonl", folder / "lake", folder / "duckdb.parquet"
    rng = random.Random(1)
    with source.open("w", encoding="utf-8") as out:
        out.writelines(json.dumps(detail(rng, serial), ensure_ascii=False) + "\n" for serial in range(details))

    def varve(*arguments: str | Path) -> None:
        subprocess.run([binary, "--lake", lake, *arguments], check=True, stdout=subprocess.DEVNULL)

    def extract() -> None:
        with duckdb.connect(config={"preserve_insertion_order": False}) as db:
            query = Path(__file__).with_name("kontur_duckdb.sql").read_text(encoding="utf-8")
            db.execute("set variable source = ?", [str(source)])
            db.sql(query).write_parquet(str(theirs), compression="zstd")

    jobs: dict[str, Callable[[], None]] = {
        "varve ingest": lambda: varve("ingest", "kontur", source),
        "varve export": lambda: varve("export", folder / "export", "tender_snapshots"),
        "DuckDB": extract,
    }
    times: dict[str, list[tuple[float, float]]] = {name: [] for name in jobs}
    for _ in range(rounds):
        for made in (lake, folder / "export"):
            shutil.rmtree(made, ignore_errors=True)
        varve("init", "--pack", "procurement")
        for name, job in jobs.items():
            times[name].append(timed(job))

    a, b = (f"select {COMPARED} from '{path}'" for path in (folder / "export/tender_snapshots.parquet", theirs))
    if odd := duckdb.execute(f"({a} except all {b}) union all ({b} except all {a}) limit 1").fetchall():
        raise SystemExit(f"void: only one side has {odd[0]}")
    print(f"{details:,} details, {source.stat().st_size / 1e6:.0f} MB")
    walls = {name: statistics.median(wall for wall, _ in runs) for name, runs in times.items()}
    for name, runs in times.items():
        print(f"{name:14}{walls[name]:6.2f} s{statistics.median(cpu for _, cpu in runs):7.2f} s of CPU")
    print(f"DuckDB / varve: {walls['DuckDB'] / (walls['varve ingest'] + walls['varve export']):.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("varve")
    parser.add_argument("--details", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        race(args.varve, Path(scratch), args.details, args.rounds)
