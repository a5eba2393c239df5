// The pictures that only some runs have: sweeps, bisections, searches, latency, recall and checks of replies.

const MOST_PICTURES = 12;
const MOST_NUMBERED = 16;
const MOST_SUSPECTS = 30;

function drawPictures() {
  drawAgainst();
  drawCeiling();
  byId("experiments-part").hidden = run.experiments.length === 0;
  fill(byId("experiments"), someOf(run.experiments, experiment, MOST_PICTURES));
  const timed = run.measurements.filter((each) => each.waits.length);
  const longest = largest(timed.flatMap((each) => each.waits.flatMap((row) => [row.p95, row.queue + row.prefill])));
  fill(byId("waits"), someOf(timed, (each) => latency(each, ruler(longest, { unit: " ms" })), MOST_PICTURES));
  const grids = run.measurements.filter((each) => Array.isArray(resultOf(each).grid));
  const asked = run.measurements.filter((each) => isNested(resultOf(each).evidence) && Array.isArray(resultOf(each).failed));
  fill(byId("plots"), someOf(grids, recallGrid, MOST_PICTURES), someOf(asked, replyChecks, MOST_PICTURES));
}

// One row a trial, in the order in which they were made. A case's pictures share one scale.
function experiment({ design, title, judged, axis, suspects, culprits, culprit_words: culpritWords, rows, case: ofCase }) {
  const { largest: most, lines } = run.scales[ofCase];
  const scale = ruler(most, axis, lines);
  const isCulprit = (at) => (culprits.includes(at) ? ".culprit" : "");
  const matrix = (cell) => el("div.matrix", suspects.map((label, at) => cell(at, { title: printable(`${at + 1}: ${label}`) })));
  const isNumbered = (at) => suspects.length <= MOST_NUMBERED || culprits.includes(at);
  const trial = (row) =>
    el(
      row.mark ? "div.arm.marked" : "div.arm",
      el("div", cite(row.seq), " ", row.label, row.mark && [" ", badge("confirmed", row.mark)]),
      matrix((at, hint) => el(`span.${row.out.includes(at) ? "out" : "in"}${isCulprit(at)}`, hint)),
      el("div.strip", axis.plotted && [scale.rules(), el("i.fill", { style: { width: scale.along(row.value ?? 0) } }), scale.lines()]),
      el("b.value", row.shown),
    );
  const head = el(
    "div.arm.head.muted",
    el("div", `Each trial, and its result: ${axis.name}`),
    matrix((at, hint) => el(`span${isCulprit(at)}`, hint, isNumbered(at) && at + 1)),
    axis.plotted ? scale.axis() : el("div"),
  );
  const suspect = (at) => el(`li${isCulprit(at)}`, { value: at + 1 }, suspects[at], isCulprit(at) && [" ", badge("guilty", culpritWords)]);
  const places = [...suspects.keys()];
  const listed = suspects.length > MOST_SUSPECTS ? [...culprits, ...places.filter((at) => !isCulprit(at))] : places;
  const { status, reason } = run.events[stepOf.get(judged)].verdict;
  return el(
    `div.panel.plot.${design}`,
    { id: `trials-${judged}` },
    el("h3", title, " ", status && badge(status, spaced(status)), " ", cite(judged)),
    el("p", reason),
    el("p.legend", suspects.length > 0 && [key("in", "suspect in place"), key("out", "taken out")], scale.keys()),
    head,
    rows.map(trial),
    suspects.length > 0 && [el("h3.muted", "The suspects"), el("ol.suspects", someOf(listed, suspect, MOST_SUSPECTS))],
  );
}

function latency(measurement, scale) {
  const row = ({ name, first, p95, queue, prefill, gap, cached }) =>
    el(
      "div.arm",
      el("div", name, el("p.muted", `queue ${queue} ms, prefill ${prefill} ms, then ${gap} ms a token. Cached prompt tokens: ${cached}.`)),
      el(
        "div.strip",
        scale.rules(),
        el("i.fill.queue", { style: { width: scale.along(queue) } }),
        el("i.fill", { style: { left: scale.along(queue), width: scale.along(prefill) } }),
        el("i.mean", { ...scale.at(p95), title: `${p95} ms` }),
      ),
      el("b.value", `${first} ms`),
    );
  return el(
    "div.panel.plot.latency",
    el("h3", "The wait for the first token ", cite(seqOf(measurement))),
    el("p.muted", measurement.label),
    el("p.legend", key("fill.queue", "in the queue, or on its way"), key("fill", "reading the prompt"), key("mean", "95% came by here")),
    el("div.arm.head.muted", el("div", "Each kind of request, and its median"), scale.axis()),
    measurement.waits.map(row),
  );
}

function recallGrid(measurement) {
  const { grid: cells, repeat_with: repeated } = resultOf(measurement);
  const counts = new Set((repeated?.spots ?? []).map(String));
  const distinct = (name, list = cells) => [...new Set(list.map((cell) => cell[name]))].sort((a, b) => a - b);
  const depths = distinct("depth");
  const rows = distinct("turns").flatMap((turns) => {
    const own = cells.filter((cell) => cell.turns === turns);
    return distinct("tokens", own).map((tokens) => {
      const prompts = (depth) => own.filter((cell) => cell.depth === depth && cell.tokens === tokens);
      const cell = (depth) => recallCell(prompts(depth), counts.has(String([tokens, depth, turns])));
      return el("tr", el("th", `${tokens}${turns > 1 ? ", chat" : ""}`), depths.map(cell));
    });
  });
  const head = [
    el("tr", el("th"), el("th", { colSpan: depths.length }, "how far in the code stands")),
    el("tr", el("th", "prompt tokens"), depths.map((depth) => el("th", `${Math.round(100 * depth)}%`))),
  ];
  const legend = [key("all", "all recalled"), key("some", "some"), key("none", "none"), counts.size > 0 && key("counts", "has prompts that the figure counts")];
  return el(
    "div.panel.plot.recall",
    el("h3", "Recall ", measurement.figures.recall?.[1], " ", cite(seqOf(measurement))),
    el("p.muted", measurement.label),
    el("p", "Each cell is codes recalled, of codes asked", measurement.recall ? `; ${measurement.recall}` : "."),
    el("p.legend", legend),
    el("div.sideways", el("table", head, rows)),
  );
}

function recallCell(prompts, isInFigure) {
  if (!prompts.length) return el("td");
  const recalled = prompts.filter((prompt) => prompt.recalled).length;
  const tone = recalled === prompts.length ? "all" : recalled ? "some" : "none";
  return el(`td.${tone}${isInFigure ? ".counts" : ""}`, `${recalled}/${prompts.length}`);
}

function replyChecks(measurement) {
  const { evidence, failed } = resultOf(measurement);
  const check = ([name, said]) => el("p", failed.includes(name) ? badge("guilty", "fails") : badge("confirmed", "passes"), " ", said);
  const title = el("h3", "Checks of the replies ", cite(seqOf(measurement)));
  return el("div.panel.plot.replies", title, el("p.muted", measurement.label), Object.entries(evidence).map(check));
}
