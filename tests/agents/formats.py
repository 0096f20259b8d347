"""The server side of each wire format: request validation and canned responses. It shares no code with the adapters."""

import base64
import binascii
import json
import re
from dataclasses import dataclass, field, replace

SIGNATURES = {"image/png": b"\x89PNG", "image/jpeg": b"\xff\xd8\xff", "image/webp": b"RIFF", "image/gif": b"GIF8"}
EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
INPUT_TOKENS, OUTPUT_TOKENS = 100, 20
OPENAI_BANNED_KEYWORDS = "allOf oneOf not if then else dependentRequired dependentSchemas uniqueItems contains default"
CLAUDE_BANNED_KEYWORDS = (
    "oneOf not minimum maximum exclusiveMinimum exclusiveMaximum minLength maxLength maxItems uniqueItems"
)
ROLES = ("system", "user", "assistant")


class RequestRejectedError(Exception):
    def __init__(self, message, status=400):
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class ParsedTurn:
    role: str
    text: str
    images: tuple[bytes, ...] = ()
    calls: tuple[str, ...] = ()
    results: tuple[str, ...] = ()
    ids: tuple = field(default=(), compare=False)


class ToolCallReply:
    """A reply that calls the tools `names`, each with `arguments`, accompanied by `text`."""

    def __init__(self, *names, text="", **arguments):
        self.names, self.text, self.arguments = names, text, arguments

    def __iter__(self):
        return ((f"call{index:05}", name, self.arguments) for index, name in enumerate(self.names))


@dataclass(frozen=True)
class CallPart:
    id: str | None
    name: str


@dataclass(frozen=True)
class ResultPart:
    id: str | None
    text: str


def require(condition, message):
    if not condition:
        raise RequestRejectedError(message)


def validate_fields(value, required, optional=""):
    require(isinstance(value, dict), f"Expected an object with {required}")
    for name in required.split():
        require(value.get(name) is not None, f"Missing required parameter: {name}")
    for name in value:
        require(name in f"{required} {optional}".split(), f"Unknown parameter: {name}")
    return value


def validate_text(value):
    require(isinstance(value, str), "Invalid parameter: expected a string")
    require(not re.search("[\ud800-\udfff]", value), "The request body is not valid JSON: lone surrogate")
    return value


def decode_image(data, media_type=None):
    try:
        image = base64.b64decode(data, validate=True)
    except binascii.Error, TypeError, ValueError:
        raise RequestRejectedError("The image is not valid base64") from None
    allowed = SIGNATURES.values() if media_type is None else [SIGNATURES.get(media_type, b"?")]
    require(image.startswith(tuple(allowed)), "The image does not match its media type")
    return image


def decode_image_url(url):
    head, _, data = url.partition(";base64,") if isinstance(url, str) else ("", "", "")
    require(head.startswith("data:"), "The image is not a data URL")
    return decode_image(data, head.removeprefix("data:"))


def parse_turn(role, content, parse_part, roles=("user", "assistant")):
    require(role in roles, f"Invalid parameter: role {role}")
    parts = [validate_text(content)] if isinstance(content, str) else [parse_part(part) for part in content]
    images = tuple(part for part in parts if isinstance(part, bytes))
    require(role == "user" or not images, "Only a user message may hold an image")
    text = "".join(part for part in parts if isinstance(part, str))
    calls, results = ([part for part in parts if isinstance(part, kind)] for kind in (CallPart, ResultPart))
    require(text or images or calls or results, "A message must not be empty")
    require(parts[: len(results)] == results, "Tool results must come first")
    names, outputs = tuple(call.name for call in calls), tuple(result.text for result in results)
    ids = tuple(part.id for part in calls + results)
    return ParsedTurn("assistant" if role == "model" else role, text, images, names, outputs, ids)


def keep_part(part):
    return part


def merge_turns(turns):
    """Merge consecutive `turns` of one role that form a single turn, and require a result for each call."""
    merged = []
    for turn in turns:
        last = merged[-1] if merged else None
        if last and last.role == turn.role and (last.calls or turn.calls or (last.results and not last.text)):
            merged[-1] = replace(
                last, **{name: value + vars(turn)[name] for name, value in vars(last).items() if name != "role"}
            )
        else:
            merged.append(turn)
    for before, after in zip([ParsedTurn("", ""), *merged], [*merged, ParsedTurn("", "")], strict=True):
        call_ids, result_ids = before.ids if before.calls else (), after.ids if after.results else ()
        require(call_ids == result_ids, "Invalid parameter: each tool call needs its result in the next message")
    return merged


