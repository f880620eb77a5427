"""The service on loopback: quick requests beside slow ones, and 32 clients for 60 seconds."""

import argparse
import http.client
import json
import re
import socket
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.cohorts import print_table
from benchmarks.running import GENERULES, run, serving
from generules.rules import RuleSet
from generules.rules.evaluation.measures import class_centres

CLIENTS = 32
SECONDS = 60
PROBE_SECONDS = 8
MODEL, PDF = "/api/v1/models/srbct", "application/pdf"


def client(number: int, address: str, rules: RuleSet, until: float) -> Counter[str]:
    """Send samples that no other client has, and compare each answer with a local one."""
    rng = np.random.default_rng(number)
    typical = class_centres(rules.file).T[rng.integers(len(rules.classes), size=20)]
    samples = pd.DataFrame(typical + rng.normal(0, 0.2, typical.shape), columns=rules.genes)
    wanted = rules.classify(samples).filter(like="p_").to_numpy().tolist()
    values = samples.to_dict("records")
    connection = http.client.HTTPConnection(address.removeprefix("http://"), timeout=30)
    counts = Counter[str]()
    while time.monotonic() < until:
        k, name = counts["requests"] % len(samples), f"{number}-{counts['requests']}"
        counts["requests"] += 1
        try:
            body = json.dumps({"samples": [{"id": name, "values": values[k]}]}).encode()
            connection.request(
                "POST", f"{MODEL}/classify", body, {"Content-Type": "application/json"}
            )
            (result,) = json.load(connection.getresponse())["results"]
        except (OSError, http.client.HTTPException, KeyError, ValueError):
            counts["errors"] += 1
            connection.close()
            continue
        found = result["sample"], list(result["probabilities"].values())
        counts["wrong"] += found != (name, wanted[k])
    return counts


def megabytes(pid: int, kind: str) -> int:
    return int(re.findall(rf"{kind}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) // 1024


def many_clients(model: Path) -> None:
    with serving(model) as (address, server), ThreadPoolExecutor(CLIENTS) as pool:
        rules, until, memory = RuleSet.load(model), time.monotonic() + SECONDS, []
        clients = [pool.submit(client, number, address, rules, until) for number in range(CLIENTS)]
        for _ in range(6):
            time.sleep(SECONDS / 6)
            memory.append(megabytes(server.pid, "VmRSS"))
        total = sum((running.result() for running in clients), Counter[str]())
    print(f"{total['requests']:,} requests, {total['errors']} errors")
    print(f"{total['wrong']} results were not the client's own")
    print(f"The server's memory every {SECONDS // 6} s, in MB: {memory}")


def sent(
    address: str, route: str, body: bytes | None, **headers: str
) -> http.client.HTTPConnection:
    connection = http.client.HTTPConnection(address.removeprefix("http://"), timeout=120)
    headers = {"Content-Type": "application/json"} | {
        k.replace("_", "-"): v for k, v in headers.items()
    }
    connection.request("POST" if body else "GET", route, body, headers)
    return connection


def answer(address: str, route: str, body: bytes | None, **headers: str) -> int:
    with closing(sent(address, route, body, **headers)) as connection:
        response = connection.getresponse()
        response.read()
        return response.status


def idle(address: str, n: int) -> str:
    port = int(address.rpartition(":")[2])
    with ExitStack() as stack:
        for _ in range(n):
            stack.enter_context(socket.create_connection(("127.0.0.1", port)))
        time.sleep(PROBE_SECONDS)
    return "idle"


def abandoned(address: str, body: bytes) -> str:
    with closing(sent(address, f"{MODEL}/report", body, Accept=PDF)):
        time.sleep(0.5)
    return "left"


def loads(rules: RuleSet) -> dict[str, list[Callable[[str], object]]]:
    """Each load's clients. They take the service's address, and return how they fared."""
    typical = dict(zip(rules.genes, class_centres(rules.file)[:, 0].tolist(), strict=True))
    whole = typical | {f"GENE{g:05}": 1.25 for g in range(20_000)}
    reports, profiles = batch(typical, 25), batch(whole, 163)
    genes = ",".join(f'"{g:x}":1.5' for g in range(4_920_000))
    one_sample = f'{{"samples": [{{"id": "s", "values": {{{genes}}}}}]}}'.encode()
    table = "\t".join(["gene", *(f"s{s}" for s in range(600))]) + "\n"
    table += "".join(gene + f"\t{value:.2f}" * 600 + "\n" for gene, value in whole.items())
    part = 'Content-Disposition: form-data; name="file"; filename="a.tsv"'
    upload, form = (
        f"--b\r\n{part}\r\n\r\n{table}\r\n--b--\r\n".encode(),
        "multipart/form-data; boundary=b",
    )
    classify = partial(answer, route=f"{MODEL}/classify")
    assert all(60e6 < len(own) < 64e6 for own in (profiles, one_sample, upload))
    return {
        "None": [],
        "4 PDFs of 25, clients gone": [partial(abandoned, body=reports)] * 4,
        "4 PDFs of 25": [partial(answer, route=f"{MODEL}/report", body=reports, Accept=PDF)] * 4,
        "98 idle connections": [partial(idle, n=98)],
        "500 idle connections": [partial(idle, n=500)],
        "4 bodies of whole profiles": [partial(classify, body=profiles)] * 4,
        "4 bodies of 5 million genes": [partial(classify, body=one_sample)] * 4,
        "4 uploads": [partial(classify, body=upload, Content_Type=form)] * 4,
        "16 bodies of whole profiles": [partial(classify, body=profiles)] * 16,
    }


def batch(values: dict[str, float], n: int) -> bytes:
    return json.dumps({"samples": [{"id": f"s{s}", "values": values} for s in range(n)]}).encode()


def under_load(model: Path) -> None:
    """Ask for health and for one result, each on a new connection, for as long as a load lasts."""
    rules, rows = RuleSet.load(model), {}
    one = batch(dict(zip(rules.genes, class_centres(rules.file)[:, 0].tolist(), strict=True)), 1)
    probes = {"healthz": ("/healthz", None), "classify": (f"{MODEL}/classify", one)}
    for name, clients in loads(rules).items():
        with serving(model) as (address, server), ThreadPoolExecutor(16) as pool:
            running, until = (
                [pool.submit(own, address) for own in clients],
                time.monotonic() + PROBE_SECONDS,
            )
            seconds = defaultdict(list)
            while time.monotonic() < until or not all(own.done() for own in running):
                for probe, request in probes.items():
                    start = time.perf_counter()
                    assert answer(address, *request) == 200
                    seconds[probe].append(time.perf_counter() - start)
                time.sleep(0.05)
            rows[name] = {
                f"{probe}, ms": 1000 * np.percentile(own, 99) for probe, own in seconds.items()
            }
            rows[name] |= {"slowest, ms": 1000 * max(map(max, seconds.values()))}
            rows[name] |= {"peak, MB": megabytes(server.pid, "VmHWM")}
            print(name, dict(Counter(own.result() for own in running)))
    table = pd.DataFrame(rows).T
    print_table(table.assign(ratio=table["classify, ms"] / table["classify, ms"].iloc[0]))


def main() -> None:
    trials = {"stalls": under_load, "clients": many_clients}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=trials, nargs="+", default=list(trials))
    with tempfile.TemporaryDirectory() as folder:
        run(GENERULES, "demo", "--no-serve", "--out", folder)
        for name in parser.parse_args().only:
            trials[name](Path(folder, "srbct"))


if __name__ == "__main__":
    main()
