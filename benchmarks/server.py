"""`knn-diverse serve` under load, with corrections among the requests. Linux only, for the memory."""

import itertools
import json
import os
import re
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.error import URLError
from urllib.request import Request, urlopen

import common

from hf_knn_diverse import Datastore

CORPUS = "postgres-ende"
KEY = secrets.token_hex()


def post(url, **fields):
    body = json.dumps({"source": "en", "target": "de", "api_key": KEY} | fields).encode()
    with urlopen(Request(url, body, {"Content-Type": "application/json"})) as response:
        return json.load(response)


def load(url, clients, seconds, pairs, corrections, every):
    """Each client sends one sentence at a time. An error, or a correction that is not seen, raises."""
    end, numbers = time.perf_counter() + seconds, itertools.count(1)

    def client(_):
        while time.perf_counter() < end:
            source, target = pairs[(number := next(numbers)) % len(pairs)]
            if number % every == 0:
                source, target = (f"{text} ({len(corrections)}-{number})" for text in (source, target))
                corrections.append((source, target))
                post(url + "suggest", q=source, s=target)
            answer = post(url + "translate", q=source)["translatedText"]
            if number % every == 0 and answer != target:
                raise AssertionError(f"{source!r} gave {answer!r}")

    start = time.perf_counter()
    with ThreadPoolExecutor(clients) as threads:
        list(threads.map(client, range(clients)))
    return (next(numbers) - 1) / (time.perf_counter() - start)


def main():
    parser = common.parser(__doc__)
    parser.add_argument("--seconds", type=int, default=20, help="of each round")
    parser.add_argument("--every", type=int, default=50, help="requests, one is a correction")
    arguments = parser.parse_args()
    pairs, corrections = common.pairs(arguments, CORPUS, "test"), []
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}/"
    with tempfile.TemporaryDirectory() as folder:
        common.store(arguments, CORPUS).save_pretrained(store := Path(folder, "store"))
        line = [sys.executable, "-m", "hf_knn_diverse.cli", "serve", store, "--port", str(port)]
        with subprocess.Popen(line, env=os.environ | {"KNN_DIVERSE_API_KEY": KEY}) as server:
            try:
                while server.poll() is None:
                    try:
                        post(url + "translate", q=[source for source, _ in pairs[-20:]])
                        break
                    except URLError:
                        time.sleep(0.2)
                common.print_header("Clients", "Requests a second", "Corrections so far", "Resident GB")
                for clients in (1, 16, 16, 16):
                    rate = load(url, clients, arguments.seconds, pairs, corrections, arguments.every)
                    memory = re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{server.pid}/status").read_text())[1]
                    common.print_row(clients, rate, len(corrections), f"{int(memory) / 2**20:.2f}")
            finally:
                server.terminate()
        print("Lost corrections:", len(set(corrections) - set(Datastore.from_pretrained(store).pairs())))


if __name__ == "__main__":
    main()
