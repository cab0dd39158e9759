"""What a table's rows and columns are for: which rows sum up others, and which column names the patients."""

import re

from app.formats.tables.headings import heading_key

# IDs before names, so that the first one a table has is the best way to tell its patients apart.
PATIENT_HEADINGS = (
    *(
        f"{noun} {suffix}"
        for noun in ("patient", "pat", "pt", "hospital", "medical record", "NHS", "case", "subject")
        for suffix in ("ID", "number", "no", "nr")
    ),
    *("MRN", "URN", "ID", "study ID"),
    *(f"{noun}{plural}" for noun in ("patient", "pat", "pt", "case", "subject") for plural in ("", "s")),
)
NAME_HEADINGS = ("patient name", "pat name", "pt name", "name", "names", "full name", "surname", "last name")
_PATIENT_KEYS = {heading_key(heading) for heading in (*PATIENT_HEADINGS, *NAME_HEADINGS)}

# What spreadsheets write on subtotal and pivot rows, alone or after the group's name: “004101 Total”.
_TOTAL = r"(grand|sub|overall)?[ -]?(totals?|totale|sum|summe|somme|gesamt(ergebnis)?|ergebnis)"
_CENTRE = r"(grand |overall )?(mean|average|avg|median|mittelwert|moyenne|media)"
_SPREAD = r"st(d|andard)?\.? ?(dev(iation)?|err(or)?)\.?[ps]?|variance|count"
# These are also initials and names, so they count only alone.
_SHORT = r"s\.?d|sem?|std|var|min(imum)?|max(imum)?|range|iqr|n|all"
_SUMMARY = re.compile(
    rf"(.*\s)?({_TOTAL}|{_SPREAD})|(.*\d\S*\s)?({_CENTRE})|(.*\d\S*\s)(min|max)"
    rf"|({_TOTAL}|{_CENTRE})\s*(of|for|±|\+/-|\().*",
    re.IGNORECASE,
)


def is_patient_heading(heading: str) -> bool:
    """Whether a column with this heading holds patients' IDs or names."""
    return heading_key(heading) in _PATIENT_KEYS


def is_summary(cell: str) -> bool:
    """Whether a row's label marks it as a total or a statistic of other rows, such as “Grand Total”."""
    return bool(_SUMMARY.fullmatch(cell[:200].strip(" :.*=")))


def may_be_summary(cell: str) -> bool:
    """As `is_summary`, and also “SD”, “Max” and the like, which can be a patient's initials or a metric."""
    return is_summary(cell) or bool(re.fullmatch(_SHORT, cell.strip(" :.*="), re.IGNORECASE))
