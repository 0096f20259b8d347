import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

OPEN_AGENT_SCRIPT = """
import asyncio, time
from rooftop_agents.agent import Settings, SetupError
from rooftop_agents.providers import build_agent
time.sleep = lambda seconds: None
try:
    asyncio.run(build_agent("local/a/b", Settings(), {"HF_TOKEN": "hf_from_dotenv"}).open())
except SetupError as error:
    print(error)
"""


def test_a_throttling_hub_is_retried_with_the_token_and_not_reported_as_unreachable(tmp_path):
    tokens = []

    class ThrottlingHandler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            tokens.append(self.headers["authorization"])
            self.send_response_only(429)
            self.send_header("Content-Length", "0")
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), ThrottlingHandler) as hub:
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        env = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HUB_CACHE": str(tmp_path)}
        env |= {"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
        output = subprocess.run(
            [sys.executable, "-c", OPEN_AGENT_SCRIPT], env=os.environ | env, capture_output=True, text=True
        ).stdout
        hub.shutdown()
    assert len(tokens) > 1
    assert set(tokens) == {"Bearer hf_from_dotenv"}
    assert "set HF_TOKEN" in output
    assert "connect to the network" not in output
