"""Describes a tool's arguments to the model as a JSON schema, and validates what the model sends."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from common.text import storable
from contracts.conversation import Schema
from contracts.errors import ToolError
from contracts.ports.tools import Manifest, Parameter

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
        fields: dict[str, Any] = {}
        # Aliases, because a parameter may be called `json` or `copy`, as pydantic's own methods are.
        for index, (name, parameter) in enumerate(_parameters(manifest).items()):
            annotation = _TYPES[parameter.type]
            if parameter.type == "writable_path" and writable_paths:
                annotation = Literal.__getitem__(tuple(writable_paths))
            description = parameter.description.replace("{allowed_commands}", ", ".join(allowed_commands))
            default = ... if parameter.required else None
            fields[f"field_{index}"] = (annotation, Field(default, alias=name, description=description))
        config = ConfigDict(extra="forbid", allow_inf_nan=False)
        self._model: type[BaseModel] = create_model("Arguments", __config__=config, **fields)

    @property
    def json_schema(self) -> Schema:
        return schema_of(self._model)

    def validate(self, given: Mapping[str, Any]) -> Mapping[str, Any]:
        return validate_as(self._model, given).model_dump(by_alias=True, exclude_none=True)


def schema_of(model: type[BaseModel]) -> Schema:
    schema = model.model_json_schema()
    return _simplified(schema, schema.get("$defs", {}))


def decode_arguments(text: str) -> dict[str, Any]:
    """Nulls are dropped, because strict modes make the model send one for each argument that it leaves out."""
    try:
        given = json.loads(text or "{}")
        json.dumps(given, ensure_ascii=False).encode()  # fails on a lone surrogate
    except (ValueError, RecursionError) as error:
        raise ToolError(f"The arguments are not valid JSON: {error}") from None
    if not isinstance(given, dict):
        raise ToolError("The arguments must be a JSON object.")
    return {name: value for name, value in given.items() if value is not None}


def validate_as(model: type[BaseModel], given: Mapping[str, Any]) -> BaseModel:
    try:
        return model.model_validate(given)
    except ValidationError as error:
        problems = [f"{'.'.join(map(str, each['loc'])) or 'arguments'}: {each['msg']}" for each in error.errors()]
        raise ToolError(storable(f"Wrong arguments. {'; '.join(problems[:10])}")) from None


def _parameters(manifest: Manifest) -> dict[str, Parameter]:
    typed = manifest.parameters is not None
    parameters = {}
    if manifest.input_description or not typed:
        parameters["input"] = Parameter(type="string", description=manifest.input_description or "The input.")
    if not typed:
        description = f"{manifest.payload_description or 'Further data.'} Write it as JSON."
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
