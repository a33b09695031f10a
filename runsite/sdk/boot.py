"""A host's entry point. It makes `runsite.sdk` importable without the rest of the `runsite` package."""

import importlib.util
import sys
import types
from pathlib import Path

if __name__ == "__main__":
    sdk_directory = Path(__file__).parent
    sys.path[:] = [entry for entry in sys.path if Path(entry) != sdk_directory]
    package = types.ModuleType("runsite")
    package.__path__ = []
    sys.modules["runsite"] = package
    spec = importlib.util.spec_from_file_location("runsite.sdk", sdk_directory / "__init__.py")
    assert spec and spec.loader
    sdk = importlib.util.module_from_spec(spec)
    sys.modules[spec.name] = sdk
    package.__dict__["sdk"] = sdk
    spec.loader.exec_module(sdk)
    importlib.import_module("runsite.sdk.host").main()
