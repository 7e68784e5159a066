"""Runs a `vllm serve` command line until it has answered one request."""

import json
import os
import signal
import socket
import subprocess
import time
from urllib.request import ProxyHandler, Request, build_opener

HOST = "127.0.0.1"
SMALL = "--skip-tokenizer-init --max-model-len 64 --max-num-seqs 4 --gpu-memory-utilization 0.02"


def log_of_serving(line, most_tokens, folder, environment):
    with socket.create_server((HOST, 0)) as free:
        port = free.getsockname()[1]
    line += f" --host {HOST} --port {port} --max-num-batched-tokens {most_tokens} {SMALL}"
    line += f" --kv-cache-memory-bytes {1 << 26}"
    environment = environment | {"VLLM_NO_USAGE_STATS": "1"}
    with (log := folder / f"{port}.log").open("w") as file:
        streams = {"stdout": file, "stderr": file}
        server = subprocess.Popen(
            line, shell=True, cwd=folder, env=environment, start_new_session=True, **streams
        )
    try:
        while "Application startup complete" not in log.read_text():
            assert server.poll() is None, log.read_text()
            time.sleep(0.2)
        time.sleep(1)  # It says that just before it listens.
        asked = {"prompt": [1, 2, 3], "max_tokens": 5, "ignore_eos": True}
        headers = {"Content-Type": "application/json"}
        request = Request(
            f"http://{HOST}:{port}/v1/completions", json.dumps(asked).encode(), headers
        )
        with build_opener(ProxyHandler({})).open(request) as answer:
            assert json.load(answer)["usage"]["completion_tokens"] == 5
    finally:
        if server.poll() is None:
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()
    return log.read_text()
