"""Runs the example lake on a loopback cluster of two executors: cluster.py VARVE"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import pyarrow.parquet as pq

PROJECT = Path(__file__).resolve().parent.parent
PATIENCE = 600
LEADS = 1_000
# Heavy enough to be still running when an executor has written its first rows.
SLOW = """
    select external_id, count(*) as pairs, max(md5(external_id || value)) as mark
    from investment_history cross join (select unnest(range(900)) as value)
    group by external_id order by external_id"""
# What serialising a plan, or splitting it into tasks, could change without an error.
DELICATE = """
    select external_id, version,
        lag(amount_rub) over (order by external_id, version) as before,
        lag(amount_rub) over (order by external_id desc, version desc) as after,
        last_value(nullif(amount_rub, 0)) ignore nulls over (order by external_id, version) as carried
    from investment_history order by 1, 2 limit 40 offset 5;
    select count(*) filter (where version = 2) over (partition by amount_rub) from investment_history order by 1;
    select count(*) from investment_history where amount_rub not in (select nullif(version, 2) from investment_history);
    select count(*), count(b.version) from investment_history a left join egrz_history b on a.amount_rub > b.version;
    select count(*), max(b.amount_rub) from egrz_history a left join investment_history b on a.version = b.version;
    with recursive up as (
        select max(version) as n from investment_history union all select n + 1 from up where n < 5
    ) select sum(n) from up"""


class Cluster:
    def __init__(self, varve, folder, stack):
        self.varve, self.folder, self.stack = varve, folder, stack
        scheduler = self.start("scheduler", "scheduler", "--port", "0", "--executor-timeout", "10")
        self.url = scheduler.stdout.readline().strip()
        self.flags = ["--cluster", self.url, "--partitions", "3"]
        self.executors = {name: self.start(name, "executor", "--scheduler", self.url, "--tasks", "1") for name in "ab"}

    def start(self, name, *words):
        (self.folder / name).mkdir()
        environment = {**os.environ, "TMPDIR": str(self.folder / name)}
        process = subprocess.Popen([self.varve, "cluster", *words], env=environment, stdout=subprocess.PIPE, text=True)
        self.stack.callback(process.wait)
        self.stack.callback(process.kill)
        return process

    def jobs(self, name):
        """The jobs for which an executor has written rows."""
        return {path.name for path in (self.folder / name).glob("varve-executor-*/*") if path.is_dir()}

    def kill_midway(self, name, command, pause=0):
        """Runs a command, and kills an executor `pause` seconds after that has begun to work for it."""
        before, deadline = self.jobs(name), time.monotonic() + PATIENCE
        client = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        self.stack.callback(client.kill)
        while self.jobs(name) <= before:
            assert client.poll() is None and time.monotonic() < deadline, f"executor {name} got no task"
            time.sleep(0.01)
        time.sleep(pause)
        self.executors[name].kill()
        out, errors = client.communicate(timeout=PATIENCE)
        return client.returncode, out, errors


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, check=False)
    assert done.returncode == 0, f"{command}: {done.stderr}"
    return done.stdout


def exported(folder):
    tables = {path.stem: pq.read_table(path) for path in folder.glob("*.parquet")}
    return {name: (table.schema, sorted(map(repr, table.to_pylist()))) for name, table in tables.items()}


def fill(varve, folder):
    shutil.copytree(PROJECT / "lake/inbox", folder / "lake/inbox")
    shutil.copy(PROJECT / "lake/varve.toml", folder / "lake")
    run(*varve, "refresh")
    for day in (1, 2):
        leads = folder / f"leads_2025-01-0{day}.jsonl"
        lines = (f'{{"id": "n{n}", "title": "lead {n}", "amount_rub": {n % (6 + day)}}}' for n in range(LEADS))
        leads.write_text("\n".join(lines))
        run(*varve, "ingest", "investment", leads)


def check(binary, folder, stack):
    varve = [binary, "--lake", folder / "lake"]
    fill(varve, folder)
    run(*varve, "export", folder / "alone")
    alone, slow = exported(folder / "alone"), [*varve, "sql", "--format", "csv", SLOW]
    answer = run(*slow)
    assert len(alone["entities"][1]) > LEADS

    cluster = Cluster(binary, folder, stack)
    run(*varve, "rebuild", *cluster.flags)
    run(*varve, "export", folder / "together", *cluster.flags)
    together = exported(folder / "together")
    differing = [name for name in alone.keys() | together.keys() if alone.get(name) != together.get(name)]
    assert not differing, differing
    assert cluster.jobs("a") and cluster.jobs("b")
    rows, jobs = sum(len(rows) for _, rows in alone.values()), len(cluster.jobs("a") | cluster.jobs("b"))
    print(f"the exports are equal: {len(alone)} views, {rows} rows, {jobs} jobs")

    delicate = [*varve, "sql", "--format", "csv", DELICATE]
    assert run(*delicate, *cluster.flags) == run(*delicate)

    for path in (folder / "lake/cache").glob("*investment*/*.parquet"):
        damaged = bytearray(path.read_bytes())
        damaged[4:] = damaged[:3:-1]
        path.write_bytes(damaged)
    assert run(*slow, *cluster.flags) == answer
    print("a damaged cache is derived again")

    # After a second it holds the rows of several stages, which must be neither lost nor counted twice.
    status, out, errors = cluster.kill_midway("a", [*slow, *cluster.flags], pause=1)
    assert (status, out) == (0, answer) or (status == 1 and out.count("\n") <= 1 and cluster.url in errors), errors
    print("with one executor killed, the job", "fails clearly" if status else "finishes")

    status, _, errors = cluster.kill_midway("b", [*varve, "export", folder / "together", *cluster.flags])
    assert status == 1 and cluster.url in errors, errors
    assert exported(folder / "together") == alone
    print("with the last one killed, the export fails and the previous one stays")

    late = subprocess.run([*slow, *cluster.flags], capture_output=True, text=True, timeout=PATIENCE, check=False)
    assert late.returncode == 1 and "no executor" in late.stderr, late.stderr
    print("with no executor, a new job fails")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as processes:
        check(sys.argv[1], Path(scratch), processes)
