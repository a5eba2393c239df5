"""Attention of one request's new tokens over its cached keys and values, in plain PyTorch."""

import torch


def attend(query, keys, values, scale, visible_among_new=None):
    """Tensors are [tokens, heads, width]; the new tokens' keys come last. The default mask is causal."""
    new, total = len(query), len(keys)
    visible = torch.ones(new, total, dtype=torch.bool).tril(total - new)
    if visible_among_new is not None:
        visible[:, total - new :] = visible_among_new
    by_head = (tensor.transpose(0, 1)[None] for tensor in (query, keys, values))
    mixed = torch.nn.functional.scaled_dot_product_attention(*by_head, visible, scale=scale, enable_gqa=True)
    return mixed[0].transpose(0, 1)
