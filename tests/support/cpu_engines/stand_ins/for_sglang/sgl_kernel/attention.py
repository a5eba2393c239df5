"""Full causal attention only: no sliding window, logit cap, sinks or cross-attention."""

from paged_attention import attend


# fmt: off
def extend_attention_cpu(
    query, _key, _value, out, keys, values, _key_scale, _value_scale, slot_table, rows, lengths,
    new_counts, starts, _longest, scale, _cap, _cross, _window, _encoder_lengths, _sinks, tree_mask, _causal,
):
    # fmt: on
    for request, (start, count) in enumerate(zip(starts.tolist(), new_counts.tolist(), strict=True)):
        slots = slot_table[rows[request], : lengths[request]]
        tree = None if tree_mask is None else tree_mask.view(-1, count)[start : start + count]
        new = slice(start, start + count)
        out[new] = attend(query[new], keys[slots], values[slots], scale, tree)


# fmt: off
def decode_attention_cpu(
    query, keys, values, _key_scale, _value_scale, out, key, value, new_slots, _scratch, slot_table, rows,
    lengths, scale, *_,
):
    # fmt: on
    keys[new_slots], values[new_slots] = key, value
    for request in range(len(query)):
        slots = slot_table[rows[request], : lengths[request]]
        out[request] = attend(query[request, None], keys[slots], values[slots], scale)[0]
