// Each measurement's samples on one scale, with the lines that a figure is held against.

const MOST_MEASUREMENTS = 40;
const AS_SHARE = new Intl.NumberFormat("en", { style: "percent", roundingMode: "halfEven" }); // as the text rounds

const numbers = (list) => (Array.isArray(list) ? list.filter(Number.isFinite) : []);
const resultOf = (measurement) => run.events[measurement.step].result;
const seqOf = (measurement) => run.events[measurement.step].seq;
const key = (sample, ...words) => el("span.key", el(`i.${sample}`), words);

// A scale from zero. `lines` are the threshold and the reference, where there are any.
function ruler(most, { share, unit }, lines = []) {
  const marks = share ? [0, 0.25, 0.5, 0.75, 1] : roundMarks(largest([most, ...lines.map((line) => line.value)]) || 1);
  const along = (value) => percent(Math.min(1, value / marks.at(-1)));
  const at = (value) => ({ style: { left: along(value) } });
  return {
    along,
    at,
    axis: () => el("div.axis", marks.map((mark) => el("span", at(mark), share ? `${100 * mark}%` : `${mark}${unit}`))),
    rules: () => marks.map((mark) => el("i.rule", at(mark))),
    lines: () => lines.map((line) => el(`i.${line.kind}`, at(line.value))),
    keys: () => lines.map((line) => key(line.kind, line.words)),
  };
}

// Round marks from zero to just past `most`.
function roundMarks(most) {
  const steps = innerWidth < 640 ? 3 : 5;
  const power = 10 ** Math.floor(Math.log10(most / steps));
  const apart = power * [1, 2, 2.5, 5, 10].find((factor) => factor * power * steps >= most * 0.999);
  return Array.from({ length: Math.ceil(most / apart - 0.001) + 1 }, (_, at) => +(at * apart).toPrecision(6));
}

function drawMeasurements() {
  const buttons = run.metrics.map((metric) => {
    const button = el("button", { type: "button" }, metric.name);
    button.onclick = () => {
      for (const each of buttons) each.ariaPressed = each === button;
      drawSamples(metric);
    };
    return button;
  });
  if (buttons.length) fill(byId("metrics"), buttons).firstChild.click();
  else fill(byId("samples"), el("p.empty", "Nothing was measured."));
}

function drawSamples(metric) {
  const measurements = run.measurements.filter((each) => Object.hasOwn(each.figures, metric.id));
  // A share's samples are all 0 or 1, which says no more than the share does.
  const samplesOf = (each) => (metric.share || !metric.plotted ? [] : numbers(resultOf(each).samples?.[metric.id]));
  const all = measurements.flatMap((each) => [each.figures[metric.id][0], ...samplesOf(each)]);
  const scale = ruler(largest(all), metric, run.scales.findLast((each) => each.metric === metric.id)?.lines);
  const positionsOf = (each) => (metric.id === "accept_length" ? numbers(resultOf(each).by_position) : []);
  const row = (measurement) => {
    const [value, shown] = measurement.figures[metric.id];
    const dots = samplesOf(measurement).map((sample, index, samples) => {
      const dot = el("i.dot", { ...scale.at(sample), title: sample.toPrecision(3) });
      dot.style.top = percent(0.25 + (0.5 * (index + 0.5)) / samples.length); // so that equal samples all show
      return dot;
    });
    const positions = positionsOf(measurement);
    return el(
      "div.sample",
      el("div", cite(seqOf(measurement)), " ", measurement.label, el("p.muted", measurement.experiment)),
      el("div.strip", metric.plotted && [scale.rules(), scale.lines(), dots, el("i.mean", scale.at(value))]),
      el("b.value", shown),
      positions.length > 0 && el("div.positions", el("p.muted", "accepted, by draft position:"), positions.map(position)),
    );
  };
  const hasDots = measurements.some((each) => samplesOf(each).length);
  const legend = el("p.legend", key("mean", "the measurement's figure"), hasDots && key("dot", "one request"), scale.keys());
  const head = el("div.sample.head.muted", el("span", metric.name), metric.plotted && scale.axis());
  fill(byId("samples"), metric.plotted && legend, head, someOf(measurements, row, MOST_MEASUREMENTS));
}

function position(share, at) {
  const bar = el("i", { style: { width: percent(share) } });
  return el("span", bar, el("small", `${at + 1}: `), AS_SHARE.format(share));
}
