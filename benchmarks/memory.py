"""The server's peak memory under heavy requests and a large upload, and a light page's time meanwhile."""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.large_case import ct_slices, large_case
from benchmarks.server import Client, foredose_server


def peak_mb(server, work):
    """The server's highest resident memory while `work` runs, and what `work` returns."""
    process = Path(f"/proc/{server.process.pid}")
    (process / "clear_refs").write_text("5")  # resets the peak
    result = work()
    return int(re.search(r"VmHWM:\s*(\d+)", (process / "status").read_text())[1]) / 1000, result


def slowest_light_page_s(server, heavy_paths):
    with ThreadPoolExecutor(len(heavy_paths)) as pool:
        heavy = [pool.submit(Client(server.port, server.token).get, path) for path in heavy_paths]
        slowest = 0
        while not all(each.done() for each in heavy):
            start = time.perf_counter()
            server.get("/seeds")
            slowest = max(slowest, time.perf_counter() - start)
            time.sleep(0.05)
        for each in heavy:
            each.result()
    return slowest


def main():
    print("| Load | Peak memory | Slowest light page |\n|---|---|---|")
    files = large_case()
    for count in (1, 40):
        with foredose_server("--no-worker") as server:
            server.get("/seeds")
            path = f"/api/v1/cases/{server.upload('/api/v1/cases', files)['cases'][0]['id']}/dvh"
            peak, slowest = peak_mb(server, lambda: slowest_light_page_s(server, [path] * count))  # noqa: B023
            print(f"| DVHs of the large case, {count} at once | {peak:.0f} MB | {slowest * 1000:.0f} ms |")
    for count in (0, 3000):
        with foredose_server("--no-worker") as server:
            peak, _ = peak_mb(server, lambda: server.upload("/api/v1/cases", files + ct_slices(count)))  # noqa: B023
            print(f"| Uploading it with {count:,} loose CT slices | {peak:.0f} MB | |")


if __name__ == "__main__":
    main()
