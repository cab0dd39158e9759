"""The API's reference, written from its OpenAPI description."""

from typing import Any

from fastapi import Request, Response

from app.toolkit.contract.inputs import without_null
from app.ui.rendering.pages import render
from app.ui.routing import Router

pages = Router()


@pages.get("/docs")
def reference(request: Request) -> Response:
    described = request.app.openapi()
    groups: dict[str, list[dict[str, Any]]] = {}
    for path, methods in described["paths"].items():
        for method, operation in methods.items():
            fields = _fields(operation, described["components"]["schemas"])
            route = {"method": method.upper(), "path": path, "fields": fields, "description": ""} | operation
            groups.setdefault(operation.get("tags", ["Other"])[0].capitalize(), []).append(route)
    return render(request, "api_reference.html", groups=groups, base_url=str(request.base_url).rstrip("/"))


def _fields(operation: dict[str, Any], schemas: dict[str, Any]) -> list[tuple[str, str, str]]:
    """Each field's name, type and meaning."""
    fields = [
        _field(each["name"], each["schema"], each.get("required", False), "in the query")
        for each in operation.get("parameters", ())
        if each["in"] == "query"
    ]
    for media_type, content in operation.get("requestBody", {}).get("content", {}).items():
        body = schemas.get(content["schema"].get("$ref", "").rpartition("/")[2], {})
        where = "" if media_type == "application/json" else "multipart"
        required = body.get("required", ())
        fields += [
            _field(name, each, name in required, where) for name, each in body.get("properties", {}).items()
        ]
    return fields


def _field(name: str, schema: dict[str, Any], required: bool, where: str) -> tuple[str, str, str]:
    schema = without_null(schema)
    kind = " | ".join(map(str, schema["enum"])) if "enum" in schema else schema.get("type", "object")
    has_default = schema.get("default") not in (None, "", [])
    notes = [
        kind,
        schema.get("x-unit"),
        where,
        required and "required",
        has_default and f"default {schema['default']}",
    ]
    meaning = f"{schema.get('title', '')}. {schema.get('description', '')}".strip(". ")
    return name, ", ".join(note for note in notes if note), meaning
