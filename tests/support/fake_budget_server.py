"""A fake llama-server with a budget sampler and a /completion route, whose tokens are bytes.

tests/runner/worker/branching/test_llama_branches.py checks branching against the real sampler.
"""

from contextlib import contextmanager

from support.fake_server import Handler, is_thinking, make_error, run_fake_server

START_TAG, END_TAG = b"<think>", b"</think>"


def generate_reply(thinking, budget, message):
    """Return the bytes of a reply, whose answer states the length of its thinking block."""
    thinking = f"\n{thinking}\n".encode()
    if budget is not None:
        # A byte alone is a whole character only if it is ASCII.
        counts = (count for count in range(budget, len(thinking) + 1) if not count or thinking[count - 1] < 128)
        cut_index = next(counts, None)
        thinking = thinking if cut_index is None else thinking[:cut_index] + message.encode()
    return START_TAG + thinking + END_TAG + generate_answer(thinking)


def generate_answer(thinking):
    return b"\n\nAfter %d: Answer: 4" % len(thinking)


class BudgetHandler(Handler):
    def handle_post(self, body):
        if self.path == "/tokenize":
            self.send_json(200, {"tokens": list(body["content"].encode())})
        elif self.path == "/detokenize":
            self.send_json(200, {"content": bytes(body["tokens"]).decode(errors="replace")})
        elif self.path == "/completion":
            self.send_branch(body)
        elif self.path == "/v1/chat/completions" and "What is" in str(body) and not self.is_probe(body):
            self.send_chat_reply(body)
        else:
            super().handle_post(body)

    def is_probe(self, body):
        return body.get("ignore_eos") or not is_thinking(body) or "37 times 43" in str(body)

    def send_branch(self, body):
        self.server.branch_requests.append(body)
        if self.server.rejects_branches:
            self.send_json(*make_error("rejected", 400))
            return
        answer = generate_answer(bytes(body["prompt"]).rpartition(START_TAG)[2].removesuffix(END_TAG))
        token_count = min(len(answer) + 1, body["n_predict"])
        ending = {"stop_type": "eos" if token_count > len(answer) else "limit", "tokens_predicted": token_count}
        events = [{"content": answer[:token_count].decode(), "stop": False}, {"content": "", "stop": True} | ending]
        self.stream_events(events, is_buffered=True)

    def send_chat_reply(self, body):
        budget, message = body.get("thinking_budget_tokens"), body.get("reasoning_budget_message")
        reply = generate_reply(self.server.get_thinking(body), budget, message)
        token_count, prompt_count = min(len(reply) + 1, body["max_tokens"]), len(self.render_prompt(body).encode())
        text = reply[:token_count].decode(errors="ignore").removeprefix("<think>").removeprefix("\n")
        reasoning, _, content = text.partition("</think>")
        parts = {"reasoning_content": reasoning if reasoning.strip() else "", "content": content.lstrip("\n")}
        usage = {"prompt_tokens": prompt_count, "completion_tokens": token_count}
        if body.get("verbose"):
            verbose_fields = {"tokens": list(reply[:token_count])}
            self.send_json(200, {"choices": [{"message": parts}], "usage": usage, "__verbose": verbose_fields})
            return
        self.server.question_requests.append(body)
        usage["completion_tokens"] += self.server.extra_token_count
        choice = {"delta": parts, "finish_reason": "stop" if token_count > len(reply) else "length"}
        self.stream_events([{"choices": [choice], "usage": usage}], is_buffered=True)


@contextmanager
def run_budget_server(get_thinking):
    """Serve replies whose unlimited thinking is `get_thinking(body)`."""
    with run_fake_server() as server:
        server.RequestHandlerClass, server.get_thinking = BudgetHandler, get_thinking
        server.branch_requests, server.rejects_branches, server.extra_token_count = [], False, 0
        yield server
