"""Pages with no heavy computation beside a bare FastAPI and Jinja page, and what a server holds when idle."""

import re
import tempfile
import time
from pathlib import Path

from app.tools import tool_module
from benchmarks.harness import FOREDOSE, Row, best_of, main, median_of
from benchmarks.server import Client, bare_server, foredose_server, free_port, running

VOLUMES = {"rectum_cc": 79.2, "ctv_cc": 39.9, "overlap_cc": 2.4}
PAGES = (
    "/sign-in",
    "/",
    "/spacer",
    "/seeds",
    "/liver",
    "/rectum",
    "/compare",
    "/cases",
    "/records",
    "/models",
)


def megabytes(pid):
    """Resident memory, with that of its children."""
    own = int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024
    children = " ".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children")).split()
    return own + sum(map(megabytes, children))


def page_rows(client, bare):
    for number in range(30):
        record = client.post("/api/v1/spacer/assessments", VOLUMES | {"patient_id": str(number)})["id"]
    for name, path in {**{path: path for path in PAGES}, "/records/ID": f"/records/{record}"}.items():
        seconds = median_of(lambda path=path: client.get(path))
        size = f"{len(client.get(path)) / 1000:.0f} kB"
        yield Row(f"`{name}`", "page", size, seconds, "a bare page", median_of(lambda: bare.get("/healthz")))


def picture_rows(client):
    volumes = iter(range(200, 650))

    def new_chart():
        page = client.submit("/seeds", {"volume_cc": next(volumes) / 10}, live=True).decode()
        return re.search(r"/charts/\w+\.svg", page)[0]

    def new_report():
        record = client.post("/api/v1/spacer/assessments", VOLUMES | {"patient_id": "1"})["id"]
        return f"/records/{record}/report.pdf"

    for name, fresh in ("Drawing a chart, after its page", new_chart), ("Issuing a PDF report", new_report):
        paths = iter([fresh() for _ in range(6)])
        yield Row(name, "page", "usual", median_of(lambda paths=paths: client.get(next(paths)), 5))


def second_looks(client):
    """A small case's first result as a page, beside its second: as a page, and live."""
    for tool in "plan", "liver":
        with tempfile.TemporaryDirectory() as folder:
            patients = tool_module(tool, "simulate").write_samples(Path(folder), 5)
            stored = [client.upload("/api/v1/cases", sorted(each.iterdir())) for each in patients]
        forms = [{"case_id": each["cases"][0]["id"], "confirmed": "true"} for each in stored]

        def look(live=False, tool=tool, forms=forms):
            each = iter(forms)
            return median_of(lambda: client.submit(f"/{tool}", next(each), live), len(forms) - 1)

        first = look()
        for via, live in ("page", False), ("live result", True):
            yield Row(f"A second look at `/{tool}`", via, "small case", look(live), "the first look", first)


def demo_row():
    def start():
        port = free_port()
        with (
            tempfile.TemporaryDirectory() as folder,
            running([FOREDOSE, "demo", "--port", str(port)], port, FOREDOSE_DATA_DIR=folder),
        ):
            Client(port).get("/sign-in")
            times.append(time.perf_counter() - began)
            while len(list(Path(folder).glob("demo/trained/*"))) < 2:
                time.sleep(0.2)

    times, began = [], time.perf_counter()
    trained = best_of(start, 1)
    return Row(
        "The demo's first start", "command", "", times[0], note=f"its two models follow by {trained:.0f} s"
    )


def measure():
    with foredose_server() as client, bare_server() as bare:
        time.sleep(3)
        idle = megabytes(client.process.pid)
        rows = [*page_rows(client, bare), *second_looks(client), *picture_rows(client)]
        busy = megabytes(client.process.pid)
        rows[-1].note = f"the server idles at {idle:.0f} MB, and {busy:.0f} MB after all this"
    return [*rows, demo_row()]


if __name__ == "__main__":
    main(measure)
