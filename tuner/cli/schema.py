"""`gemm-tuner schema`."""

import json

from tuner.config.json_schema import json_schema


def run() -> None:
    print(json.dumps(json_schema(), indent=2))
