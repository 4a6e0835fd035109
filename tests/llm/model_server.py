"""A loopback server that speaks OpenAI's two wire formats, and Anthropic's."""

import json
from collections import deque

from tests.cadence.loopback import Loopback, Reply

CACHED = {
    "prompt_tokens": 1200,
    "completion_tokens": 30,
    "total_tokens": 1230,
    "prompt_tokens_details": {"cached_tokens": 1000},
}


class ModelServer(Loopback):
    """Gives its queued replies in order, and repeats the last."""

    def __init__(self):
        super().__init__()
        self._replies = deque()

    @property
    def environment(self):
        return {
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "ANTHROPIC_BASE_URL": self.url,
            "OPENAI_API_KEY": "test-key",
            "ANTHROPIC_API_KEY": "test-key",
        }

    def answer(self, output, *, usage=CACHED, tool=0):
        """A dict is sent as the structured output; text is sent as prose."""
        self.reply(lambda request: answer(request, output, usage, tool))

    def call(self, *calls):
        """Each call is a tool's name and its arguments."""
        self.reply(lambda request: respond(request, calls))

    def refuse(self, status, code, headers=None):
        body = {"error": {"message": f"refused: {code}", "type": code, "code": code}}
        self.reply(lambda _: Reply(status, body, headers or {}))

    def reply(self, function):
        self._replies.append(function)

    def handle(self, request):
        if request.path not in _FORMATS:
            return Reply(404, {"error": {"message": f"no {request.path}"}})
        reply = self._replies.popleft() if len(self._replies) > 1 else self._replies[0]
        return reply(request)


def tool_results(request):
    """What a chat completion request says that tools have returned."""
    return [each["content"] for each in request.body["messages"] if each["role"] == "tool"]


def answer(request, output, usage=CACHED, tool=0):
    names = [each.get("function", each)["name"] for each in request.body.get("tools", ())]
    offered = [name for name in names if name.startswith("final_result")]
    if isinstance(output, dict) and offered:
        return respond(request, [(offered[tool], output)], usage=usage)
    return respond(request, (), output if isinstance(output, str) else json.dumps(output), usage)


def respond(request, calls, text=None, usage=CACHED):
    """Like many a small server, it gives the same call ids in every response."""
    numbered = [(f"call-{n}", name, json.dumps(args)) for n, (name, args) in enumerate(calls)]
    body = {"id": "reply-1", "model": request.body["model"]}
    return _FORMATS[request.path](request, body, numbered, text, usage)


def _completion(request, body, calls, text, usage):
    message = {"role": "assistant", "content": text}
    if calls:
        message["tool_calls"] = [
            {
                "index": n,
                "id": id,
                "type": "function",
                "function": {"name": name, "arguments": args},
            }
            for n, (id, name, args) in enumerate(calls)
        ]
    choice = {"index": 0, "finish_reason": "tool_calls" if calls else "stop"}
    body |= {"created": 1} | ({"usage": usage} if usage else {})
    if request.body.get("stream"):
        chunk = body | {"object": "chat.completion.chunk", "choices": [choice | {"delta": message}]}
        return _stream(f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n")
    return Reply(
        200, body | {"object": "chat.completion", "choices": [choice | {"message": message}]}
    )


def _response(request, body, calls, text, usage):
    output = [
        {"type": "function_call", "id": f"fc-{id}", "call_id": id, "name": name, "arguments": args}
        for id, name, args in calls
    ]
    if text:
        content = [{"type": "output_text", "text": text, "annotations": []}]
        output.append({"type": "message", "id": "m", "role": "assistant", "content": content})
    counts = {
        "input_tokens": usage["prompt_tokens"],
        "input_tokens_details": usage["prompt_tokens_details"],
        "output_tokens": usage["completion_tokens"],
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": usage["total_tokens"],
    }
    rest = {"object": "response", "created_at": 1, "status": "completed"}
    return Reply(200, body | rest | {"output": output, "usage": counts})


def _message(request, body, calls, text, usage):
    if usage is CACHED:
        usage = {"input_tokens": 200, "output_tokens": 30, "cache_read_input_tokens": 1000}
    body |= {"type": "message", "role": "assistant", "content": [], "usage": usage}
    stop = {"stop_reason": "tool_use" if calls else "end_turn"}
    blocks = [
        ({"type": "tool_use", "id": id, "name": name, "input": json.loads(args)}, args)
        for id, name, args in calls
    ] or [({"type": "text", "text": text}, text)]
    if not request.body.get("stream"):
        return Reply(200, body | stop | {"content": [block for block, _ in blocks]})
    events = [("message_start", {"message": body})]
    for index, (block, content) in enumerate(blocks):
        if calls:
            empty, delta = {"input": {}}, {"type": "input_json_delta", "partial_json": content}
        else:
            empty, delta = {"text": ""}, {"type": "text_delta", "text": content}
        events += [
            ("content_block_start", {"index": index, "content_block": block | empty}),
            ("content_block_delta", {"index": index, "delta": delta}),
            ("content_block_stop", {"index": index}),
        ]
    events += [("message_delta", {"delta": stop, "usage": usage}), ("message_stop", {})]
    return _stream(
        "".join(
            f"event: {name}\ndata: {json.dumps({'type': name} | data)}\n\n" for name, data in events
        )
    )


def _stream(text):
    return Reply(200, text.encode(), {"Content-Type": "text/event-stream"})


_FORMATS = {
    "/v1/chat/completions": _completion,
    "/v1/responses": _response,
    "/v1/messages": _message,
}
