"""What a record says of itself, in words, for its page and its report."""

from collections.abc import Mapping
from typing import Any

from app.clinic.clinic import Clinic
from app.clinic.records.orm import Record
from app.notices import Notice
from app.toolkit.contract.inputs import Inputs, specs_of
from app.toolkit.contract.mapping import NO_STRUCTURE
from app.toolkit.display.presentation import Facts
from app.ui.rendering.pages import when

_MAX_LISTED = 24


def labelled(schema: type[Inputs] | None, values: Mapping[str, Any]) -> tuple[tuple[str, str], ...]:
    """Stored values under their fields' titles, with units. One that the schema has lost keeps its key."""
    specs = specs_of(schema) if schema else {}
    items = []
    for name, value in values.items():
        spec, each = specs.get(name), value if isinstance(value, list) else [value]
        each = [one for one in each if one not in (None, "", NO_STRUCTURE)]
        if not each:
            continue
        if len(each) > _MAX_LISTED or isinstance(each[0], dict | list):
            text = f"{len(each):,}"
        else:
            words = [spec.labels.get(str(one), _word(one)) if spec else _word(one) for one in each]
            unit = spec.unit if spec else ""
            text = f"{', '.join(words)}{'' if unit == '%' else ' '}{unit}".strip()
        items.append((spec.label if spec else name, text))
    return tuple(items)


def _word(value: Any) -> str:
    if isinstance(value, bool):
        return "Yes" if value else "No"
    return f"{value:.10g}" if isinstance(value, float) else str(value).replace("\n", "; ")


def warnings_of(record: Record) -> list[Notice]:
    warnings = [Notice(**warning) for warning in record.outputs["warnings"]]
    if (check := record.basis.get("patient_check")) and not check["found"]:
        message = f"The patient’s identity was not checked when this was saved. {check['message']}"
        warnings.append(Notice(code="patient_unchecked", message=message))
    return warnings


def provenance(clinic: Clinic, record: Record) -> list[Facts]:
    analysis, basis = clinic.analyses.get(record.kind), record.basis
    tool, model = clinic.tools.get(record.tool), basis["model"]
    origin = [("Saved", f"{when(record.created_at)} by {record.user_name}"), ("Record", record.id)]
    if model:
        origin.append(("Model", f"{model['name']}, version {model['number']} ({model['origin']})"))
        origin.append(("Model SHA-256", model["sha256"]))
    if (check := basis.get("patient_check")) and check["found"]:
        origin.append(("Patient", check["message"]))
    origin.append(("Software", f"Foredose {basis['software_version']}"))
    # A structure set or a plan is stored by its UID, and a reader knows it by its file.
    files = {file["uid"]: file["name"] for file in basis["files"] if file["uid"]}
    inputs = {k: files.get(v, v) if isinstance(v, str) else v for k, v in record.inputs.items()}
    specs = specs_of(analysis.inputs) if analysis else {}
    unticked = [name for name, spec in specs.items() if spec.default == ("false",) and not inputs.get(name)]
    inputs = {name: value for name, value in inputs.items() if name not in unticked}
    groups = {
        "Inputs": labelled(analysis.inputs if analysis else None, inputs),
        "Limits in force": labelled(tool.policy if tool else None, basis["limits"] or {}),
        "Files and their SHA-256": tuple((file["name"], file["sha256"]) for file in basis["files"]),
        "Origin": tuple(origin),
    }
    return [Facts(title=title, items=items) for title, items in groups.items() if items]
