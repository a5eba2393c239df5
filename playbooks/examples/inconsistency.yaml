given: {engine: llamacpp, failed: []}

adapter-left-on:
  - given: {failed: [adapter_scale], evidence: {adapter_scale: It has a.gguf at 1.}, adapters_off: "a.gguf:0"}
    status: proved
    sets: {--lora-scaled: "a.gguf:0"}
  - {given: {evidence: {}}, status: skipped}
adapter-does-nothing:
  - {given: {failed: [adapter_works], evidence: {adapter_works: It changes nothing.}}, status: proved}
  - {given: {evidence: {adapter_works: It is sound.}}, status: ruled_out}
cache-mixes-adapters:
  - {given: {failed: [adapter_cache], evidence: {adapter_cache: Apart.}}, status: proved, sets: {--cache-ram: 0}}
  - {given: {engine: vllm, failed: [adapter_cache], evidence: {adapter_cache: Apart.}}, status: proved, sets: {prefix_cache: false}}
  - {given: {evidence: {adapter_cache: The same.}}, status: ruled_out}
marks-are-cut:
  - {given: {failed: [marks], evidence: {marks: Seven tokens.}}, status: proved, says: token_type}
  - {given: {evidence: {marks: It is sound.}}, status: ruled_out}
wrong-pooling:
  - {given: {failed: [pooling], evidence: {pooling: Mean and cls.}}, status: proved, unsets: [--pooling]}
  - {given: {evidence: {pooling: It is sound.}}, status: ruled_out}
cache-emptied-by-a-pause:
  - {given: {failed: [pause], evidence: {pause: It finds 0.}, sleep_flag: --sleep-idle-seconds}, status: proved, unsets: [--sleep-idle-seconds]}
  - {given: {evidence: {pause: It is sound.}}, status: ruled_out}
cache-too-small:
  - given: {failed: [capacity], evidence: {capacity: Two fail.}, server: {context_length: 512, total_context: 512, max_running: 4}}
    status: proved
    says: --parallel 4 --ctx-size 2048
  - {given: {evidence: {capacity: All are answered.}}, status: ruled_out}
warm-differs-from-cold:
  - {given: {failed: [cache], evidence: {cache: Apart.}}, status: proved}
  - {given: {evidence: {cache: It is sound.}}, status: ruled_out}
together-differs-from-alone:
  - {given: {failed: [scores_in_batch], evidence: {scores_in_batch: It moves.}}, status: proved, says: It moves}
  - {given: {evidence: {batch: The same.}}, status: ruled_out}
scores-all-alike:
  - {given: {failed: [scores_differ], evidence: {scores_differ: The same score.}}, status: proved}
  - {given: {evidence: {scores_differ: It is sound.}}, status: ruled_out}
stale-state:
  - {given: {restarted: false, failed: [cache]}, status: open, sets: {}}
  - {given: {restarted: false, failed: [marks]}, status: skipped, says: No restart would}
