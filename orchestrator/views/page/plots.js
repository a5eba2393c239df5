// Each measurement's samples on one scale, and the sweeps and recall grids where a run has them.

const MOST_MEASUREMENTS = 40;
const MOST_PLOTS = 12;

const numbers = (list) => (Array.isArray(list) ? list.filter(Number.isFinite) : []);
const resultOf = (measurement) => run.events[measurement.step].result;
const valueOf = (result, metric) => (typeof result[metric] === "boolean" ? +result[metric] : result[metric]);

function drawMeasurements() {
  const buttons = run.metrics.map(([metric, name]) => {
    const button = el("button", { type: "button" }, name);
    button.onclick = () => {
      for (const each of buttons) each.ariaPressed = each === button;
      drawSamples(metric, name);
    };
    return button;
  });
  if (run.measurements.length && buttons.length) fill(byId("metrics"), buttons).firstChild.click();
  else fill(byId("samples"), el("p.empty", "Nothing was measured."));
  const sweeps = run.events.filter((event) => event.type === "judged" && event.verdict.table.length);
  const grids = run.measurements.filter((each) => Array.isArray(resultOf(each).grid));
  fill(byId("plots"), someOf(sweeps, sweep, MOST_PLOTS), someOf(grids, recallGrid, MOST_PLOTS));
}

function drawSamples(metric, name) {
  const results = run.measurements.map(resultOf);
  const all = results.flatMap((result) => numbers([valueOf(result, metric), result.samples?.[metric]].flat()));
  const marks = scale(largest(all) || 1);
  const at = (value) => ({ style: { left: percent(value / marks.at(-1)) }, title: figure(value) });
  const positioned = results.some((result) => numbers(result.by_position).length);
  const head = el(
    "div.sample.head.muted",
    el("span", "A dot is one request; the bar is the block's figure"),
    el("div.axis", marks.map((mark) => el("span", at(mark), mark))),
    el("span.value", name),
    el("span", positioned && "accepted by position"),
  );
  const row = (measurement) => {
    const result = resultOf(measurement);
    const [value] = numbers([valueOf(result, metric)]);
    const samples = numbers(result.samples?.[metric]);
    const dots = samples.map((sample, index) => {
      const dot = el("i.dot", at(sample));
      dot.style.top = percent(0.25 + (0.5 * (index + 0.5)) / samples.length); // so that equal samples all show
      return dot;
    });
    return el(
      "div.sample",
      el("div", cite(run.events[measurement.step].seq), " ", measurement.label, el("p.muted", measurement.experiment)),
      el("div.strip", marks.map((mark) => el("i.rule", at(mark))), dots, value !== undefined && el("i.mean", at(value))),
      el("b.value", value === undefined ? "–" : figure(value)),
      el("div.positions", numbers(result.by_position).map(position)),
    );
  };
  fill(byId("samples"), head, someOf(run.measurements, row, MOST_MEASUREMENTS));
}

// Round marks from zero to just past `most`.
function scale(most) {
  const power = 10 ** Math.floor(Math.log10(most / 5));
  const apart = power * [1, 2, 5, 10].find((factor) => factor * power * 5 >= most * 0.999);
  return Array.from({ length: Math.ceil(most / apart) + 1 }, (_, at) => +(at * apart).toPrecision(6));
}

function position(share, at) {
  const title = `Draft position ${at + 1}: ${Math.round(100 * share)}% accepted`;
  return el("span", { title }, el("i", { style: { height: percent(share) } }));
}

function sweep({ seq, hypothesis, verdict }) {
  const most = largest(verdict.table.map(([, value]) => value ?? 0)) || 1;
  const rows = verdict.table.map(([label, value]) =>
    el(
      "div.arm",
      el("span", label),
      el("div", el("i", { style: { width: percent((value ?? 0) / most) } })),
      el("b.value", value === null ? "–" : figure(value)),
    ),
  );
  const title = el("h3", verdict.culprit ? "Bisection" : "Sweep", ` for ${hypothesis} `, cite(seq));
  return el("div.panel.plot.sweep", title, el("p.muted", run.metrics[0]?.[1]), rows);
}

function recallGrid(measurement) {
  const cells = resultOf(measurement).grid;
  const distinct = (key, list = cells) => [...new Set(list.map((cell) => cell[key]))].sort((a, b) => a - b);
  const [lengths, turnCounts] = [distinct("tokens"), distinct("turns")];
  const rows = turnCounts.flatMap((turns) => {
    const own = cells.filter((cell) => cell.turns === turns);
    return distinct("depth", own).map((depth) => {
      const name = `${Math.round(100 * depth)}% in${turns > 1 ? `, ${turns} turns` : ""}`;
      const trials = (tokens) => own.filter((cell) => cell.depth === depth && cell.tokens === tokens);
      return el("tr", el("th", name), lengths.map((tokens) => recallCell(trials(tokens))));
    });
  });
  const head = el("tr", el("th", "tokens"), lengths.map((tokens) => el("th", tokens)));
  const title = el("h3", "Recall ", cite(run.events[measurement.step].seq));
  return el("div.panel.plot.recall", title, el("p.muted", measurement.label), el("table", head, rows));
}

function recallCell(trials) {
  if (!trials.length) return el("td");
  const recalled = trials.filter((trial) => trial.recalled).length;
  const tone = recalled === trials.length ? "all" : recalled ? "some" : "none";
  return el(`td.${tone}`, `${recalled}/${trials.length}`);
}
