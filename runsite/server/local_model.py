"""The child process of `runsite up` that installs, downloads and serves an open model, and records its progress."""

import os
import re
import secrets
import signal
import socket
import subprocess
import sys
import time
from decimal import Decimal
from importlib import invalidate_caches
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import huggingface_hub
import psutil
import uv
from django.db import connection
from huggingface_hub.utils import tqdm
lazy import xllamacpp  # `install_server()` may have to install it first.

from runsite.lib.data_directory import DataDirectory, get_cache_directory
from runsite.lib.errors import InvalidRequestError
from runsite.server.bootstrap import load_django
lazy from agents.llm import catalog
lazy from agents.models import LocalModel, Model

CONTEXT_TOKENS = 16384
OUTPUT_TOKENS = 4096
QUANTIZATIONS = ["q4_k_m", "q4_0", "q5_k_m", "q8_0", ""]


def update_state(state: str, **fields: object) -> None:
    LocalModel.objects.update(state=state, **fields)
    connection.close()


def install_server() -> None:
    """If the `local` extra is missing, install it into the cache and not into Runsite's own environment."""
    directory = get_cache_directory() / f"xllamacpp-{sys.implementation.cache_tag}"
    sys.path.append(str(directory))
    if find_spec("xllamacpp") is not None:
        return
    update_state(LocalModel.State.INSTALLING)
    print("Installing the local model's server (xllamacpp)…", file=sys.stderr)
    options = ["--quiet", "--python", sys.executable, "--target", str(directory), "--only-binary", ":all:"]
    result = subprocess.run([uv.find_uv_bin(), "pip", "install", *options, "xllamacpp"], capture_output=True, text=True)
    if result.returncode:
        raise InvalidRequestError(f"Could not install xllamacpp. {result.stderr.strip()[-400:]}")
    invalidate_caches()


def choose_file(file_names: list[str], pattern: str) -> str:
    """Choose the single-file GGUF model whose name contains `pattern`, by default a preferred quantization."""
    candidates = [name for name in file_names if name.endswith(".gguf") and not re.search(r"mmproj|-\d+-of-\d+", name)]
    for substring in [pattern.lower()] if pattern else QUANTIZATIONS:
        matches = [name for name in candidates if substring in name.lower()]
        if matches:
            return min(matches, key=len)
    qualifier = f" that matches {pattern}" if pattern else ""
    raise InvalidRequestError(f"The repository has no single GGUF file{qualifier}.")


class DownloadProgress(tqdm):
    """A progress bar that also records the number of downloaded bytes, twice a second."""

    done_bytes = 0
    recorded_at = 0.0

    def update(self, n: Any = 1) -> Any:
        self.done_bytes = max(self.done_bytes, self.n) + int(n or 0)
        if time.monotonic() - self.recorded_at > 0.5:
            self.recorded_at = time.monotonic()
            update_state(LocalModel.State.DOWNLOADING, done_bytes=self.done_bytes)
        return super().update(n)


def download_model(source: str) -> Path:
    """`source` is `owner/repository`, with an optional `:` and a quantization or file name."""
    repository, _, pattern = source.partition(":")
    # A symlink to the download, so that later starts need no network.
    link = get_cache_directory() / f"local-model-{re.sub(r'[^A-Za-z0-9.-]', '_', source)}"
    if link.exists():
        return link
    update_state(LocalModel.State.DOWNLOADING)
    files = huggingface_hub.model_info(repository, files_metadata=True).siblings or []
    sizes = {file.rfilename: file.size or 0 for file in files}
    name = choose_file(list(sizes), pattern)
    update_state(LocalModel.State.DOWNLOADING, total_bytes=sizes[name])
    print(f"Downloading {name} ({sizes[name] / 1e6:,.0f} MB)…", file=sys.stderr)
    path = huggingface_hub.hf_hub_download(repository, name, tqdm_class=DownloadProgress)
    link.unlink(missing_ok=True)
    link.symlink_to(path)
    return link


def start_server(model_path: Path, api_key: str, port: int) -> Any:
    thread_count = psutil.cpu_count(logical=False) or 1
    params = xllamacpp.CommonParams()
    params.model.path = str(model_path)
    params.use_jinja = True
    params.hostnames = ["127.0.0.1"]
    params.port = port
    params.api_keys = [api_key]
    params.n_ctx = CONTEXT_TOKENS
    params.n_parallel = 1
    params.cpuparams.n_threads = thread_count
    params.cpuparams_batch.n_threads = thread_count
    return xllamacpp.Server(params)


def _find_free_port(preferred_port: int) -> int:
    """Prefer the previous port, so that runs in progress reach the restarted server."""
    try:
        probe = socket.create_server(("127.0.0.1", preferred_port))
    except OSError:
        probe = socket.create_server(("127.0.0.1", 0))
    with probe:
        return probe.getsockname()[1]


def main() -> None:
    local_model = LocalModel.objects.get()
    log_path = DataDirectory.from_environment().get_log_path("local-model")
    if local_model.state == LocalModel.State.LOADING:  # An invalid file can end the process without an exception.
        raise InvalidRequestError(f"The model's server ended while loading it. See {log_path}.")
    install_server()
    source_path = Path(local_model.source)
    model_path = source_path if source_path.is_absolute() else download_model(local_model.source)
    model = Model.objects.filter(name=catalog.LOCAL_MODEL_NAME).first() or Model(
        name=catalog.LOCAL_MODEL_NAME,
        max_output_tokens=OUTPUT_TOKENS,
        silence_seconds=900,
        price_in=Decimal(0),
        price_out=Decimal(0),
    )
    if model.pk and not model.api_key.startswith("local-"):
        raise InvalidRequestError("Another model is already named `local`. Rename it on the Models page.")
    port = _find_free_port(urlsplit(model.base_url).port or 0)
    model.provider = "openai-compatible"
    model.model_id = source_path.name
    model.base_url = f"http://127.0.0.1:{port}/v1"
    model.api_key = model.api_key or f"local-{secrets.token_hex(24)}"
    update_state(LocalModel.State.LOADING)
    with log_path.open("ab") as log:  # llama.cpp writes directly to file descriptors 1 and 2.
        sys.stderr = os.fdopen(os.dup(2), "w", buffering=1)
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    server = start_server(model_path, model.api_key, port)
    catalog.save_model(model)
    update_state(LocalModel.State.READY)
    print(f"The local model {model.model_id} is ready, as `{model.name}`.", file=sys.stderr)
    while server:
        signal.pause()


if __name__ == "__main__":
    load_django()
    try:
        main()
    except Exception as error:
        print(f"The local model could not be served. {error}", file=sys.stderr)
        update_state(LocalModel.State.FAILED, error=str(error)[:600])
        time.sleep(3)  # Give the supervisor time to see the failure, so that it does not restart this process.
