// The share of the GPU's ceiling that a check-up found, and each curve over batch sizes and prompt lengths.

function drawCeiling() {
  const answersOf = (tool) => run.events.filter((each) => each.type === "probed" && each.call.tool === tool && each.result);
  const ceiling = answersOf("speed_ceiling").at(-1);
  const curves = answersOf("speed_curve").filter(({ result }) => [result.batches, result.prompts].every(Array.isArray));
  fill(byId("ceiling"), run.ceilingShare && ceiling && shareOfCeiling(ceiling), someOf(curves, speedCurve, MOST_PICTURES));
}

function barRow(label, note, scale, value, shown) {
  const strip = el("div.strip", scale.rules(), el("i.fill", { style: { width: scale.along(value) } }), scale.lines());
  return el("div.arm", el("div", label, note && el("p.muted", note)), strip, el("b.value", shown));
}

function shareOfCeiling({ seq, result }) {
  const sound = { kind: "threshold", value: result.sound_tok_s * result.least_step_s, words: "a sound server reaches this at least" };
  const scale = ruler(1, { share: true }, result.is_tight ? [sound] : []);
  const least = `A step reads ${result.step_gb} GB, at up to ${result.bandwidth_gb_s} GB/s.`;
  return el(
    "div.panel.plot.share",
    el("h3", "Decoding against the GPU's ceiling ", cite(seq)),
    el("p.legend", scale.keys()),
    el("div.arm.head.muted", el("div", "The share that is reached"), scale.axis()),
    barRow(result.card, least, scale, run.ceilingShare, AS_SHARE.format(run.ceilingShare)),
  );
}

function speedCurve({ seq, result: { batches, prompts, cliff, prompt_cliff: promptCliff } }) {
  const milliseconds = (seconds) => +(1000 * seconds).toPrecision(3);
  const speeds = ruler(largest(numbers(batches.map((each) => each.tok_s))), { unit: "" });
  const waits = ruler(largest(numbers(prompts.map((each) => milliseconds(each.first_token_s)))), { unit: " ms" });
  const batch = ({ size, tok_s: speed, token_s: step, held_back: heldBack }) =>
    barRow(
      [counted(size, "request"), size === cliff?.batch && [" ", badge("guilty", "cliff")]],
      `${milliseconds(step)} ms a token${heldBack ? `, and ${heldBack} held back` : ""}`,
      speeds,
      speed,
      Math.round(speed),
    );
  const prompt = ({ tokens, first_token_s: wait }) => barRow(counted(tokens, "token"), "", waits, milliseconds(wait), `${milliseconds(wait)} ms`);
  return el(
    "div.panel.plot.curve",
    el("h3", "Larger batches and longer prompts ", cite(seq)),
    [cliff?.evidence, promptCliff].map((words) => words && el("p", words)),
    el("div.arm.head.muted", el("div", "Each batch, and its tok/s"), speeds.axis()),
    batches.map(batch),
    el("div.arm.head.muted", el("div", "Each prompt, and its first token"), waits.axis()),
    prompts.map(prompt),
  );
}
