"""Describes a tool's arguments to the model as a JSON schema, and validates what the model sends."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from functools import lru_cache
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from common.parsers.json_text import parse_loosely
from common.text import storable
from contracts.conversation import Schema
from contracts.errors import ToolError
from contracts.ports.agent.tools import Manifest, Parameter

AS_JSON = "Write it as JSON."
CACHED_MODELS = 256  # every conversation needs the same few, and building one takes milliseconds
_TYPES: dict[str, Any] = {
    "string": str,
    "integer": int,
    "number": float,
    "boolean": bool,
    "strings": list[str],
    "writable_path": str,
}


class ManifestArguments:
    """The `ArgumentSchema` of a plugin's manifest."""

    def __init__(
        self, manifest: Manifest, allowed_commands: Sequence[str], writable_paths: Sequence[str] | None
    ) -> None:
        parameters = tuple(_parameters(manifest).items())
        self._model = _model_of(parameters, tuple(allowed_commands), tuple(writable_paths or ()))

    @property
    def json_schema(self) -> Schema:
        return schema_of(self._model)

    def validate(self, given: Mapping[str, Any]) -> Mapping[str, Any]:
        return validate_as(self._model, given).model_dump(by_alias=True, exclude_none=True)


@lru_cache(CACHED_MODELS)
def _model_of(
    parameters: tuple[tuple[str, Parameter], ...], allowed_commands: tuple[str, ...], writable_paths: tuple[str, ...]
) -> type[BaseModel]:
    fields: dict[str, Any] = {}
    # Aliases, because a parameter may be called `json` or `copy`, as pydantic's own methods are.
    for index, (name, parameter) in enumerate(parameters):
        annotation = _TYPES[parameter.type]
        if parameter.type == "writable_path" and writable_paths:
            annotation = Literal.__getitem__(writable_paths)
        description = parameter.description.replace("{allowed_commands}", ", ".join(allowed_commands))
        default = ... if parameter.required else None
        fields[f"field_{index}"] = (annotation, Field(default, alias=name, description=description))
    config = ConfigDict(extra="forbid", allow_inf_nan=False)
    model: type[BaseModel] = create_model("Arguments", __config__=config, **fields)
    return model


def schema_of(model: type[BaseModel]) -> Schema:
    schema = deepcopy(_full_schema(model))
    return _simplified(schema, schema.get("$defs", {}))


@lru_cache(CACHED_MODELS)
def _full_schema(model: type[BaseModel]) -> Schema:
    return model.model_json_schema()


def decode_arguments(text: str) -> dict[str, Any]:
    """Nulls are dropped, because strict modes make the model send one for each argument that it leaves out."""
    try:
        given = parse_loosely(text.strip() or "{}")
        json.dumps(given, ensure_ascii=False).encode()  # fails on a lone surrogate
    except (ValueError, RecursionError) as error:
        raise ToolError(f"The arguments are not valid JSON: {error}") from None
    if not isinstance(given, dict):
        raise ToolError("The arguments must be a JSON object.")
    return {name: value for name, value in given.items() if value is not None}


def validate_as(model: type[BaseModel], given: Mapping[str, Any]) -> BaseModel:
    with suppress(ValidationError):
        return model.model_validate(given)
    try:
        return model.model_validate(as_meant(dict(given), schema_of(model)))
    except ValidationError as error:
        problems = [f"{'.'.join(map(str, each['loc'])) or 'arguments'}: {each['msg']}" for each in error.errors()]
        raise ToolError(storable(f"Wrong arguments. {'; '.join(problems[:10])}")) from None


def as_meant(value: Any, schema: Schema) -> Any:
    """Converts a value of the wrong type if it has only one reading. Pydantic reads numbers and booleans in strings."""
    match schema.get("type"), value:
        case "array" | "object", str() if value.lstrip().startswith(("[", "{")):
            with suppress(ValueError):
                parsed = parse_loosely(value)
                json.dumps(parsed, ensure_ascii=False).encode()  # fails on a lone surrogate
                return as_meant(parsed, schema)
        case "array", list():
            return [as_meant(item, schema.get("items", {})) for item in value]
        case "array", dict() | str() if isinstance(value, dict) or len(value.split()) == 1:
            return as_meant([value], schema)
        case "object", dict():
            return _properties_as_meant(value, schema)
        case "string", int() if not isinstance(value, bool):
            return str(value)
        case "string", dict() | list() if schema.get("description", "").endswith(AS_JSON):
            return json.dumps(value)
        case "string", str() if value not in schema.get("enum", [value]):
            matching = [choice for choice in schema["enum"] if choice.lower() == value.strip().lower()]
            return matching[0] if len(matching) == 1 else value
    return value


def _properties_as_meant(given: Mapping[str, Any], schema: Schema) -> dict[str, Any]:
    meant = {}
    for name, value in given.items():
        own = schema["properties"].get(name, {})
        is_free_text = own.get("type") == "string" and "enum" not in own
        is_empty = value is None or (value in ("", "null", "None") and not is_free_text)
        if not is_empty or name in schema["required"]:
            meant[name] = as_meant(value, own)
    return meant


def _parameters(manifest: Manifest) -> dict[str, Parameter]:
    typed = manifest.parameters is not None
    parameters = {}
    if manifest.input_description or not typed:
        parameters["input"] = Parameter(type="string", description=manifest.input_description or "The input.")
    if not typed:
        description = f"{manifest.payload_description or 'Further data.'} {AS_JSON}"
        parameters["payload"] = Parameter(type="string", description=description, required=False)
    return parameters | dict(manifest.parameters or {})


def _simplified(schema: Schema, definitions: Schema) -> Schema:
    """The subset that every provider's strict mode takes."""
    inner: Schema = next((choice for choice in schema.get("anyOf", ()) if choice != {"type": "null"}), {})
    schema = inner | schema
    if reference := schema.get("$ref"):
        schema = definitions[reference.rpartition("/")[2]] | schema
    simple = {key: schema[key] for key in ("type", "description", "enum") if key in schema}
    if "const" in schema:
        simple["enum"] = [schema["const"]]
    if "items" in schema:
        simple["items"] = _simplified(schema["items"], definitions)
    if schema.get("type") == "object":
        simple.pop("description", None)
        properties = {name: _simplified(each, definitions) for name, each in schema["properties"].items()}
        simple |= {"properties": properties, "required": schema.get("required", []), "additionalProperties": False}
    return simple
