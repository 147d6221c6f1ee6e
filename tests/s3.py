"""Runs $VARVE against a MinIO that this script starts on loopback."""

import http.client
import http.server
import io
import json
import os
import random
import secrets
import socket
import subprocess
import tempfile
import threading
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import ClassVar

import pyarrow.fs
import pyarrow.parquet

USER, PASSWORD = "varve-test", secrets.token_hex(16)
HISTORY = "select external_id, version, name from stock_snapshots order by 1, 2"


class Relay(http.server.BaseHTTPRequestHandler):
    """Passes requests on to MinIO and counts them. It can lose the reply to a commit."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    port = 0
    requests: ClassVar[list[str]] = []
    loses_a_reply = False

    def relay(self):
        Relay.requests.append(f"{self.command} {self.path}")
        minio = http.client.HTTPConnection("127.0.0.1", Relay.port)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        minio.request(self.command, self.path, body, dict(self.headers))
        reply = minio.getresponse()
        status, body = reply.status, reply.read()
        minio.close()
        if Relay.loses_a_reply and self.command == "PUT" and "/log/0" in self.path:
            Relay.loses_a_reply, status = False, 503
        self.send_response_only(status)
        headers = {name: value for name, value in reply.getheaders() if name != "Transfer-Encoding"}
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay


def setUpModule():
    global bucket, environment
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        Relay.port = probe.getsockname()[1]
    data = unittest.enterModuleContext(tempfile.TemporaryDirectory())
    settings = {"MINIO_ROOT_USER": USER, "MINIO_ROOT_PASSWORD": PASSWORD, "MINIO_BROWSER": "off", "MINIO_UPDATE": "off"}
    command = ["minio", "server", "--quiet", "--address", f"127.0.0.1:{Relay.port}", f"{data}/objects"]
    minio = subprocess.Popen(command, env={"PATH": os.environ["PATH"], "HOME": data, **settings})
    unittest.addModuleCleanup(minio.wait)
    unittest.addModuleCleanup(minio.kill)

    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    bucket = pyarrow.fs.S3FileSystem(
        access_key=USER,
        secret_key=PASSWORD,
        region="us-east-1",
        endpoint_override=f"http://127.0.0.1:{Relay.port}",
        allow_bucket_creation=True,
    )
    deadline = time.monotonic() + 120
    while True:
        try:
            bucket.create_dir("lakes")
            break
        except OSError:
            if minio.poll() is not None or time.monotonic() > deadline:
                raise
            time.sleep(0.2)

    relay = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Relay)
    relay.handle_error = lambda *_: None  # varve exits without closing its connections
    threading.Thread(target=relay.serve_forever, daemon=True).start()
    environment = {
        "AWS_ACCESS_KEY_ID": USER,
        "AWS_SECRET_ACCESS_KEY": PASSWORD,
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{relay.server_port}",
        "AWS_ALLOW_HTTP": "true",
    }


class OnS3(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.lake = f"lakes/{self._testMethodName}/озеро"
        self.varve("init")
        self.varve("source", "add", "stock", self.file("sample.csv", a="anvil", b="bolt"), "--key", "sku")

    def varve(self, *arguments, status=0, **variables):
        command = [os.environ["VARVE"], "--lake", f"s3://{self.lake}", *arguments]
        run = subprocess.run(
            command, cwd=self.folder, env=environment | variables, capture_output=True, text=True, check=False
        )
        self.assertEqual(run.returncode, status, f"{arguments}\n{run.stdout}{run.stderr}")
        self.assertNotIn(PASSWORD, run.stdout + run.stderr)
        return run.stdout if status == 0 else run.stdout + run.stderr

    def file(self, name, **rows):
        (self.folder / name).write_text("sku,name\n" + "".join(f"{key},{text}\n" for key, text in rows.items()))
        return name

    def rows(self, query, *flags):
        return self.varve("sql", "--format", "csv", *flags, query).splitlines()[1:]

    def objects(self, folder):
        found = bucket.get_file_info(pyarrow.fs.FileSelector(f"{self.lake}/{folder}", recursive=True))
        return [info.path for info in found if info.is_file]

    def put(self, path, content):
        with bucket.open_output_stream(path) as out:
            out.write(content)

    def test_every_command(self):
        self.varve("ingest", "stock", self.file("2026-03-01.csv", a="anvil", b="bolt"))
        self.put(f"{self.lake}/inbox/stock/2026-03-02.csv", b"sku,name\na,anvil\nb,brace\n")
        self.varve("refresh")
        history = ["a,1,anvil", "b,1,bolt", "b,2,brace"]
        self.assertEqual(self.rows(HISTORY), history)
        self.assertIn("brace", self.varve("show", "stock:b"))
        self.assertIn("stock", self.varve("source", "list"))
        self.varve("rebuild")
        self.assertEqual(self.rows(HISTORY, "--no-cache"), history)

        self.varve("export", f"s3://{self.lake}-out")
        exported = bucket.open_input_file(f"{self.lake}-out/stock_snapshots.parquet").read()
        self.assertEqual(pyarrow.parquet.read_table(io.BytesIO(exported)).num_rows, 3)

        first, second = (batch["id"] for batch in json.loads(self.varve("batch", "list", "--json")))
        self.assertEqual(self.varve("batch", "cat", first), "sku,name\na,anvil\nb,bolt\n")
        bucket.delete_file(self.objects(f"raw/source=stock/batch={first}")[0])
        self.assertIn(first[:8], self.varve("verify", status=1))
        self.varve("verify", "--repair")
        self.varve("batch", "reread", second)
        for verb in ["retract", "accept", "retract", "purge"]:
            self.varve("batch", verb, first)
        self.put(f"{self.lake}/files/{'0' * 64}", b"left by a crash")
        self.assertIn("Removed 1 file", self.varve("gc", "--older-than", "0"))
        self.varve("verify")
        self.assertEqual(self.rows(HISTORY), ["a,1,anvil", "b,1,brace"])

    def test_racing_writers(self):
        def write(writer):
            for n in range(6):
                self.varve("ingest", "stock", self.file(f"{writer}{n}.csv", shared="same", **{f"{writer}{n}": "own"}))

        with ThreadPoolExecutor() as pool:
            list(pool.map(write, "xy"))
        self.assertEqual(self.rows("select count(*), count(distinct file_name) from source_batches"), ["12,12"])
        self.assertEqual(self.rows("select count(*), max(version) from stock_snapshots"), ["13,1"])
        self.varve("verify")

    def test_lost_reply(self):
        Relay.loses_a_reply = True
        self.varve("ingest", "stock", self.file("a.csv", a="anvil"))
        self.assertFalse(Relay.loses_a_reply)
        self.assertEqual(self.rows("select count(*) from source_batches"), ["1"])

    def test_requests_of_a_warm_query(self):
        def requests_after(batches):
            self.varve("ingest", "stock", *(self.file(f"{n}.csv", **{f"k{n}": "item"}) for n in batches))
            self.rows(HISTORY)
            Relay.requests.clear()
            self.assertEqual(len(self.rows(HISTORY)), batches.stop)
            return len(Relay.requests)

        # A query reads the commits since the last checkpoint, and a commit of many batches writes one.
        counts = [requests_after(batches) for batches in [range(3), range(3, 150), range(150, 300)]]
        print(f"requests of a warm query at 3, 150 and 300 batches: {counts}")
        self.assertLessEqual(max(counts), counts[0] + 8, Relay.requests)

    def test_large_original(self):
        noise = random.Random(1)
        name = self.file("large.csv", **{f"k{n}": noise.randbytes(50_000).hex() for n in range(200)})
        Relay.requests.clear()
        self.varve("ingest", "stock", name)
        self.assertTrue(any("partNumber=2" in request for request in Relay.requests))
        [batch] = json.loads(self.varve("batch", "list", "--json"))
        self.assertTrue(self.varve("batch", "cat", batch["id"]) == (self.folder / name).read_text())

    def test_damaged_cache(self):
        self.varve("ingest", "stock", self.file("a.csv", a="anvil"))
        self.rows(HISTORY)
        for damage in [bucket.delete_file, lambda path: self.put(path, b"PAR1")]:
            for path in self.objects("cache"):
                if path.endswith(".parquet"):
                    damage(path)
            self.assertEqual(self.rows(HISTORY), ["a,1,anvil"])

    def test_wrong_credentials(self):
        self.assertIn("403", self.varve("sql", "select 1", status=1, AWS_SECRET_ACCESS_KEY=PASSWORD + "x"))


if __name__ == "__main__":
    unittest.main()
