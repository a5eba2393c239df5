"""The `torch.ops._C` kernels that vLLM 0.35.0 calls for a Llama model on a CPU, in plain PyTorch.

`rows` maps each request of the batch to its row in vLLM's state tables; `bounds` says where
its tokens start and end in the flattened batch.
"""

from itertools import pairwise

import torch
from paged_attention import attend


def _requests(rows, bounds):
    return [(row, *span) for row, span in zip(rows.tolist(), pairwise(bounds.tolist()), strict=False)]


def init_cpu_memory_env(_nodes):
    """Binds memory to a NUMA node, which matters only for speed."""


def get_scheduler_metadata(*_):
    """Splits attention among threads; there is one."""


def prepare_prefill_inputs_cpu(input_ids, lookahead, rows, bounds, tokens, prompt_lengths, computed):
    for row, start, end in _requests(rows, bounds):
        if computed[row] < prompt_lengths[row]:
            upto = computed[row] + end - start
            input_ids[start:end] = tokens[row, computed[row] : upto]
            lookahead[..., row] = tokens[row, upto] if upto < prompt_lengths[row] else 0


def prepare_pos_seq_lens_cpu(rows, bounds, computed, positions, lengths):
    lengths.zero_()
    for request, (row, start, end) in enumerate(_requests(rows, bounds)):
        positions[start:end] = computed[row] + torch.arange(end - start)
        lengths[request] = computed[row] + end - start


def combine_sampled_and_draft_tokens_cpu(input_ids, rows, last_sampled, bounds, lengths, prompt_lengths, *_):
    """This model runner has no speculation, so each request needs logits for its last token alone."""
    for request, (row, _start, end) in enumerate(_requests(rows, bounds)):
        if lengths[request] > prompt_lengths[row]:
            input_ids[end - 1] = last_sampled[row].item()
    return bounds[1 : len(rows) + 1].long() - 1


def post_update_cpu(rows, computed, last_sampled, seen, sampled, counts, _rejected, bounds, tokens, lengths):
    for request, (row, start, end) in enumerate(_requests(rows, bounds)):
        computed[row] += end - start
        for token in sampled[request, : counts[request]].tolist():
            last_sampled[row] = tokens[row, lengths[row]] = token
            lengths[row] += 1
            if seen is not None:
                seen[row, token] += 1


def get_prompt_logprobs_token_ids_cpu(count, bounds, rows, computed, tokens):
    following = torch.zeros(count, dtype=torch.int64)
    for row, start, end in _requests(rows, bounds):
        following[start:end] = tokens[row, computed[row] + 1 + torch.arange(end - start)]
    return following


def gather_block_table_cpu(table, out, rows, block_counts, _padded):
    for request, row in enumerate(rows.tolist()):
        out[request, : block_counts[row]] = table[row, : block_counts[row]]


def compute_slot_mapping_cpu(table, slots, rows, bounds, positions, block_size, _enabled, padding):
    slots.fill_(padding)
    for row, start, end in _requests(rows, bounds):
        at = positions[start:end]
        slots[start:end] = table[row, at // block_size] * block_size + at % block_size


def cpu_attn_reshape_and_cache(key, value, keys, values, slots, *_):
    """A cache is [blocks, heads, tokens of a block, width]."""
    real, block_size = (slots >= 0).nonzero()[:, 0], keys.shape[2]
    block, offset = slots[real] // block_size, slots[real] % block_size
    keys[block, :, offset], values[block, :, offset] = key[real], value[real]


def cpu_attention_with_kv_cache(query, keys, values, out, bounds, lengths, scale, _c, _a, _w, table, *_):
    block_size = keys.shape[2]
    for request, (start, end) in enumerate(pairwise(bounds.tolist())):
        at = torch.arange(lengths[request])
        block, offset = table[request, at // block_size], at % block_size
        out[start:end] = attend(query[start:end], keys[block, :, offset], values[block, :, offset], scale)


def gumbel_sample_cpu(logits, rows, temperatures, _seeds, _positions, apply_temperature, *_):
    """A request's own seed is not honoured."""
    temperature = temperatures[rows, None]
    noise = -torch.empty_like(logits).exponential_().log()
    return (logits + noise * (temperature if apply_temperature else temperature > 0)).argmax(dim=-1)
