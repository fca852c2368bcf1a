"""Tiny checkpoints with random weights, in the layout of wav2vec 2.0 and its relatives."""

import pytest

SIZES = {
    "hidden_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 16,
    "conv_dim": [8, 8, 8],
    "conv_kernel": [10, 8, 8],
    "conv_stride": [5, 8, 8],
    "num_conv_pos_embeddings": 4,
    "num_conv_pos_embedding_groups": 2,
}


def save_checkpoint(folder, kind="Wav2Vec2ForCTC", half=False, **changes):
    """Return the folder's name, as a setting takes it."""
    model = getattr(pytest.importorskip("transformers"), kind)
    network = model(model.config_class(**SIZES | changes))
    (network.half() if half else network).save_pretrained(folder)
    return str(folder)
