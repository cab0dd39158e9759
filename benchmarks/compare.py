"""Comparing plans, beside R where it can do the same."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np

from app.formats.sources import Source
from app.toolkit.contract.analysis import Context
from app.toolkit.contract.inputs import validate
from app.tools.compare.lkb_schemas import LkbStudy
from app.tools.compare.lkb_service import LKB
from app.tools.compare.paper import p_value_curve
from app.tools.compare.reading.table_rows import open_table, table_rows
from app.tools.compare.schemas import Columns, Comparison
from app.tools.compare.service import COMPARISON
from app.tools.compare.simulate import followed, write_samples
from benchmarks.harness import FOREDOSE, SHARED_DATA, Row, best_of, command_seconds, main
from benchmarks.server import foredose_server

COLUMNS = Columns(a="AAA", b="Dm", patient="Case", by=("structure", "metric"))
WORDS = ("--a", "AAA", "--b", "Dm", "--patient", "Case", "--by", "structure", "--by", "metric", "--json")
R_CURVE = """
options(warn = -1); d <- c({values})
cat(system.time(for (m in 5:38) mean(replicate(1000, wilcox.test(sample(d, m, TRUE))$p.value)))[["elapsed"]])
"""
R_TABLE = """
options(warn = -1); d <- read.csv("{path}")
p <- sapply(split(d, paste(d$structure, d$metric)), function(g) {{
  pct <- 100 * (g$Dm - g$AAA) / g$Dm
  wilcox.test(g$Dm, g$AAA, paired = TRUE); try(shapiro.test(pct), TRUE); cor(g$AAA, g$Dm, method = "spearman")
  tryCatch(t.test(pct)$p.value, error = function(e) NA)
}})
print(p.adjust(p, "holm"))
"""


def curves():
    differences = np.random.default_rng(1).normal(0.5, 1, 380)
    script = R_CURVE.format(values=",".join(map(str, differences[:38])))
    r_seconds = float(subprocess.run(["Rscript", "-e", script], capture_output=True, check=True).stdout)
    seconds = best_of(lambda: p_value_curve(differences[:38], 1), 10)
    yield Row(
        "p-value curve", "function", "38 pairs, 1,000 resamples a size", seconds, "R wilcox.test", r_seconds
    )
    yield Row(
        "p-value curve", "function", "380 pairs, 76 sizes", best_of(lambda: p_value_curve(differences, 1))
    )


def study(path, size, client):
    source = Source.from_path(path)

    def read():
        return table_rows(source, open_table(source, COLUMNS), COLUMNS)

    def analyse():
        return COMPARISON.evaluate(validate(Comparison, dict(read())), Context())

    rows = read().model_dump(mode="json")
    yield Row("Compare a table", "function", size, best_of(analyse))
    seconds = command_seconds(FOREDOSE, "compare", path, *WORDS)
    r_seconds = command_seconds("Rscript", "-e", R_TABLE.format(path=path))
    yield Row("Compare a table", "command", size, seconds, "R, the tests alone", r_seconds)
    seconds = command_seconds(FOREDOSE, "compare", path, *WORDS, "--detail", runs=1)
    yield Row("Compare a table, with every group's bootstrap", "command", size, seconds)
    yield Row("Save a study", "API", size, best_of(lambda: client.post("/api/v1/compare/studies", rows)))
    pasted = {"values": path.read_text()}
    yield Row("Compare a table", "page", size, best_of(lambda: client.submit("/compare", pasted, live=True)))


def measure():
    rows = list(curves())
    table = SHARED_DATA / "tables/head_neck_aaa_vs_acuros.csv"
    with tempfile.TemporaryDirectory() as folder, foredose_server() as client:
        header, *lines = table.read_text().splitlines()
        larger = Path(folder) / "larger.csv"
        copies = (line.replace(",", f",{copy} ", 1) for copy in range(10) for line in lines)
        larger.write_text("\n".join([header, *copies]))
        rows += study(table, "144 groups of 10 patients", client)
        rows += study(larger, "1,440 groups of 10 patients", client)
        for count in 6, 60:
            plans = write_samples(Path(folder) / str(count), count, 1)[1]
            seconds = command_seconds(FOREDOSE, "compare", plans, "--a", "Old", "--b", "New", runs=1)
            rows.append(Row("Compare pairs of plans", "command", f"{count} simulated patients", seconds))
    for count in 100, 1000:
        cohort = validate(LkbStudy, {"structure": "Rectum", "patients": list(followed(count, 1))})
        seconds = best_of(lambda cohort=cohort: LKB.evaluate(cohort, Context()), 1)
        rows.append(Row("LKB fit, 1,000 resamples", "function", f"{count:,} simulated patients", seconds))
    return rows


if __name__ == "__main__":
    main(measure)
