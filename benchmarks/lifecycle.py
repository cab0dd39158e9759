"""Importing a cohort, training as a job, monitoring, and what a running job costs the calculators."""

import statistics
import subprocess
import time

from app.clinic.accounts.roles import SYSTEM
from app.clinic.records import answering, entries, saving
from app.formats.tables.csv_export import write_csv
from app.tools.seeds import simulate
from app.tools.spacer import simulate as prostate
from benchmarks.harness import Row, best_of, main, median_of
from benchmarks.server import foredose_server

VOLUMES = {"rectum_cc": 60, "ctv_cc": 40, "overlap_cc": 3}


def resident_mb(pid):
    """Of a process and all below it. Pages that they share count once for each."""
    listed = subprocess.run(["ps", "-eo", "pid=,ppid=,rss="], capture_output=True, text=True, check=True)
    processes = [tuple(map(int, line.split())) for line in listed.stdout.splitlines()]

    def total_kb(root):
        return sum(
            kb if each == root else total_kb(each) for each, parent, kb in processes if root in (each, parent)
        )

    return total_kb(pid) / 1000


def import_table(client, tool, table):
    return client.upload("/api/v1/cohorts/table", [("t.csv", table)], "file", tool=tool, name="Benchmark")[
        "id"
    ]


def wait(client, job, meanwhile=lambda: time.sleep(0.05)):
    while not (job := client.get(f"/api/v1/jobs/{job['id']}"))["finished_at"]:
        meanwhile()
    assert job["state"] == "done", job["message"]
    return job


def imports(client):
    for count in 409, 4090:
        table = prostate.cohort_csv(prostate.draw_cohort(count, 1))
        seconds = best_of(lambda table=table: import_table(client, "spacer", table))
        yield Row("Import a cohort table", "API", f"{count:,} rows", seconds)


def training(client):
    cohort_id = import_table(client, "spacer", prostate.cohort_csv(prostate.draw_cohort(60, 1)))
    for note in "the first: it starts a process", "the next":
        start = time.perf_counter()
        job = wait(client, client.post(f"/api/v1/cohorts/{cohort_id}/training", {}))
        seconds = time.perf_counter() - start
        wait(client, client.get(f"/api/v1/models/{job['model_id']}/comparison"))
        yield Row("Spacer refit, from request to draft", "job", "60 patients", seconds, note=note)


def calculator(client):
    def assess():
        client.post("/api/v1/spacer/assessments", VOLUMES)

    idle_s, busy = median_of(assess), []
    rows = simulate.implants(409, 1)
    cohort_id = import_table(client, "seeds", write_csv(rows[0], (row.values() for row in rows)))

    def meanwhile():
        busy.append(best_of(assess, 1))
        time.sleep(0.05)

    wait(client, client.post(f"/api/v1/cohorts/{cohort_id}/training", {}), meanwhile)
    note = f"95th percentile {statistics.quantiles(busy, n=20)[-1] * 1000:.3g} ms"
    yield Row(
        "Save an assessment while the seed model trains",
        "API",
        "median",
        statistics.median(busy),
        "idle",
        idle_s,
        note,
    )


def monitoring(client):
    analysis, saved = client.clinic.analyses["spacer.assessment"], 0
    setting = answering.prepare(client.clinic, analysis)
    answered = answering.evaluate(setting, analysis.inputs(**VOLUMES), answering.Subject())
    url = f"/models/{setting.model.version.id}/monitoring"
    for count in 100, 1000:
        for number in range(saved, count):
            outcome = {"pre_rv55_pct": 7 + number % 3, "post_rv55_pct": 1}
            entries.add_outcome(
                client.clinic, SYSTEM, saving.save(client.clinic, SYSTEM, answered).id, outcome
            )
        saved = count
        yield Row("Monitoring", "page", f"{count:,} outcomes", best_of(lambda: client.get(url)))


def measure():
    with foredose_server() as client:
        time.sleep(5)
        fresh_mb = resident_mb(client.process.pid)
        rows = [*imports(client), *training(client), *calculator(client), *monitoring(client)]
        time.sleep(2)
        used_mb = resident_mb(client.process.pid)
        note = f"idle server and worker: {fresh_mb:.0f} MB when started, {used_mb:.0f} MB after all this"
        return [
            *rows,
            Row(
                "The admin's home page",
                "page",
                "1,000 outcomes",
                median_of(lambda: client.get("/"), 50),
                note=note,
            ),
        ]


if __name__ == "__main__":
    main(measure)
