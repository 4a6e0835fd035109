"""A loopback server that speaks the wire formats of OpenAI's and Anthropic's chat APIs."""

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

    def answer(self, output, *, usage=CACHED, tool=0):
        """A dict is sent as a call of an output tool; text is sent as prose."""
        self._replies.append(lambda request: _completion(request, output, usage, tool))

    def refuse(self, status, code, headers=None):
        body = {"error": {"message": f"refused: {code}", "type": code, "code": code}}
        self._replies.append(lambda _: Reply(status, body, headers or {}))

    def handle(self, request):
        if request.path not in ("/v1/chat/completions", "/v1/messages"):
            return Reply(404, {"error": {"message": f"no {request.path}"}})
        reply = self._replies.popleft() if len(self._replies) > 1 else self._replies[0]
        return reply(request)


def _completion(request, output, usage, tool):
    body = {"id": "reply-1", "model": request.body["model"]} | ({"usage": usage} if usage else {})
    if request.path == "/v1/messages":
        return _streamed_message(body, output)
    if isinstance(output, str):
        message, finish = {"content": output}, "stop"
    else:
        offered = request.body["tools"][tool]
        function = {"name": offered["function"]["name"], "arguments": json.dumps(output)}
        call = {"id": "call-1", "type": "function", "function": function}
        message, finish = {"content": None, "tool_calls": [call]}, "tool_calls"
    choice = {"index": 0, "finish_reason": finish, "message": {"role": "assistant", **message}}
    return Reply(200, body | {"object": "chat.completion", "created": 1, "choices": [choice]})


def _streamed_message(body, output):
    """Anthropic's structured output is JSON in a text block."""
    text = {"type": "text_delta", "text": json.dumps(output)}
    events = {
        "message_start": {
            "message": body | {"type": "message", "role": "assistant", "content": []}
        },
        "content_block_start": {"index": 0, "content_block": {"type": "text", "text": ""}},
        "content_block_delta": {"index": 0, "delta": text},
        "content_block_stop": {"index": 0},
        "message_delta": {"delta": {"stop_reason": "end_turn"}, "usage": body["usage"]},
        "message_stop": {},
    }
    stream = "".join(
        f"event: {name}\ndata: {json.dumps({'type': name} | data)}\n\n"
        for name, data in events.items()
    )
    return Reply(200, stream.encode(), {"Content-Type": "text/event-stream"})
