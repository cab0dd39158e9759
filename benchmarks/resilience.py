"""32 clients save, upload, activate and start jobs, while the server and the worker are killed at random.

`python -m benchmarks.resilience [KILLS]` runs it on both engines, and exits non-zero on any fault.
PostgreSQL is crashed now and then too. A kill is SIGKILL, so this doesn't show what a power cut does.
"""

import sys
import tempfile
from collections import Counter
from contextlib import closing
from pathlib import Path
from random import Random

from tests.support.postgres import postgres_server
from tests.support.resilience import Site, run


def report(engine, postgres, kills):
    strikes = Random(0).choices([("server",), ("worker",), ("server", "worker")], k=kills)
    for place in range(kills - 5, 0, -10) if postgres else ():
        strikes.insert(place, ("database",))
    with tempfile.TemporaryDirectory() as folder, closing(Site(Path(folder), postgres)) as site:
        faults, told = run(site, strikes), site.load.told
    killed = Counter(name for victims in strikes for name in victims)
    print(f"{engine}: killed the {', the '.join(f'{name} {count} times' for name, count in killed.items())}.")
    print(
        f"  Acknowledged: {len(told.records):,} records, {len(told.cases):,} cases, "
        f"{len(told.activations):,} activations, {len(told.cohorts) + len(told.trainings):,} jobs. "
        f"Requests cut off: {told.cut_off:,}. Faults: {len(faults)}.",
        *faults[:20],
        sep="\n  ",
        flush=True,
    )
    return faults


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 50
    with postgres_server(durable=True) as server:
        sys.exit(any([report("SQLite", None, count), report("PostgreSQL", server, count)]))
