"""Contract tests for the client, run against both the real llama-server and the fake."""

import asyncio

import pytest
from support.fake_server import make_reply, run_fake_server
from support.helpers import run_llama_server

from thinkworth.runner.errors import UserError
from thinkworth.runner.llama.client.connection import Connection
from thinkworth.runner.llama.client.endpoint import Server
from thinkworth.runner.llama.client.stream import RequestFailedError
from thinkworth.runner.worker.timing.samples import parse_sample

API_KEY = "a-test-key"


@pytest.fixture(scope="module", params=["real", "fake"])
def server(request):
    if request.param == "fake":
        with run_fake_server(
            lambda body: make_reply("One two three four five six seven"), slots=2, context=256, key=API_KEY
        ) as fake_server:
            yield Server(fake_server.url, API_KEY)
    else:
        binary, model = request.getfixturevalue("llama_binary"), request.getfixturevalue("small_model")
        with run_llama_server(binary, model, "-np", 2, "-c", 512, "--api-key", API_KEY) as url:
            yield Server(url, API_KEY)


def build_request(text, max_tokens):
    return {"messages": [{"role": "user", "content": text}], "max_tokens": max_tokens, "temperature": 0}


def call_with_connection(server, method, *args):
    async def connect_and_call():
        async with Connection(server) as client:
            return await method(client, *args)

    return asyncio.run(connect_and_call())


def test_properties_report_context_per_slot(server):
    properties = server.fetch_properties()
    assert (properties.slots, properties.context) == (2, 256)
    assert "<|im_start|>" in properties.chat_template
    assert properties.model_path.endswith(".gguf")


def test_properties_require_api_key_but_health_does_not(server):
    unauthorized_server = Server(server.url, "another")
    assert unauthorized_server.send_request("/health").is_success
    with pytest.raises(UserError, match="THINKWORTH_SERVER_KEY"):
        unauthorized_server.fetch_properties()


def test_reply_stops_at_max_tokens_and_reports_usage(server):
    reply = call_with_connection(
        server, Connection.stream_completion, build_request("Count from one to twenty in words.", 4)
    )
    assert (reply.finish_reason, reply.usage["completion_tokens"]) == ("length", 4)
    assert reply.timings["prompt_n"] + reply.timings["cache_n"] == reply.usage["prompt_tokens"]
    assert reply.content.strip()
    assert reply.first_token_ms <= reply.get_arrival_ms(len(reply.content) - 1) <= reply.total_ms


def test_context_overflow_is_permanent_error(server):
    with pytest.raises(
        RequestFailedError, match=r"longer than the context: \d+ tokens, where the server holds 256"
    ) as exc_info:
        call_with_connection(server, Connection.stream_completion, build_request("word " * 400, 4))
    assert exc_info.value.is_permanent


def test_server_renders_prompt_and_counts_tokens(server):
    assert call_with_connection(server, Connection.render_prompt, build_request("Hello", 4)).endswith(
        "user\nHello<|im_end|>\n<|im_start|>assistant\n"
    )
    assert call_with_connection(server, Connection.count_tokens, "one two three") == 3


def test_request_succeeds_immediately_after_stream(server):
    async def stream_and_tokenize(client):
        return [
            await client.stream_completion(build_request("Hi", 1)) and await client.count_tokens("one")
            for _ in range(8)
        ]

    assert call_with_connection(server, stream_and_tokenize) == [1] * 8


def test_timing_sample_ignores_eos_and_prompt_cache(server):
    sample = build_request("Say yes.", 6) | {"ignore_eos": True, "cache_prompt": False, "timings_per_token": True}
    replies = [call_with_connection(server, Connection.stream_completion, sample) for _ in range(2)]
    assert [(completion.usage["completion_tokens"], completion.timings["cache_n"]) for completion in replies] == [
        (6, 0)
    ] * 2
    first_sample, second_sample = (parse_sample(reply, None, is_cold=True) for reply in replies)
    assert first_sample.depth == second_sample.depth
    assert first_sample.token_ms > 0 and second_sample.prompt_ms > 0


def test_non_streaming_reply_is_single_json_document(server):
    reply = server.send_request("/v1/chat/completions", build_request("Count from one to twenty in words.", 3)).json()
    assert (reply["choices"][0]["finish_reason"], reply["usage"]["completion_tokens"]) == ("length", 3)
    assert reply["choices"][0]["message"]["content"]
