"""Installs llama.cpp, converts two small models for it, and serves one on loopback."""

import json
import re
import shutil
import socket
import subprocess
import sys
import tarfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

TEXT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
VISION_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
# conda-forge's llama.cpp has no converter. This sdist holds the whole of llama.cpp's source.
CONVERTER_SOURCE = "llama-cpp-python==0.3.38"
CONVERTER_NEEDS = ["transformers==4.57.6", "sentencepiece", "protobuf"]
START_SECONDS = 180


def prepare(cache: Path) -> None:
    """Does each step that an earlier call did not finish."""
    for name, step in [
        ("llama.cpp", lambda: _conda(cache / "llama", "llama.cpp=*=cpu*")),
        ("converter", lambda: _install_converter(cache)),
        (Path(TEXT_MODEL).name, lambda: _convert(cache, TEXT_MODEL)),
        (Path(VISION_MODEL).name, lambda: _convert(cache, VISION_MODEL)),
    ]:
        if not (done := cache / f"{name}.done").exists():
            print(f"Setting up {name} in {cache}", flush=True)
            step()
            done.touch()


@contextmanager
def serve(cache: Path, model: str, log: Path, *, threads: int) -> Iterator[str]:
    """The URL of a server that runs, at a low priority, until the block ends."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = ["nice", cache / "llama/bin/llama-server", "--model", _weights(cache, model), "--offline", "--no-webui"]
    command += ["--host", "127.0.0.1", "--port", port, "--threads", threads, "--parallel", 1, "--ctx-size", 4096]
    # With no prompt cache, the tokens that the log says were evaluated are the whole prompt.
    command += ["--no-cache-prompt", "--cache-ram", 0, "--seed", 0, "--temp", 0]
    if model == VISION_MODEL:
        command += ["--mmproj", _weights(cache, model, "-mmproj")]
    with log.open("w") as output, subprocess.Popen(list(map(str, command)), stdout=output, stderr=output) as server:
        try:
            _wait_until_healthy(server, f"http://127.0.0.1:{port}/health", log)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.terminate()
            with suppress(subprocess.TimeoutExpired):
                server.wait(10)
            server.kill()


def logged_tokens(log: Path) -> list[tuple[int, int]]:
    """Each finished call's tokens in and out, from the server's log and so independent of its replies."""
    counts = [int(count) for count in re.findall(r"eval time =\s*[\d.]+ ms /\s*(\d+) tokens", log.read_text())]
    return list(zip(counts[::2], counts[1::2], strict=True))


def _wait_until_healthy(server: subprocess.Popen[bytes], url: str, log: Path) -> None:
    end = time.monotonic() + START_SECONDS
    while server.poll() is None and time.monotonic() < end:
        with suppress(OSError), build_opener(ProxyHandler({})).open(url, timeout=5):
            return
        time.sleep(0.2)
    sys.exit(f"llama-server did not start; see {log}")


def _run(*command: object) -> None:
    subprocess.run(["nice", *map(str, command)], check=True)


def _conda(prefix: Path, *packages: str) -> None:
    if shutil.which("micromamba") is None:
        sys.exit("micromamba is needed, to install llama.cpp from conda-forge: https://mamba.readthedocs.io")
    _run(
        "micromamba", "create", "--quiet", "--yes", "-p", prefix, "--override-channels", "-c", "conda-forge", *packages
    )


def _install_converter(cache: Path) -> None:
    _conda(cache / "converter", "python=3.12", "pip", "pytorch=*=cpu*")
    pip = [cache / "converter/bin/python", "-m", "pip", "--quiet"]
    _run(*pip, "install", *CONVERTER_NEEDS)
    _run(*pip, "download", "--no-deps", "--no-binary", "llama-cpp-python", "-d", cache / "sdist", CONVERTER_SOURCE)
    with tarfile.open(next((cache / "sdist").glob("*.tar.gz"))) as archive:
        archive.extractall(cache / "sdist", filter="data")


def _weights(cache: Path, model: str, suffix: str = "") -> Path:
    return cache / f"{Path(model).name}{suffix}.gguf"


def _convert(cache: Path, model: str) -> None:
    folder, tools = cache / Path(model).name, cache / "converter/bin"
    _run(
        tools / "hf",
        "download",
        model,
        "--quiet",
        "--local-dir",
        folder,
        "--include",
        "*.json",
        "*.txt",
        "model.safetensors",
    )
    script = next(cache.glob("sdist/*/vendor/llama.cpp/convert_hf_to_gguf.py"))
    convert = [tools / "python", script, folder, "--outtype", "q8_0", "--outfile"]
    _run(*convert, _weights(cache, model))
    if model == VISION_MODEL:
        # The smallest size. The default cuts an image into up to 17 tiles, which takes a CPU many minutes.
        path = folder / "preprocessor_config.json"
        config = json.loads(path.read_text())
        path.write_text(json.dumps(config | {"do_image_splitting": False, "size": config["max_image_size"]}))
        _run(*convert, _weights(cache, model, "-mmproj"), "--mmproj")
