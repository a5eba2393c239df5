given:
  failed: []
  summary: Streamed, it is ''.
  evidence:
    right: 0 of 4 are right.
    stops: 4 of 4 ran to the limit.
    long: 0 of 3 codes were recalled.
    defaults: 0 of 8 are right.
    temperature: Four seeds gave one reply.
    greedy: Five seeds gave 4 replies.
    repeats: 0 of 3 numbers are repeated.
    template: A chat stays at 9 tokens.
    uncut: It was cut to 'The'.
    tools: tools param requires --jinja flag
    tool_parser: It came back as text.
    reasoning: The thinking is in the answer.
  model: {path: /m.gguf, architecture: llama, rope_theta: 100000, stop_token_ids: [2], stop_tokens: [<end>], max_positions: 8192}
  turn_end: <end>
  server.settings: {context_length: 512, cache_type: f16}

wrong-template:
  - given: {failed: [right], layer: template, overrides.template: {words: --chat-template llama2, unset: [--chat-template], env: {}}}
    status: proved
    says: The launch has --chat-template llama2
    unsets: [--chat-template]
  - given: {failed: [right], layer: template, template_holds_system_prompt: true, overrides.template: {words: a, unset: [--chat-template], env: {}}}
    status: proved
    tries: []
  - {given: {failed: [right], layer: sampler}, status: ruled_out}
  - {given: {failed: [template], layer: template}, status: proved, says: stays at 9 tokens}
sampling-defaults:
  - {given: {failed: [repeats]}, status: proved, says: 0 of 3 numbers}
  - given: {failed: [defaults], overrides.sampling: {words: --temp 3, unset: [--temp], env: {}}}
    status: proved
    unsets: [--temp]
  - {given: {failed: [defaults], harmful_defaults: temperature 3}, status: proved, says: temperature 3, tries: []}
  - {given: {overrides.sampling: {words: --temp 1.6, unset: [--temp], env: {}}}, status: ruled_out}
temperature-ignored:
  - {given: {failed: [temperature], overrides.sampling: {words: --top-k 1, unset: [--top-k], env: {}}}, status: proved, unsets: [--top-k]}
  - {given: {failed: [tools]}, status: ruled_out}
never-greedy:
  - {given: {failed: [greedy]}, status: proved, says: 4 replies}
  - {given: {failed: [temperature]}, status: ruled_out}
replies-cut-short:
  - {given: {failed: [uncut], overrides.sampling: {words: -n 5, unset: [-n], env: {}}}, status: proved, unsets: [-n]}
  - {given: {failed: [stops]}, status: ruled_out}
stop-token:
  - given: {failed: [stops], layer: format, model.stop_token_ids: [0], model.stop_tokens: [<other>]}
    status: proved
    says: tokenizer.ggml.eos_token_id is 0
  - {given: {failed: [stops], layer: sampler, model.stop_tokens: [<other>]}, status: ruled_out}
rope-override:
  - given: {failed: [long], overrides.rope: {words: LLAMA_ARG_ROPE_FREQ_SCALE=0.2, unset: [], env: {LLAMA_ARG_ROPE_FREQ_SCALE: null}}}
    status: suspected
    says: SCALE=0.2
  - {given: {overrides.rope: {words: --rope-scaling yarn, unset: [--rope-scaling], env: {}}}, status: ruled_out}
  - given: {evidence: {stops: All stop.}, failed: [question 1], overrides.rope: {words: --rope-freq-base 100, unset: [--rope-freq-base], env: {}}}
    status: suspected
    unsets: [--rope-freq-base]
rope-in-file:
  - given: {evidence: {long: None was recalled.}, failed: [long], not_checked.right: it was still thinking, model.rope_theta: 10}
    status: proved
  - {given: {failed: [long], model.rope_theta: 1000}, status: proved, says: llama.rope.freq_base is 1000}
  - {given: {failed: [long]}, status: ruled_out}
tools-refused:
  - {given: {failed: [tools]}, status: proved, sets: {--jinja: true}}
  - {given: {failed: [tool_parser]}, status: ruled_out}
tool-calls-unparsed:
  - {given: {failed: [tool_parser]}, status: proved}
  - {given: {failed: [tools]}, status: ruled_out}
reasoning-unsplit:
  - given: {evidence: {reasoning: It thinks in the answer.}, failed: [reasoning], not_checked.right: it was still thinking}
    status: proved
  - {given: {failed: [reasoning]}, status: proved}
  - {given: {failed: []}, status: ruled_out}
context-too-small:
  - {given: {failed: [question 1], needs_context: 900}, status: proved, sets: {context_length: 1412}}
  - {given: {failed: [question 1]}, status: ruled_out}
float16-overflow:
  - {given: {failed: [right], layer: weights, server.effective.dtype: float16}, status: suspected, sets: {--dtype: bfloat16}}
  - {given: {failed: [right], layer: weights, server.effective.dtype: bfloat16}, status: skipped}
quantized-cache:
  - {given: {failed: [long], server.settings.cache_type: q4_0}, status: suspected, sets: {cache_type: f16}}
  - {given: {failed: [temperature], server.settings.cache_type: q4_0}, status: ruled_out}
  - {given: {failed: [question 1], server.settings.cache_type: q4_0}, status: suspected}
replies-mangled:
  - {given: {failed: [stream]}, status: proved}
  - {given: {failed: [tools], evidence.stream: It is the same streamed.}, status: ruled_out}
  - {given: {failed: [right], not_checked.stream: plain replies come first}, status: skipped, says: plain replies come first}
template-in-file:
  - {given: {evidence: {}, not_checked.right: the model has no chat template}, status: skipped, says: no chat template}
  - {given: {evidence: {}, failed: [alive]}, status: skipped, says: No answer was checked.}
  - {given: {failed: [right], layer: format, model.chat_template: llama2}, status: suspected, says: llama2}
  - {given: {failed: [right], layer: template}, status: ruled_out}
model-miscomputes:
  - {given: {evidence: {stops: All stop.}, failed: [question 1], not_checked.right: it may decline}, status: skipped}
  - {given: {failed: [right], layer: weights}, status: suspected, says: rope_theta 100000}
  - {given: {failed: [right], layer: weights, model.rope_theta: 1000}, status: ruled_out}
prompt-cut:
  - {given: {failed: [cut], evidence.cut: About 500 are kept.}, status: proved, says: 500 are kept}
  - {given: {failed: [], evidence.cut: About 4000 are kept.}, status: suspected}
  - {given: {failed: [], evidence.whole: It is refused.}, status: ruled_out}
hole-in-the-weights:
  - {given: {weights.holes: [blk.7 has 4 MiB of zeros]}, status: proved, says: blk.7}
  - {given: {weights.holes: []}, status: ruled_out}