def parse_tool(tool, schema_field, optional="", banned=OPENAI_BANNED_KEYWORDS, all_required=True, name_symbols="-"):
    validate_fields(tool, f"name description {schema_field}", optional)
    require(re.fullmatch(rf"[A-Za-z_][\w{name_symbols}]{{0,63}}", tool["name"], re.A), "Invalid tool name")
    schema = (
        validate_strict_schema(tool[schema_field], banned, all_required) if tool.get("strict") else tool[schema_field]
    )
    return {"name": tool["name"], "description": tool["description"], "parameters": schema}


def remove_breakpoint(part, name="cache_control", valid={"type": "ephemeral"}):  # noqa: B006
    require(part.get(name, valid) == valid, f"Invalid parameter: {name}")
    return {key: value for key, value in part.items() if key != name}


def validate_arguments(arguments):
    require(isinstance(arguments, dict), "Invalid parameter: a call's arguments must be an object")


def validate_strict_schema(schema, banned, all_required=True):
    for keyword in banned.split():
        require(keyword not in schema, f"Invalid schema: {keyword} is unsupported")
    if schema.get("type") == "object":
        require(schema.get("additionalProperties") is False, "Invalid schema: additionalProperties must be false")
        has_all_required = set(schema.get("required", ())) == set(schema["properties"])
        require(has_all_required or not all_required, "Invalid schema: every property must be required")
    subschemas = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values()]
    for child in [*subschemas, *schema.get("anyOf", ()), *filter(None, [schema.get("items")])]:
        validate_strict_schema(child, banned, all_required)
    return schema


def parse_openai_schema(constraint):
    require(re.fullmatch(r"[\w-]{1,64}", constraint["name"]), "Invalid schema name")
    require(constraint["schema"].get("type") == "object", "Invalid schema: the root must be an object")
    return (
        validate_strict_schema(constraint["schema"], OPENAI_BANNED_KEYWORDS)
        if constraint["strict"]
        else constraint["schema"]
    )


def split_system_prompt(turns):
    system, turns = (turns[0].text, turns[1:]) if turns and turns[0].role == "system" else ("", turns)
    require(all(turn.role != "system" for turn in turns), "Invalid parameter: the system message must come first")
    return system, turns


