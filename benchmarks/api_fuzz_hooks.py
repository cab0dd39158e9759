"""Schemathesis loads this. Generated values alone would seldom get past a 404 or the first missing field."""

import json
from pathlib import Path
from random import Random

import schemathesis

KNOWN = json.loads(Path("known.json").read_text())
_ODD = (None, "", "\0", "x" * 300, -1, 0, 0.5, 1, 3, 60, 1e308, 2**63, True, [], {}, [None], "1e999", "NaN")
random = Random(0)


def _with_real_values(parameters, share):
    for name in parameters or ():
        if name in KNOWN["values"] and random.random() < share:
            parameters[name] = random.choice(KNOWN["values"][name])


def _file(path):
    return Path(path).read_bytes()


def _accepted(case):
    """One of the requests that this operation accepts, with its path put into the case. It may have none."""
    route = case.path.removeprefix("/api/v1/")
    keys = (f"{case.operation.method.upper()} {route}", route, route.removesuffix("/preview"))
    real = next((KNOWN["requests"][key] for key in keys if key in KNOWN["requests"]), None)
    if not real:
        return None
    body = dict(random.choice(real))
    for key in [key for key in body if key.startswith("{")]:
        case.path_parameters[key.strip("{}")] = body.pop(key)
    return body


def _pin_link(case):
    """A link's settings are never the generated ones: they name the mocks, with an odd value elsewhere."""
    kind = _accepted(case)["kind"]
    settings = dict(KNOWN["links"][kind])
    for name in random.sample(KNOWN["varied"][kind], random.choice((0, 1, 1, 2))):
        settings[name] = random.choice(_ODD)
    case.body, case.media_type = {"kind": kind, "settings": settings}, "application/json"


def _make_real(case):
    """An accepted request, with up to two fields as generated, and now and then one that is odd."""
    body = _accepted(case) if random.random() < 0.75 else None
    if body is None or not isinstance(case.body, dict):
        return
    body |= {"file": _file(body["file"])} if "file" in body else {}
    body |= {"files": [*map(_file, body["files"])]} if "files" in body else {}
    body |= random.sample([*case.body.items()], min(len(case.body), random.choice((0, 1, 1, 2))))
    if body and case.media_type == "application/json" and random.random() < 0.25:
        body[random.choice([*body])] = random.choice(_ODD)
    case.body = body


@schemathesis.hook
def before_call(context, case, kwargs):
    _with_real_values(case.path_parameters, 0.85)
    _with_real_values(case.query, 0.5)
    sets_up_a_link = "/links" in case.path and bool(case.operation.body)
    (_pin_link if sets_up_a_link else _make_real)(case)
    # It would otherwise revoke its own token or disable its own user, and get nothing but 401.
    for name, value in (case.path_parameters or {}).items():
        if str(value).strip().lower() in KNOWN["own"]:
            case.path_parameters[name] = "another"


@schemathesis.hook
def after_call(context, case, response):
    with Path("answers.txt").open("a") as answers:
        print(case.operation.label, response.status_code, file=answers)
