"""Bookkeeping for greedy speculative decoding. Results are written into the caller's tensors."""

import ctypes

import torch

NONE = -1


def assign_extend_cache_locs_cpu(rows, slot_table, starts, ends, out, _width):
    slots = torch.cat(
        [slot_table[row, start:end] for row, start, end in zip(rows, starts, ends, strict=True)]
    )
    out[: len(slots)] = slots


def assign_draft_cache_locs_contiguous_cpu(rows, slot_table, lengths, out, width, topk, steps):
    assign_extend_cache_locs_cpu(rows, slot_table, lengths, lengths + topk * steps, out, width)


def build_draft_decode_metadata_cpu(slot_table, rows, lengths, topk, steps, _width):
    """A slot table with one row per branch: the request's prefix, then that branch's own slots."""
    table = slot_table[rows].repeat_interleave(topk, dim=0)
    for request, length in enumerate(lengths.tolist()):
        branches = slot_table[rows[request], length : length + topk * steps].view(topk, steps)
        table[request * topk : (request + 1) * topk, length : length + steps] = branches
    return table


def build_tree_kernel_efficient_cpu(
    parents, selected, lengths, mask, positions, index, first_child, next_sibling, topk, _steps, size, _mode
):
    """Node 0 is the last accepted token; node n is the candidate `selected[n - 1]`."""
    index.copy_(torch.arange(index.numel()).view_as(index))
    for request, candidates in enumerate(selected.tolist()):
        parent_of = {
            node: candidates.index(parents[request, candidate // topk]) + 1 if candidate >= topk else 0
            for node, candidate in enumerate(candidates, start=1)
        }
        sees = torch.eye(size, dtype=torch.bool)
        for node, parent in parent_of.items():
            sees[node] |= sees[parent]
        for node, parent in reversed(parent_of.items()):
            next_sibling[request, node] = first_child[request, parent]
            first_child[request, parent] = node
        mask.view(-1, size, size)[request] = sees
        positions.view(-1, size)[request] = lengths[request] + sees.sum(dim=1) - 1


def verify_tree_greedy_cpu(
    predicts,
    accept_index,
    accept_token_num,
    candidates,
    retrive_index,
    retrive_next_token,
    retrive_next_sibling,
    target_predict,
):
    """Walk down each tree for as long as a child holds the token that the target chose."""
    for request in range(len(candidates)):
        node, depth = 0, 0
        while node != NONE and depth < accept_index.shape[1]:
            chosen = target_predict[request, node]
            accept_index[request, depth] = retrive_index[request, node]
            predicts[retrive_index[request, node]] = chosen
            accept_token_num[request] = depth
            node, depth = retrive_next_token[request, node], depth + 1
            while node != NONE and candidates[request, node] != chosen:
                node = retrive_next_sibling[request, node]


def fill_bonus_tokens_cpu(accepted, counts, out, stride):
    out.copy_(accepted.flatten()[torch.arange(len(counts)) * stride + counts - 1])


def fill_accept_out_cache_loc_cpu(accept_index, slots, out):
    kept = slots[accept_index[accept_index != NONE]]
    out[: len(kept)] = kept


def copy_all_layer_kv_cache_cpu(addresses, row_sizes, to_slots, from_slots):
    """SGLang passes each layer's cache as a bare address. Slots overlap, so all are read first."""
    for address, size in zip(addresses.tolist(), row_sizes.tolist(), strict=True):
        rows = [ctypes.string_at(address + slot * size, size) for slot in from_slots.tolist()]
        for slot, row in zip(to_slots.tolist(), rows, strict=True):
            ctypes.memmove(address + slot * size, row, size)


def assign_req_to_token_pool_cpu(rows, slot_table, starts, ends, slots, _width):
    shares = slots.split((ends - starts).tolist())
    for row, start, end, share in zip(rows, starts, ends, shares, strict=True):
        slot_table[row, start:end] = share
