"""OpenAPI for routes that read their own bodies, which FastAPI would buffer without limit or spool to disk."""

from typing import Any

from pydantic import BaseModel

from firstpose.server.schema import Problem

BINARY = {"type": "string", "format": "binary"}
PROBLEMS: dict[int | str, dict[str, Any]] = {
    status: {"model": Problem, "description": description}
    for status, description in {
        400: "The image, an option or the views are unusable; `detail` names the cause",
        401: "The token is missing or wrong",
        403: "The origin or host name is not allowed",
        408: "The upload took too long",
        413: "Too many bytes or pixels",
        503: "Too much work is waiting",
    }.items()
}


def described_input(options: type[BaseModel], files: dict[str, Any], raw: bool) -> dict[str, Any]:
    """Options in the query, and files as the raw body or as form fields."""
    schema = options.model_json_schema()
    parameters = []
    for name, field in schema["properties"].items():
        kind = field["anyOf"][0] if "anyOf" in field else field
        parameter = {"name": name, "in": "query", "description": field.get("description", "")}
        if "$ref" in kind:
            parameter["content"] = {"application/json": {"schema": schema["$defs"][kind["$ref"].rpartition("/")[2]]}}
        else:
            parameter["schema"] = kind
        parameters.append(parameter)
    content: dict[str, Any] = {
        "multipart/form-data": {"schema": {"type": "object", "properties": files, "required": [*files]}}
    }
    if raw:
        content["application/octet-stream"] = {"schema": BINARY}
    return {"parameters": parameters, "requestBody": {"required": True, "content": content}}
