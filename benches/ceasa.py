"""Time the CEASA pack at the size of a national collection: ceasa.py VARVE [--format csv|pdf]

Writes invented bulletins, ingests them, rebuilds, and asks for one product's price series.
"""

import argparse
import datetime
import os
import random
import subprocess
import tempfile
import time
import zlib
from pathlib import Path

MARKETS = ["Alfa", "Bravo", "Carmo", "Dores", "Estrela"]
UNITS = ["Cx 20 kg", "Sc 25 kg", "kg", "Mç 400 g", "Cx 18 a 20 kg", "Cx 30 dz"]
PLAIN_HEADER = "ceasa;entreposto;data_cotacao;categoria;produto;unidade;preco_minimo;preco_comum;preco_maximo"
PDF_HEADER = ["Produto", "Unidade Embalagem", "Min", "M_C Do Dia", "Max"]
PDF_EDGES = [20, 160, 260, 320, 380, 440]
SERIES = "select entreposto, data_cotacao, preco_comum, preco_kg from cotacoes_atuais where produto = 'fruta 7'"

Rows = list[list[str]]


def invent(rng: random.Random, quotes: int) -> Rows:
    rows = []
    for product in range(quotes):
        cents = rng.randrange(200, 20_000)
        prices = [f"{price // 100},{price % 100:02}" for price in (cents - 100, cents, cents + 100)]
        rows.append([f"FRUTA {product}", UNITS[product % len(UNITS)], *prices])
    return rows


def as_csv(market: str, day: datetime.date, rows: Rows) -> bytes:
    lines = [";".join(["Ceasa Vale", market, day.isoformat(), "Frutas", *row]) for row in rows]
    return "\n".join([PLAIN_HEADER, *lines, ""]).encode()


def as_pdf(market: str, day: datetime.date, rows: Rows) -> bytes:
    """One tall, ruled page in the layout of CEASA-PR."""
    table = [PDF_HEADER, ["FRUTAS"], *rows]
    top = 20 + 12 * len(table)
    texts = [(22, top + 30, f"Mercado Atacadista: CEASA {market}"), (22, top + 15, f"{day:%d-%m-%Y}")]
    for line, row in enumerate(table):
        texts += [(left + 2, top - 12 * line - 9, cell) for left, cell in zip(PDF_EDGES, row, strict=False)]
    drawing = [f"BT /F 7 Tf {x} {y} Td ({text}) Tj ET" for x, y, text in texts]
    drawing += [f"{x} 20 m {x} {top} l S" for x in PDF_EDGES]
    drawing += [f"20 {y} m {PDF_EDGES[-1]} {y} l S" for y in range(20, top + 1, 12)]
    content = zlib.compress("\n".join(drawing).encode("cp1252"))
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/Kids[3 0 R]/Count 1>>",
        b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 595 %d]/Resources<</Font<</F 4 0 R>>>>/Contents 5 0 R>>" % (top + 50),
        b"<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>",
        b"<</Length %d/Filter/FlateDecode>>\nstream\n%b\nendstream" % (len(content), content),
    ]
    body, index = b"%PDF-1.4\n", b"xref\n0 6\n0000000000 65535 f \n"
    for number, text in enumerate(objects, 1):
        index += b"%010d 00000 n \n" % len(body)
        body += b"%d 0 obj\n%b\nendobj\n" % (number, text)
    return body + index + b"trailer\n<</Size 6/Root 1 0 R>>\nstartxref\n%d\n%%%%EOF\n" % len(body)


def timed(label: str, command: list[str], folder: Path) -> str:
    before, start = os.times(), time.perf_counter()
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    wall, after = time.perf_counter() - start, os.times()
    if done.returncode != 0:
        raise SystemExit(f"{label} failed: {done.stderr[-1000:]}")
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    print(f"{label:<16}{wall:8.2f} s{cpu:8.2f} s of CPU", flush=True)
    return done.stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("varve", type=Path)
    parser.add_argument("--format", choices=["csv", "pdf"], default="csv")
    parser.add_argument("--files", type=int, default=10_000)
    parser.add_argument("--quotes", type=int, default=80, help="in each file")
    parser.add_argument("--keep", type=Path, help="a new folder to work in, which is not deleted")
    options = parser.parse_args()
    source, write = ("ceasa_pr", as_pdf) if options.format == "pdf" else ("ceasa_csv", as_csv)
    rng = random.Random(5)
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(exist_ok=True)
        names = []
        for number in range(options.files):
            market = MARKETS[number % len(MARKETS)]
            day = datetime.date(2015, 1, 1) + datetime.timedelta(number // len(MARKETS))
            names.append(f"{market}_{day}.{options.format}")
            (folder / names[-1]).write_bytes(write(market, day, invent(rng, options.quotes)))
        varve = [str(options.varve.resolve()), "--lake", "lake"]
        sql = [*varve, "sql", "--format", "csv"]
        timed("init", [*varve, "init", "--pack", "ceasa"], folder)
        timed("ingest", [*varve, "ingest", source, *names], folder)
        timed("rebuild", [*varve, "rebuild"], folder)
        series = [timed("price series", [*sql, SERIES], folder) for _ in range(3)]
        quotes = timed("count", [*sql, "select count(*) from cotacoes"], folder)
    found = (int(quotes.split()[1]), len(series[-1].splitlines()) - 1)
    if found != (options.files * options.quotes, options.files):
        raise SystemExit(f"wrong answer: {found[0]} quotes, {found[1]} in the series")


if __name__ == "__main__":
    main()
