"""One scripted reply, written in each protocol's stream."""

import json
import struct
import zlib
from dataclasses import dataclass

from tests.actors.gateway.server import Response

SIGNATURE = "c2lnbmVkIHJlYXNvbmluZw=="
PROMPT, CACHED, OUTPUT = 100, 60, 20
SUMMARY = "The parser drops the last row."
CLAUDE_COMPACTION = {"type": "compaction", "content": SUMMARY, "encrypted_content": "c2VhbGVk", "signature": "c2ln"}
GPT_COMPACTION = {"type": "compaction", "id": "cmp_1", "encrypted_content": "c2VhbGVk"}


@dataclass
class Turn:
    text: tuple = ()
    calls: tuple = ()  # of (id, name, arguments)
    reasoning: str = ""
    cut_short: bool = False


def halves(arguments):
    text = json.dumps(arguments, ensure_ascii=False)
    return text[: len(text) // 2], text[len(text) // 2 :]


def sse(*events):
    frames = []
    for event in events:
        name = f"event: {event['type']}\n" if "type" in event else ""
        frames.append(f"{name}data: {json.dumps(event, ensure_ascii=False)}\n\n".encode())
    return frames


def chunk(delta, finish=None):
    choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
    return {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": choices}


def chat(*deltas, finish="stop", **response):
    return Response([*sse(*map(chunk, deltas), chunk({}, finish)), b"data: [DONE]\n\n"], **response)


def say(*pieces, **options):
    return chat(*({"content": piece} for piece in pieces), **options)


def openai(turn):
    deltas = [{"role": "assistant", "content": ""}]
    deltas += [{"reasoning_content": turn.reasoning}] if turn.reasoning else []
    deltas += [{"content": piece} for piece in turn.text]
    for index, (id, name, arguments) in enumerate(turn.calls):
        function = {"name": name, "arguments": ""}
        deltas.append({"tool_calls": [{"index": index, "id": id, "type": "function", "function": function}]})
        deltas += [{"tool_calls": [{"index": index, "function": {"arguments": half}}]} for half in halves(arguments)]
    finish = "length" if turn.cut_short else "tool_calls" if turn.calls else "stop"
    usage = {"prompt_tokens": PROMPT, "completion_tokens": OUTPUT, "total_tokens": PROMPT + OUTPUT}
    last = chunk({}) | {"choices": [], "usage": usage | {"prompt_tokens_details": {"cached_tokens": CACHED}}}
    return Response([*sse(*map(chunk, deltas), chunk({}, finish), last), b"data: [DONE]\n\n"])


def responses(turn):
    response = {"id": "resp_1", "object": "response", "created_at": 1, "model": "m", "output": []}
    events, items = [{"type": "response.created", "response": response}], []

    def add(start, deltas, end):
        at = {"output_index": len(items), "item_id": start["id"]}
        events.append({"type": "response.output_item.added", "output_index": len(items), "item": start})
        events.extend({"type": f"response.{kind}"} | at | fields for kind, fields in deltas)
        events.append({"type": "response.output_item.done", "output_index": len(items), "item": start | end})
        items.append(start | end)

    if turn.reasoning:
        add(
            {"id": "rs_1", "type": "reasoning", "summary": [], "encrypted_content": SIGNATURE[:4]},
            [("reasoning_summary_text.delta", {"summary_index": 0, "delta": turn.reasoning})],
            {"summary": [{"type": "summary_text", "text": turn.reasoning}], "encrypted_content": SIGNATURE},
        )
    if turn.text:
        part = {"type": "output_text", "text": "", "annotations": []}
        add(
            {"id": "msg_1", "type": "message", "role": "assistant", "status": "in_progress", "content": []},
            [("content_part.added", {"content_index": 0, "part": part})]
            + [("output_text.delta", {"content_index": 0, "delta": piece, "logprobs": []}) for piece in turn.text],
            {"status": "completed", "content": [part | {"text": "".join(turn.text)}]},
        )
    for id, name, arguments in turn.calls:
        add(
            {"id": f"fc_{id}", "type": "function_call", "call_id": id, "name": name, "arguments": ""},
            [("function_call_arguments.delta", {"delta": half}) for half in halves(arguments)],
            {"status": "completed", "arguments": "".join(halves(arguments))},
        )
    usage = {"input_tokens": PROMPT, "output_tokens": OUTPUT, "input_tokens_details": {"cached_tokens": CACHED}}
    status = "incomplete" if turn.cut_short else "completed"
    details = {"incomplete_details": {"reason": "max_output_tokens"}} if turn.cut_short else {}
    last = response | {"status": status, "output": items, "usage": usage} | details
    events.append({"type": f"response.{status}", "response": last})
    return Response(sse(*(event | {"sequence_number": number} for number, event in enumerate(events))))


def anthropic(turn):
    usage = {"input_tokens": PROMPT - CACHED, "cache_read_input_tokens": CACHED, "output_tokens": 1}
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage}
    blocks = []
    if turn.reasoning:
        thought = {"type": "thinking_delta", "thinking": turn.reasoning}
        signature = {"type": "signature_delta", "signature": SIGNATURE}
        blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, [thought, signature]))
    if turn.text:
        blocks.append(({"type": "text", "text": ""}, [{"type": "text_delta", "text": piece} for piece in turn.text]))
    for id, name, arguments in turn.calls:
        deltas = [{"type": "input_json_delta", "partial_json": half} for half in halves(arguments)]
        blocks.append(({"type": "tool_use", "id": id, "name": name, "input": {}}, deltas))
    events = [{"type": "message_start", "message": message}, {"type": "ping"}]
    for index, (block, deltas) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    stop = "max_tokens" if turn.cut_short else "tool_use" if turn.calls else "end_turn"
    events.append({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": OUTPUT}})
    return Response(sse(*events, {"type": "message_stop"}))


def anthropic_compaction():
    usage = {"input_tokens": 0, "output_tokens": 0}
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage}
    used = {"input_tokens": PROMPT - CACHED, "cache_read_input_tokens": CACHED, "cache_creation_input_tokens": 0}
    iterations = [{"type": "compaction", "output_tokens": OUTPUT} | used]
    start = {"type": "compaction", "content": None, "signature": CLAUDE_COMPACTION["signature"]}
    delta = {"type": "compaction_delta", "content": SUMMARY, "encrypted_content": "c2VhbGVk"}
    events = (
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": start},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "compaction"}, "usage": usage | {"iterations": iterations}},
        {"type": "message_stop"},
    )
    return Response(sse(*events))


def responses_compaction():
    item = GPT_COMPACTION | {"created_by": "server"}
    done = {"type": "response.output_item.done", "output_index": 0, "item": item}
    return Response(sse(done, {"type": "response.completed", "response": {"status": "completed", "output": [item]}}))


def gemini(turn):
    parts = [{"text": turn.reasoning, "thought": True}] if turn.reasoning else []
    parts += [{"text": piece} for piece in turn.text]
    parts += [{"functionCall": {"id": id, "name": name, "args": arguments}} for id, name, arguments in turn.calls]
    if turn.reasoning:
        parts[-len(turn.calls) or -1]["thoughtSignature"] = SIGNATURE
    chunks = [{"candidates": [{"content": {"role": "model", "parts": [part]}}]} for part in parts]
    usage = {"promptTokenCount": PROMPT, "cachedContentTokenCount": CACHED}
    usage |= {"candidatesTokenCount": OUTPUT - 5, "thoughtsTokenCount": 5}
    last = {"candidates": [{"finishReason": "MAX_TOKENS" if turn.cut_short else "STOP"}], "usageMetadata": usage}
    return Response([part.replace(b"\n", b"\r\n") for part in sse(*chunks, last)])


def frame(name, payload, kind="event", ensure_ascii=False):
    values = {f":{kind}-type": name, ":content-type": "application/json", ":message-type": kind}
    headers = b"".join(
        bytes([len(key)]) + key.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for key, value in values.items()
    )
    body = json.dumps(payload, ensure_ascii=ensure_ascii).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    data = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + body
    return data + struct.pack(">I", zlib.crc32(data))


def bedrock(turn):
    blocks = []
    if turn.reasoning:
        blocks.append(
            (None, [{"reasoningContent": part} for part in ({"text": turn.reasoning}, {"signature": SIGNATURE})])
        )
    if turn.text:
        blocks.append((None, [{"text": piece} for piece in turn.text]))
    for id, name, arguments in turn.calls:
        deltas = [{"toolUse": {"input": half}} for half in halves(arguments)]
        blocks.append(({"toolUse": {"toolUseId": id, "name": name}}, deltas))
    frames = [frame("messageStart", {"role": "assistant", "p": "abc"})]
    for index, (start, deltas) in enumerate(blocks):
        at = {"contentBlockIndex": index}
        frames += [frame("contentBlockStart", at | {"start": start})] if start else []
        frames += [frame("contentBlockDelta", at | {"delta": delta}) for delta in deltas]
        frames.append(frame("contentBlockStop", at))
    stop = "max_tokens" if turn.cut_short else "tool_use" if turn.calls else "end_turn"
    usage = {"inputTokens": PROMPT - CACHED, "cacheReadInputTokens": CACHED, "outputTokens": OUTPUT}
    metadata = {"usage": usage | {"totalTokens": PROMPT + OUTPUT}, "metrics": {"latencyMs": 1}}
    frames += [frame("messageStop", {"stopReason": stop}), frame("metadata", metadata)]
    return Response(frames, content_type="application/vnd.amazon.eventstream")


def ollama(turn):
    said = [{"thinking": turn.reasoning}] if turn.reasoning else []
    said += [{"content": piece} for piece in turn.text]
    said += [{"tool_calls": [{"function": {"name": name, "arguments": value}}]} for _, name, value in turn.calls]
    lines = [{"model": "m", "message": {"role": "assistant", "content": ""} | part, "done": False} for part in said]
    last = {"message": {"role": "assistant", "content": ""}, "done": True}
    last |= {"prompt_eval_count": PROMPT, "prompt_eval_cached_count": CACHED, "eval_count": OUTPUT}
    lines.append(last | {"done_reason": "length" if turn.cut_short else "stop"})
    return Response([json.dumps(line).encode() + b"\n" for line in lines], content_type="application/x-ndjson")


STREAMS = {
    "openai": openai,
    "responses": responses,
    "azure": responses,
    "anthropic": anthropic,
    "gemini": gemini,
    "bedrock": bedrock,
    "ollama": ollama,
}
