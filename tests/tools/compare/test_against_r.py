"""The tests over rows, the t interval, Holm's correction, power and the probit fit, beside R's."""

import csv
import io
import subprocess

import numpy as np
import pytest

from app.tools.compare import paper
from app.tools.compare.method.lkb_fit import best_fit
from app.tools.compare.method.patient_level import MeanDifference
from app.tools.compare.paper import draw, p_value_curve, wilcoxon_p
from tests.support.commands import foredose
from tests.support.environment import program


def r(script):
    """The rows of numbers that the script prints with `say`."""
    opening = 'options(warn = -1); say <- function(...) cat(sprintf("%.17g", c(...)), "\\n")\n'
    command = [program("Rscript"), "-e", 'source(file("stdin"))']
    ran = subprocess.run(command, input=opening + script, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    rows = csv.reader(io.StringIO(ran.stdout), delimiter=" ")
    return [[None if cell in ("NA", "NaN") else float(cell) for cell in row if cell] for row in rows]


def vector(values):
    return "c(" + ",".join(float(value).hex() for value in values) + ")"


def test_every_group_of_the_head_and_neck_table(shared_data):
    path = shared_data / "tables/head_neck_aaa_vs_acuros.csv"
    expected = r(f"""
        d <- read.csv("{path}"); key <- paste(d$structure, d$metric)
        or_na <- function(value) tryCatch(value, error = function(e) NA_real_)
        rows <- t(sapply(split(d, factor(key, unique(key))), function(g) {{
          pct <- 100 * (g$Dm - g$AAA) / g$Dm
          c(wilcox.test(g$Dm, g$AAA, paired = TRUE)$p.value, or_na(shapiro.test(pct)$p.value),
            cor(g$AAA, g$Dm, method = "spearman"), or_na(t.test(pct)$conf.int[1]), or_na(t.test(pct)$p.value))
        }}))
        for (i in seq_len(nrow(rows))) say(rows[i, -5], p.adjust(rows[, 5], "holm")[i])
    """)
    words = "--a AAA --b Dm --patient Case --by structure --by metric --json"
    lines = foredose("compare", path, *words.split()).lines
    assert len(lines) == 144
    for line, (*tests, low, holm_p) in zip(lines, expected, strict=True):
        ours = [line["wilcoxon_p"], line["shapiro_p"], line["spearman_r"]]
        assert np.array(ours, float) == pytest.approx(np.array(tests, float), rel=1e-6, nan_ok=True), line[
            "group"
        ]
        if holm_p is not None:
            assert (line["t_interval"]["low"], line["holm_p"]) == pytest.approx((low, holm_p), rel=1e-6)


def test_samples_of_every_size_with_and_without_ties_and_zeros():
    rng = np.random.default_rng(0)
    sizes = [*range(3, 14), 20, 49, 50, 51, 300]
    samples = [np.round(rng.gamma(2, size=size) - 1.6, digits) for size in sizes for digits in (0, 1, 9)]
    samples = [(x, np.round(x + rng.normal(size=len(x)), 1)) for x in samples if np.ptp(x)]
    line = (
        "x <- {}; say(wilcox.test(x)$p.value, unlist(shapiro.test(x)[1:2]), cor(x, {}, method "
        "= 'spearman'))\n"
    )
    expected = r("".join(line.format(vector(x), vector(y)) for x, y in samples))
    for (x, y), row in zip(samples, expected, strict=True):
        ours = [wilcoxon_p(x), *paper.shapiro_wilk(x), paper.spearman_r(x, y)]
        assert ours == pytest.approx(row, rel=1e-6, abs=1e-12), len(x)


def test_the_p_value_curve_on_the_same_resamples():
    differences = np.array([0, 1.5, -1.5, 2, 3.1, 0.4, -0.2])
    drawn = differences[draw(7, 7, seed=3)]
    expected = r(f"""
        x <- matrix({vector(drawn.ravel())}, ncol = 7, byrow = TRUE)
        for (m in 5:7) {{ p <- apply(x[, 1:m], 1, function(s) wilcox.test(s)$p.value); p[is.na(p)] <- 1
          say(mean(p), mean(p < 0.05)) }}
    """)
    curve = p_value_curve(differences, seed=3)
    assert np.transpose([curve.mean_p, curve.power]) == pytest.approx(np.array(expected))


def test_power_and_the_number_of_patients():
    """At a level this strict the t-test alone decides, since no skewed side reaches as far."""
    ((power, needed),) = r("""
        plan <- function(...) power.t.test(delta = 2, sd = 2, sig.level = 0.001, type = "one.sample", ...)
        say(plan(n = 12)$power, ceiling(plan(power = 0.8)$n))
    """)
    summary = MeanDifference(patients=6, mean=-2, sd=2)
    assert summary.power_to_differ(12, 0.001) == pytest.approx(power, abs=0.001)
    assert summary.patients_needed(lambda size: summary.power_to_differ(size, 0.001)) == needed


def test_the_fit_at_one_n_is_a_probit_regression():
    rng = np.random.default_rng(1)
    geud_gy = rng.uniform(40, 90, 80)
    events = rng.normal(70, 10, 80) < geud_gy
    ((intercept, slope, log_likelihood),) = r(
        f"x <- {vector(geud_gy)}; y <- {vector(events)}\n"
        "f <- glm(y ~ x, binomial('probit'), epsilon = 1e-12); say(coef(f), logLik(f))"
    )
    fit = best_fit(geud_gy[None], events)
    expected = (-1 / intercept, -intercept / slope, log_likelihood)
    assert (fit.m[0], fit.td50_gy[0], fit.log_likelihood[0]) == pytest.approx(expected, rel=1e-4)
