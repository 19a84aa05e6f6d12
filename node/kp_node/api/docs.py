"""The OpenAPI document, and a page made from it that runs no script and loads nothing."""

from collections.abc import Iterable, Iterator
from functools import cache
from html import escape
from typing import Any

from fastapi import APIRouter, FastAPI
from fastapi.responses import HTMLResponse, JSONResponse

Document = dict[str, Any]

_POLICY = {"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'"}
_STYLE = """:root { color-scheme: light dark }
body { font: 16px/1.5 system-ui; max-width: 56rem; margin: 2rem auto; padding: 0 1rem }
h3 { font-family: monospace; margin: 2rem 0 0 } table { border-collapse: collapse }
td { border-top: 1px solid #8884; padding: .2rem 1.5rem .2rem 0; vertical-align: top }"""


def router(app: FastAPI) -> APIRouter:
    router = APIRouter(include_in_schema=False)
    document = cache(lambda: _document(app))

    @router.get("/openapi.json")
    def openapi() -> JSONResponse:
        return JSONResponse(document())

    @router.get("/docs")
    def page() -> HTMLResponse:
        return HTMLResponse("\n".join(_page(document())), headers=_POLICY)

    return router


def _document(app: FastAPI) -> Document:
    document = app.openapi()
    # The guard checks the key before any route, so FastAPI does not know of it.
    document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    return document | {"security": [{"key": []}]}


def _page(document: Document) -> Iterator[str]:
    info = document["info"]
    yield f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{escape(info["title"])}</title>'
    yield f"<style>{_STYLE}</style><h1>{escape(info['title'])}</h1><p>{_prose(info['description'])}"
    yield '<p>The same as <a href="openapi.json">an OpenAPI document</a>.<h2>Calls</h2>'
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            yield f"<h3>{method.upper()} {escape(path)}</h3><p>{_prose(operation.get('description', ''))}"
            fields = [
                (f"{each['name']} ({each['in']})", each["schema"], each["required"])
                for each in operation.get("parameters", ())
            ]
            if body := operation.get("requestBody", {}).get("content", {}).get("application/json"):
                fields.append(("body", body.get("schema", {}), True))
            yield _table(fields)
    yield "<h2>Shapes</h2>"
    for name, schema in document["components"]["schemas"].items():
        yield f'<h3 id="{escape(name)}">{escape(name)}</h3><p>{_prose(schema.get("description", ""))}'
        required = schema.get("required", ())
        members = [(key, value, key in required) for key, value in schema.get("properties", {}).items()]
        yield _table(members) if members else f"<p>{_kind(schema)}"


def _table(fields: Iterable[tuple[str, Document, bool]]) -> str:
    rows = (
        f"<tr><td><code>{escape(name)}</code><td>{_kind(schema)}<td>{'required' * required}"
        f"<td>{_prose(schema.get('description', ''))}"
        for name, schema, required in fields
    )
    return f"<table>{''.join(rows)}</table>"


def _kind(schema: Document) -> str:
    if "$ref" in schema:
        name = escape(schema["$ref"].rpartition("/")[2])
        return f'<a href="#{name}">{name}</a>'
    if "anyOf" in schema:
        return " or ".join(_kind(choice) for choice in schema["anyOf"] if choice.get("type") != "null")
    if "enum" in schema or "const" in schema:
        return " or ".join(
            f"<code>{escape(value)}</code>" for value in schema.get("enum") or [schema["const"]]
        )
    return (
        f"list of {_kind(schema['items'])}" if "items" in schema else escape(schema.get("type", "anything"))
    )


def _prose(text: str) -> str:
    parts = escape(text).split("`")
    return "".join(f"<code>{part}</code>" if index % 2 else part for index, part in enumerate(parts))
