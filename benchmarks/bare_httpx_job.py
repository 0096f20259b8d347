"""The HTTP calls of `against_inspect`, without validation, retries, a journal or statistics.

The arguments are the job's JSON file and the server's base URL.
"""

import asyncio
import base64
import json
import ssl
import sys
from pathlib import Path

import httpx


async def main(job_path, base_url):
    job = json.loads(Path(job_path).read_text())
    urls = [f"data:image/jpeg;base64,{base64.b64encode(Path(path).read_bytes()).decode()}" for path in job["images"]]
    constraint = {"type": "json_schema", "json_schema": {"name": "answer", "schema": job["schema"], "strict": True}}
    trials = iter(range(job["trials"]))
    unused_tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

    async def run_worker():
        # A shared client would spend most of its time scanning its pool, which would make the baseline too slow.
        async with httpx.AsyncClient(base_url=base_url, verify=unused_tls, trust_env=False, timeout=60) as client:
            for trial in trials:
                messages = [{"role": "system", "content": job["system"]}]
                image = {"type": "image_url", "image_url": {"url": urls[trial % len(urls)]}}
                for turn, text in enumerate(job["ladder"]):
                    messages.append(
                        {"role": "user", "content": text if turn else [image, {"type": "text", "text": text}]}
                    )
                    body = {"model": "m", "messages": messages, "response_format": constraint}
                    response = await client.post("/chat/completions", json=body)
                    messages.append(response.json()["choices"][0]["message"])

    await asyncio.gather(*(run_worker() for _ in range(job["concurrency"])))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
