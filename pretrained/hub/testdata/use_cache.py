"""Fetches a model with huggingface_hub, and checks the cache. python_test.go runs it with the model and its hash."""

import hashlib
import sys
from contextlib import suppress
from pathlib import Path

import huggingface_hub as hub

repo, digest = sys.argv[1:]
weights = Path(hub.hf_hub_download(repo, "model.safetensors"))
assert hashlib.sha256(weights.read_bytes()).hexdigest() == digest
assert Path(hub.snapshot_download(repo)) == weights.parent
with suppress(hub.errors.EntryNotFoundError):
    hub.hf_hub_download(repo, "absent.json")
assert hub.try_to_load_from_cache(repo, "absent.json") is hub._CACHED_NO_EXIST
cache = hub.scan_cache_dir()
assert not cache.warnings and [r.repo_id for r in cache.repos] == [repo], cache
