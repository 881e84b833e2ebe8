"""What the stand-ins share: routes, webhooks, and a check of every exchange against the public spec if there is one."""

import hashlib
import hmac
import itertools
import json
import queue
import re
import threading
import traceback
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache, lru_cache
from urllib.parse import unquote

import httpx
import jsonschema

from tests.support.common import SPECS
from tests.support.loopback import Loopback, Response
from tests.support.people import People


def route(method, template):
    def mark(handler):
        handler.route = method, template, re.compile(re.sub(r"\{\w+\}", "([^/]+)", template))
        return handler

    return mark


class StandIn(Loopback, People):
    """On leaving, it fails the test if any request or reply broke the spec."""

    kind = root = None
    beyond_the_spec = ()  # the copy of the spec is trimmed

    def __init__(self):
        super().__init__()
        self.lock, self.ids, self.faults, self.requests, self.interrupt = (
            threading.RLock(),
            itertools.count(1000),
            [],
            [],
            [],
        )
        self.routes = [getattr(self, name) for name in dir(type(self)) if hasattr(getattr(type(self), name), "route")]
        self._hooks, self._outgoing = [], queue.Queue()
        threading.Thread(target=self._deliver, daemon=True).start()

    def close(self):
        self._outgoing.put(None)
        super().close()
        assert self.faults == [], self.faults

    def now(self):
        return datetime.now(UTC)

    def answer(self, request):
        self.requests.append(request)
        if self.interrupt:
            return self.interrupt.pop(0)
        for handler in self.routes:
            method, template, pattern = handler.route
            if method == request.method and (found := pattern.fullmatch(request.path.removeprefix(self.root))):
                try:
                    with self.lock:
                        response = self.refusal(request) or handler(request, *map(unquote, found.groups()))
                except KeyError:
                    response = Response(404, {"message": "Not Found"})
                except Exception:
                    self.faults.append(traceback.format_exc())
                    raise
                response = response if isinstance(response, Response) else Response(200, response)
                if (SPECS / self.kind / "openapi.json").exists() and template not in self.beyond_the_spec:
                    self.faults += _breaches(self.kind, template, request, response)
                return self.finish(request, response)
        self.faults.append(f"no such route: {request.method} {request.path}")
        return Response(404, {})

    def finish(self, request, response):
        return response

    def send_webhooks(self, scope, url, secret):
        if (url, secret) not in self._hooks:
            self._hooks.append((url, secret))

    def announce(self, payload, headers, signature):
        body = json.dumps(payload).encode()
        for url, secret in self._hooks:
            self._outgoing.put(
                (
                    url,
                    body,
                    {**headers, signature: "sha256=" + hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()},
                )
            )

    def _deliver(self):
        while delivery := self._outgoing.get():
            with suppress(httpx.TransportError):
                httpx.post(delivery[0], content=delivery[1], headers=delivery[2], trust_env=False, verify=False)


@cache
def _spec(kind):
    return json.loads((SPECS / kind / "openapi.json").read_text())


def _resolved(kind, node):
    while "$ref" in node:
        *_, group, name = node["$ref"].split("/")
        node = _spec(kind)["components"][group][name]
    return node


def _strict(node, *, whole, closed=True):
    """As JSON Schema, closed to unknown fields. A stand-in's reply may leave out what Forge does not read."""
    if isinstance(node, list):
        return [_strict(each, whole=whole, closed=closed) for each in node]
    if not isinstance(node, dict):
        return node
    schema = {
        key: value
        for key, value in node.items()
        if key in ("$ref", "type", "enum", "maxLength", "maximum", *["required"] * whole)
    }
    schema |= {
        "anyOf" if key == "oneOf" else key: _strict(node[key], whole=whole, closed=key != "allOf")
        for key in ("items", "oneOf", "anyOf", "allOf", "additionalProperties")
        if key in node
    }
    if "properties" in node:
        schema["properties"] = {name: _strict(each, whole=whole) for name, each in node["properties"].items()}
        schema.setdefault("additionalProperties", not closed)
    return {"anyOf": [schema, {"type": "null"}]} if node.get("nullable") else schema


@cache
def _components(kind, whole):
    return {
        "schemas": {name: _strict(each, whole=whole) for name, each in _spec(kind)["components"]["schemas"].items()}
    }


def _errors(kind, holder, value, *, whole):
    schema = _resolved(kind, holder).get("content", {}).get("application/json", {}).get("schema")
    if schema is None:
        return [] if value is None else ["a body where the spec has none"]
    return _errors_in_json(kind, json.dumps(schema), json.dumps(value), whole)


@lru_cache(maxsize=1000)
def _errors_in_json(kind, schema, value, whole):
    """Most replies are the same as an earlier one, and validation is slow."""
    validator = jsonschema.Draft4Validator(
        {"allOf": [_strict(json.loads(schema), whole=whole)], "components": _components(kind, whole)}
    )
    best = jsonschema.exceptions.best_match(validator.iter_errors(json.loads(value)))
    return [f"{best.json_path}: {best.message[:300]}"] if best else []


@cache
def _operations(kind):
    return {
        re.sub(r"\{\w+\}", "{}", path).removeprefix("/rest/api/3"): item for path, item in _spec(kind)["paths"].items()
    }


def _breaches(kind, template, request, response):
    operation = _operations(kind).get(re.sub(r"\{\w+\}", "{}", template), {}).get(request.method.lower())
    if operation is None:
        return [f"{request.method} {template} is not in the spec"]
    parameters = {
        each["name"]: _resolved(kind, each.get("schema", {}))
        for each in (_resolved(kind, each) for each in operation.get("parameters", ()))
    }
    found = [
        f"query {name}={value}"
        for name, value in request.query.items()
        if name not in parameters or value not in parameters[name].get("enum", [value])
    ]
    if request.body:
        found += _errors(kind, operation.get("requestBody", {}), request.json, whole=True)
    if response.status < 300:
        declared = operation["responses"].get(str(response.status))
        found += _errors(kind, declared, response.body, whole=False) if declared else [f"status {response.status}"]
    return [f"{request.method} {template}: {each}" for each in found]


@cache
def _document_validator():
    return jsonschema.Draft4Validator(json.loads((SPECS / "jira" / "adf-schema.json").read_text()))


def document_errors(document):
    return [each.message[:300] for each in _document_validator().iter_errors(document)] if SPECS.is_dir() else []
