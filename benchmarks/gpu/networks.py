"""A Llama of nine million parameters and its EAGLE3 head, under the tensor names that the engines load."""

import torch
from torch import nn
from torch.nn.functional import scaled_dot_product_attention, silu

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
VOCAB, DRAFT_VOCAB = 4096, 3072
WIDTH, INNER, LAYERS, HEADS, KV_HEADS, HEAD = 256, 512, 12, 4, 2, 64
CONTEXT, THETA, EPS = 1024, 10000.0, 1e-5
CAPTURED = [2, LAYERS // 2, LAYERS - 3]  # the inputs of these layers: both engines' default

_angles = torch.outer(torch.arange(CONTEXT + 8.0), THETA ** (-torch.arange(0, HEAD, 2) / HEAD)).to(DEVICE)
COS, SIN = _angles.cos().repeat(1, 2).bfloat16(), _angles.sin().repeat(1, 2).bfloat16()


def rotate(x, shift):
    span = slice(shift, shift + x.shape[2])
    return x * COS[span] + torch.cat([-x[..., HEAD // 2 :], x[..., : HEAD // 2]], -1) * SIN[span]


def linear(a, b):
    layer = nn.Linear(a, b, bias=False)
    nn.init.normal_(layer.weight, std=0.02)
    return layer


class Norm(nn.RMSNorm):
    def __init__(self):
        super().__init__(WIDTH, eps=EPS)


class Attention(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.q_proj, self.o_proj = linear(width, HEADS * HEAD), linear(HEADS * HEAD, WIDTH)
        self.k_proj, self.v_proj = linear(width, KV_HEADS * HEAD), linear(width, KV_HEADS * HEAD)

    def forward(self, x, earlier=None):
        """`earlier` holds the keys and values of earlier draft steps: causal in the first, then diagonal."""
        q, k, v = (
            p(x).unflatten(-1, (-1, HEAD)).transpose(1, 2) for p in (self.q_proj, self.k_proj, self.v_proj)
        )
        step, n, mask = len(earlier or []), x.shape[1], None
        q, k = rotate(q, step), rotate(k, step)
        k, v = (t.repeat_interleave(HEADS // KV_HEADS, 1) for t in (k, v))
        if earlier is not None:
            earlier.append((k, v))
        if step:
            k, v = (torch.cat(part, 2) for part in zip(*earlier, strict=True))
            ones = torch.ones(n, n, dtype=torch.bool, device=DEVICE)
            mask = torch.cat([ones.tril()] + [ones.tril().triu()] * step, 1)
        out = scaled_dot_product_attention(q, k, v, mask, is_causal=mask is None)
        return self.o_proj(out.transpose(1, 2).flatten(2))


class Mlp(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.gate_proj, self.up_proj, self.down_proj = (
            linear(WIDTH, inner),
            linear(WIDTH, inner),
            linear(inner, WIDTH),
        )

    def forward(self, x):
        return self.down_proj(silu(self.gate_proj(x)) * self.up_proj(x))


class Layer(nn.Module):
    def __init__(self, width=WIDTH, inner=INNER):
        super().__init__()
        self.input_layernorm, self.post_attention_layernorm = Norm(), Norm()
        self.self_attn, self.mlp = Attention(width), Mlp(inner)


class Target(nn.Module):
    def __init__(self):
        super().__init__()
        self.model = nn.Module()
        self.model.embed_tokens = nn.Embedding(VOCAB, WIDTH)
        nn.init.normal_(self.model.embed_tokens.weight, std=0.05)
        self.model.layers, self.model.norm = nn.ModuleList(Layer() for _ in range(LAYERS)), Norm()
        self.lm_head = linear(WIDTH, VOCAB)

    def forward(self, ids, since=0):
        x, aux = self.model.embed_tokens(ids), []
        for number, layer in enumerate(self.model.layers):
            if number in CAPTURED:
                aux.append(x)
            x = x + layer.self_attn(layer.input_layernorm(x))
            x = x + layer.mlp(layer.post_attention_layernorm(x))
        return self.lm_head(self.model.norm(x[:, since:])), aux


class Draft(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc, self.midlayer, self.norm = linear(3 * WIDTH, WIDTH), Layer(2 * WIDTH, 4 * WIDTH), Norm()
        self.midlayer.hidden_norm = Norm()
        self.lm_head = linear(WIDTH, DRAFT_VOCAB)

    def forward(self, x, embeds, earlier):
        layer = self.midlayer
        x = x + layer.self_attn(torch.cat([layer.input_layernorm(embeds), layer.hidden_norm(x)], -1), earlier)
        return x + layer.mlp(layer.post_attention_layernorm(x))