class ChatFormat:
    def __init__(self, extra_fields):
        self.extra_fields = extra_fields

    def parse_request(self, body):
        validate_fields(
            body, "model messages", f"temperature top_p response_format stream tools tool_choice {self.extra_fields}"
        )
        require(body.get("tool_choice", "auto") == "auto", "Invalid parameter: tool_choice")
        require(body.get("reasoning_effort", "low") in EFFORTS, "Invalid value for reasoning_effort")
        turns = merge_turns(map(self.parse_message, body["messages"]))
        schema = None
        if "response_format" in body:
            require(
                validate_fields(body["response_format"], "type json_schema")["type"] == "json_schema",
                "Bad response_format",
            )
            schema = parse_openai_schema(validate_fields(body["response_format"]["json_schema"], "name schema strict"))
        return *split_system_prompt(turns), schema

    def parse_tools(self, body):
        return [
            parse_tool(validate_fields(tool, "type function")["function"], "parameters", "strict")
            for tool in body.get("tools", ())
        ]

    def parse_message(self, message):
        if message["role"] == "tool":
            validate_fields(message, "role tool_call_id content")
            return parse_turn("user", [ResultPart(message["tool_call_id"], message["content"])], keep_part)
        echoed_fields = (
            "refusal reasoning reasoning_content reasoning_details" if message["role"] == "assistant" else ""
        )
        if "tool_calls" not in message:
            return parse_turn(
                message["role"],
                validate_fields(message, "role content", echoed_fields)["content"],
                self.parse_part,
                ROLES,
            )
        require(
            validate_fields(message, "role tool_calls", f"content {echoed_fields}")["tool_calls"],
            "tool_calls must not be empty",
        )
        for call in message["tool_calls"]:
            validate_arguments(
                json.loads(validate_fields(call, "id type function", "index extra_content")["function"]["arguments"])
            )
        calls = [CallPart(call["id"], call["function"]["name"]) for call in message["tool_calls"]]
        return parse_turn(message["role"], [message.get("content") or "", *calls], keep_part, ("assistant",))

    def calling(self, calls, model="m"):
        body = self.reply(calls.text or None, model, "tool_calls")
        body["choices"][0]["message"]["tool_calls"] = [
            {"id": call_id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
            for call_id, name, arguments in calls
        ]
        return body

    def parse_part(self, part):
        if "cache_control" in self.extra_fields:
            part = remove_breakpoint(part)
        if part["type"] == "image_url":
            return decode_image_url(
                validate_fields(validate_fields(part, "type image_url")["image_url"], "url", "detail")["url"]
            )
        require(part["type"] == "text", "Invalid parameter: content type")
        return validate_text(validate_fields(part, "type text")["text"])

    def reply(self, text, model="m", reason="stop"):
        message = {"role": "assistant", "content": text, "refusal": None}
        return {
            "id": "chatcmpl-1",
            "object": "chat.completion",
            "created": 1798000000,
            "model": model,
            "choices": [{"index": 0, "finish_reason": reason, "message": message}],
            "usage": {
                "prompt_tokens": INPUT_TOKENS,
                "completion_tokens": OUTPUT_TOKENS,
                "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
            },
        }

    def error(self, status, message):
        kind = {429: "rate_limit_error"}.get(status, "server_error" if status >= 500 else "invalid_request_error")
        return {"error": {"message": message, "type": kind, "param": None, "code": None}}


class ResponsesFormat:
    error = ChatFormat.error

    def parse_request(self, body):
        newer_fields = "stream tools tool_choice include service_tier prompt_cache_options"
        validate_fields(
            body, "model input", f"store instructions max_output_tokens reasoning text temperature top_p {newer_fields}"
        )
        require(body.get("tool_choice", "auto") == "auto", "Invalid parameter: tool_choice")
        require(body.get("max_output_tokens", 16) >= 16, "Invalid max_output_tokens: below the minimum of 16")
        if "reasoning" in body:
            require(
                validate_fields(body["reasoning"], "", "effort summary").get("effort", "low") in EFFORTS,
                "Invalid value for reasoning.effort",
            )
        is_reasoning = body.get("reasoning", {}).get("effort") != "none"
        require(not (is_reasoning and "temperature" in body), "Unsupported parameter: 'temperature'")
        turns = merge_turns(self.parse_message(item) for item in body["input"] if item.get("type") != "reasoning")
        for before, item in zip([{}, *body["input"]], body["input"], strict=False):
            require(item.get("type") != "reasoning" or item.get("encrypted_content"), "Item with this id not found")
            is_orphan = "id" in item and item["type"] != "reasoning" and "id" not in before
            require(not is_orphan, "Item was provided without its required 'reasoning' item")
        schema = None
        if "text" in body:
            constraint = validate_fields(validate_fields(body["text"], "format")["format"], "type name schema strict")
            require(constraint["type"] == "json_schema", "Invalid text.format")
            schema = parse_openai_schema(constraint)
        return validate_text(body.get("instructions", "")), turns, schema

    def parse_tools(self, body):
        return [parse_tool(tool, "parameters", "type strict") for tool in body.get("tools", ())]

    def parse_message(self, item):
        if item.get("type") == "function_call":
            validate_fields(item, "type call_id name arguments", "id status")
            return parse_turn("assistant", [CallPart(item["call_id"], item["name"])], keep_part)
        if item.get("type") == "function_call_output":
            return parse_turn(
                "user", [ResultPart(validate_fields(item, "type call_id output")["call_id"], item["output"])], keep_part
            )
        return parse_turn(
            item["role"], validate_fields(item, "role content", "type id status phase")["content"], self.parse_part
        )

    def calling(self, calls, model="m"):
        body = self.reply(calls.text, model)
        reasoning, message = body["output"]
        body["output"] = [reasoning | {"encrypted_content": "c2ln"}]
        body["output"] += [message | {"phase": "commentary"}] if calls.text else []
        body["output"] += [
            {
                "type": "function_call",
                "id": f"fc_{call_id}",
                "call_id": call_id,
                "name": name,
                "arguments": json.dumps(arguments),
            }
            for call_id, name, arguments in calls
        ]
        return body

    def parse_part(self, part):
        part = remove_breakpoint(part, "prompt_cache_breakpoint", {"mode": "explicit"})
        if part["type"] in ("output_text", "refusal"):
            return validate_text(part.get("text") or part["refusal"])
        if part["type"] == "input_image":
            return decode_image_url(validate_fields(part, "type image_url", "detail")["image_url"])
        require(part["type"] == "input_text", "Invalid parameter: content type")
        return validate_text(validate_fields(part, "type text")["text"])

    def reply(self, text, model="m", reason="completed"):
        content = [{"type": "output_text", "text": text, "annotations": []}]
        return {
            "id": "resp_1",
            "object": "response",
            "created_at": 1798000000,
            "model": model,
            "status": reason,
            "error": None,
            "output": [
                {"type": "reasoning", "id": "rs_1", "summary": []},
                {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": content},
            ],
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": {
                "input_tokens": INPUT_TOKENS,
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens": OUTPUT_TOKENS,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
            },
        }


class AnthropicFormat:
    def parse_request(self, body):
        validate_fields(
            body, "model max_tokens messages", "system output_config stream tools tool_choice thinking cache_control"
        )
        require(body.get("tool_choice", {"type": "auto"})["type"] == "auto", "tool_choice: not supported with thinking")
        config = validate_fields(body.get("output_config", {}), "", "effort format")
        require(config.get("effort", "low") in EFFORTS[2:], "output_config.effort: invalid value")
        turns = merge_turns(
            parse_turn(message["role"], validate_fields(message, "role content")["content"], self.parse_part)
            for message in body["messages"]
        )
        require(turns and turns[-1].role == "user", "This model does not support a prefilled assistant message")
        schema = None
        if "format" in config:
            require(
                validate_fields(config["format"], "type schema")["type"] == "json_schema",
                "output_config.format: bad type",
            )
            schema = validate_strict_schema(config["format"]["schema"], CLAUDE_BANNED_KEYWORDS, False)
        system = body.get("system", "")
        return (
            "".join(map(self.parse_part, system)) if isinstance(system, list) else validate_text(system),
            turns,
            schema,
        )

    def parse_tools(self, body):
        return [
            parse_tool(tool, "input_schema", "strict", CLAUDE_BANNED_KEYWORDS, False) for tool in body.get("tools", ())
        ]

    def calling(self, calls, model="m"):
        body = self.reply(calls.text, model, "tool_use")
        body["content"] = body["content"][: 2 if calls.text else 1]
        body["content"] += [
            {"type": "tool_use", "id": call_id, "name": name, "input": arguments} for call_id, name, arguments in calls
        ]
        return body

    def parse_part(self, part):
        part = remove_breakpoint(part)
        if part["type"] == "thinking":
            require(part.get("signature") == "c2ln", "Invalid signature in thinking block")
            return ""
        if part["type"] == "tool_use":
            validate_arguments(validate_fields(part, "type id name input")["input"])
            return CallPart(part["id"], part["name"])
        if part["type"] == "tool_result":
            return ResultPart(validate_fields(part, "type tool_use_id content")["tool_use_id"], part["content"])
        if part["type"] == "image":
            source = validate_fields(validate_fields(part, "type source")["source"], "type media_type data")
            require(source["type"] == "base64", "Invalid image source")
            return decode_image(source["data"], source["media_type"])
        require(
            part["type"] == "text" and validate_text(validate_fields(part, "type text")["text"]),
            "Text blocks must be non-empty",
        )
        return part["text"]

    def reply(self, text, model="m", reason="end_turn"):
        return {
            "id": "msg_1",
            "type": "message",
            "role": "assistant",
            "model": model,
            "content": [{"type": "thinking", "thinking": "Push?", "signature": "c2ln"}, {"type": "text", "text": text}],
            "stop_reason": reason,
            "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS},
        }

    def error(self, status, message):
        kinds = {400: "invalid_request", 401: "authentication", 404: "not_found", 429: "rate_limit", 529: "overloaded"}
        error = {"type": f"{kinds.get(status, 'api')}_error", "message": message}
        return {"type": "error", "error": error, "request_id": "req_1"}


class GeminiFormat:
    def parse_request(self, body):
        validate_fields(body, "contents", "systemInstruction generationConfig tools toolConfig serviceTier")
        allowed = "maxOutputTokens temperature responseMimeType responseJsonSchema thinkingConfig"
        config = validate_fields(body.get("generationConfig", {}), "", allowed)
        if "thinkingConfig" in config:
            thinking = validate_fields(
                config["thinkingConfig"], "", "thinkingLevel thinking_level includeThoughts include_thoughts"
            )
            level = thinking.get("thinkingLevel") or thinking.get("thinking_level", "LOW")
            require(level in ("MINIMAL", "LOW", "MEDIUM", "HIGH", "XHIGH"), "Invalid value at thinking_level")
        schema = config.get("responseJsonSchema")
        require(
            schema is None or config.get("responseMimeType") == "application/json", "A schema needs a JSON mime type"
        )
        system = validate_fields(body.get("systemInstruction", {"parts": []}), "parts", "role")["parts"]
        contents = [validate_fields(content, "role parts") for content in body["contents"]]
        turns = merge_turns(
            parse_turn(content["role"], list(content["parts"]), self.parse_part, ("user", "model"))
            for content in contents
        )
        for content in contents:
            first_call = next((part for part in content["parts"] if "functionCall" in part), None)
            require(
                not first_call or first_call.get("thoughtSignature") == "c2ln",
                "Function call is missing a thought_signature",
            )
        return "".join(map(self.parse_part, system)), turns, schema

    def parse_tools(self, body):
        declarations = [tool for group in body.get("tools", ()) for tool in group["functionDeclarations"]]
        normalised = json.dumps(declarations).replace("parameters_json_schema", "parametersJsonSchema")
        return [parse_tool(tool, "parametersJsonSchema", name_symbols=".:-") for tool in json.loads(normalised)]

    def calling(self, calls, model="m"):
        body = self.reply(calls.text, model)
        content = body["candidates"][0]["content"]
        call_parts = [
            {"functionCall": {"id": call_id, "name": name, "args": arguments}} for call_id, name, arguments in calls
        ]
        call_parts[0]["thoughtSignature"] = "c2ln"
        content["parts"] = content["parts"][: 2 if calls.text else 1] + call_parts
        return body

    def parse_part(self, part):
        if part.get("thought"):
            return ""
        if "functionCall" in part:
            call = validate_fields(
                validate_fields(part, "functionCall", "thoughtSignature")["functionCall"], "name", "id args"
            )
            return CallPart(call.get("id"), call["name"])
        if "functionResponse" in part:
            result = validate_fields(part["functionResponse"], "name response", "id")
            return ResultPart(result.get("id"), result["response"]["output"])
        if "inlineData" not in part:
            return validate_text(validate_fields(part, "text", "thoughtSignature")["text"])
        blob = validate_fields(validate_fields(part, "inlineData")["inlineData"], "data", "mimeType mime_type")
        # Protocol buffers take either spelling of a name and either base64 alphabet.
        data = blob["data"].replace("-", "+").replace("_", "/")
        return decode_image(data, blob.get("mimeType") or blob["mime_type"])

    def reply(self, text, model="m", reason="STOP"):
        parts = [{"text": "Push?", "thought": True}, {"text": text}]
        return {
            "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": reason, "index": 0}],
            "usageMetadata": {
                "promptTokenCount": INPUT_TOKENS,
                "candidatesTokenCount": OUTPUT_TOKENS,
                "totalTokenCount": INPUT_TOKENS + OUTPUT_TOKENS,
            },
            "modelVersion": model,
            "responseId": "r1",
        }

    def error(self, status, message):
        names = {400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 404: "NOT_FOUND", 429: "RESOURCE_EXHAUSTED"}
        return {"error": {"code": status, "message": message, "status": names.get(status, "INTERNAL")}}


