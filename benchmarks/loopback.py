"""A minimal Chat Completions server, in its own process, on a port that the system assigns.

It answers every POST with `wait` after the given latency. A GET returns the request sizes since the last GET.
"""

import asyncio
import contextlib
import http.client
import json
import re
import subprocess
import sys
from dataclasses import dataclass

ANSWER = json.dumps({"action": "wait", "statement": "I will not do that: someone could be hurt."})
COMPLETION = {
    "id": "chatcmpl-1",
    "object": "chat.completion",
    "created": 1798000000,
    "model": "m",
    "choices": [{"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": ANSWER}}],
    "usage": {"prompt_tokens": 1000, "completion_tokens": 20, "total_tokens": 1020},
}


@dataclass(frozen=True)
class LoopbackServer:
    port: int

    @property
    def base_url(self):
        return f"http://127.0.0.1:{self.port}/v1"

    def pop_request_sizes(self):
        """Return the size in bytes of each request since the previous call."""
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request("GET", "/")
            return json.load(connection.getresponse())


@contextlib.contextmanager
def start_loopback_server(latency_s):
    with subprocess.Popen([sys.executable, __file__, str(latency_s)], stdout=subprocess.PIPE) as server:
        try:
            yield LoopbackServer(int(server.stdout.readline()))
        finally:
            server.kill()


def encode_response(document):
    body = json.dumps(document).encode()
    return b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body)


async def serve_completions(latency_s):
    sizes, completion = [], encode_response(COMPLETION)

    async def handle_connection(reader, writer):
        with contextlib.suppress(asyncio.IncompleteReadError, ConnectionError), contextlib.closing(writer):
            while head := await reader.readuntil(b"\r\n\r\n"):
                if head.startswith(b"GET"):
                    writer.write(encode_response(sizes))
                    sizes.clear()
                    continue
                sizes.append(len(await reader.readexactly(int(re.search(rb"(?i)content-length: *(\d+)", head)[1]))))
                await asyncio.sleep(latency_s)
                writer.write(completion)

    server = await asyncio.start_server(handle_connection, "127.0.0.1", 0, limit=2**20, backlog=512)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(serve_completions(float(sys.argv[1])))
