"""A wav2vec 2.0 checkpoint on the Hugging Face hub or in a folder: its identity and its network."""

import math
from contextlib import AbstractContextManager
from functools import lru_cache
from pathlib import Path
from typing import Any

from aadkit.core import devices
from aadkit.core.display import first_few
from aadkit.core.errors import InputError, needs_extra, reading, require_torch
from aadkit.frontend.settings import FrontendSettings
from aadkit.store.digests import digest, file_digest

_REMEDY = (
    "Set frontend.checkpoint to the hub name or the folder of a wav2vec 2.0 model with safetensors "
    "weights, or use the envelope (frontend.speech)."
)
_FOR_PRETRAINING = "masked_spec_embed"  # the one weight that a fine-tuned checkpoint may lack


def _transformers() -> Any:
    require_torch("The speech feature wav2vec")
    with needs_extra("transformers", "wav2vec"):
        import transformers
    transformers.logging.set_verbosity_error()  # it lists the unused speech-recognition head
    return transformers


def _reading(checkpoint: str) -> AbstractContextManager[None]:
    return reading(checkpoint, "a wav2vec 2.0 checkpoint", _REMEDY)


def revision_of(checkpoint: str, asked: str = "") -> str:
    """Return the checksum of a folder's files, or the hub's commit for the ``asked`` revision."""
    if (folder := Path(checkpoint)).is_dir():
        files = sorted([*folder.glob("config.json"), *folder.glob("*.safetensors")])
        return _checksum(
            tuple((f.resolve(), f.stat().st_size, f.stat().st_mtime_ns) for f in files)
        )
    hub = _transformers().utils
    with _reading(checkpoint):  # the hub's cache names its folders by their commit
        return Path(hub.cached_file(checkpoint, "config.json", revision=asked or None)).parent.name


@lru_cache(maxsize=8)
def _checksum(stamped_files: tuple[tuple[Path, int, int], ...]) -> str:
    return digest(*(file_digest(file) for file, _, _ in stamped_files))


def _source(settings: FrontendSettings) -> dict[str, Any]:
    """Return the arguments that load just the revision in the settings, if they have one."""
    checkpoint, revision = settings.checkpoint, settings.revision
    is_folder = Path(checkpoint).is_dir()
    if is_folder and revision not in ("", revision_of(checkpoint)):
        raise InputError(
            f"The files of {checkpoint} are not those of frontend.revision, and would give other "
            "features. Restore the checkpoint that was fitted with, or fit again."
        )
    return {"revision": revision} if revision and not is_folder else {}


def pinned(settings: FrontendSettings) -> FrontendSettings:
    """Return the settings with the checkpoint's revision and frames, or refuse an unfit one."""
    name = settings.checkpoint
    with _reading(name):
        config = _transformers().AutoConfig.from_pretrained(name, **_source(settings))
    _check(config, settings)
    strides = [math.prod(config.conv_stride[:n]) for n in range(len(config.conv_stride) + 1)]
    length = 1 + sum((k - 1) * s for k, s in zip(config.conv_kernel, strides, strict=False))
    found = {"frame_step": strides[-1], "frame_length": length}
    return settings.model_copy(update=found | {"revision": revision_of(name, settings.revision)})


def _check(config: Any, settings: FrontendSettings) -> None:
    if config.model_type != "wav2vec2":
        raise InputError(f"{settings.checkpoint} is a {config.model_type} model. {_REMEDY}")
    if settings.layer > config.num_hidden_layers:
        raise InputError(
            f"{settings.checkpoint} has {config.num_hidden_layers} layers, and frontend.layer is "
            f"{settings.layer}. Choose a lower layer or a larger checkpoint."
        )


def network(settings: FrontendSettings, device: str) -> Any:
    """Return the network up to the settings' layer, in float32 on this worker's device."""
    source, place = _source(settings), Path(settings.checkpoint).resolve()
    files = revision_of(str(place)) if place.is_dir() else ""
    return _network(settings, source.get("revision"), files, devices.find_device(device))


@lru_cache(maxsize=1)
def _network(settings: FrontendSettings, revision: str | None, files: str, device: Any) -> Any:
    name, kind = settings.checkpoint, _transformers().Wav2Vec2Model
    with _reading(name):
        loaded, report = kind.from_pretrained(
            name, revision=revision, use_safetensors=True, output_loading_info=True
        )
    if missing := sorted(set(report["missing_keys"]) - {_FOR_PRETRAINING}):
        raise InputError(
            f"{name} lacks {len(missing)} of the network's weights ({first_few(missing)}), which "
            f"would be random. {_REMEDY}"
        )
    _check(loaded.config, settings)
    # One layer more than is needed: large checkpoints normalise the output of their last.
    loaded.encoder.layers = loaded.encoder.layers[: settings.layer + 1]
    with devices.computing(device):
        return loaded.float().to(device).eval()