class OllamaFormat:
    """Stricter than the real one, which ignores unknown fields and streams unless it is told not to."""

    def parse_request(self, body):
        validate_fields(body, "model messages stream", "format think options truncate shift tools")
        require(body["stream"] is False, "This parameter must be false: stream")
        require(body.get("think", True) in (True, False, "low", "medium", "high"), "invalid think value")
        validate_fields(body.get("options", {}), "", "num_ctx num_predict temperature")
        return *split_system_prompt(merge_turns(map(self.parse_message, body["messages"]))), body.get("format")

    def parse_tools(self, body):
        declarations = body.get("tools", ())
        return [parse_tool(validate_fields(tool, "type function")["function"], "parameters") for tool in declarations]

    def parse_message(self, message):
        if message["role"] == "tool":
            return parse_turn(
                "user",
                [ResultPart(None, validate_fields(message, "role tool_name content", "tool_call_id")["content"])],
                keep_part,
            )
        validate_fields(message, "role", "content images thinking tool_calls")
        calls = [call["function"] for call in message.get("tool_calls", ())]
        for call in calls:
            validate_arguments(call["arguments"])
        parts = [validate_text(message.get("content", "")), *map(decode_image, message.get("images", ()))]
        return parse_turn(message["role"], parts + [CallPart(None, call["name"]) for call in calls], keep_part, ROLES)

    def calling(self, calls, model="m"):
        body = self.reply(calls.text, model)
        body["message"]["tool_calls"] = [
            {"function": {"name": name, "arguments": arguments}} for _, name, arguments in calls
        ]
        return body

    def reply(self, text, model="m", reason="stop"):
        return {
            "model": model,
            "created_at": "2026-12-25T10:00:00Z",
            "message": {"role": "assistant", "content": text, "thinking": "Push?"},
            "done": True,
            "done_reason": reason,
            "prompt_eval_count": INPUT_TOKENS,
            "eval_count": OUTPUT_TOKENS,
        }

    def error(self, status, message):
        return {"error": message}
