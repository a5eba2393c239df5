// The error of each module against the model's own code, layer by layer.

const LAYER_DECADES = 7; // of the plot, which ends at an error as large as the hidden state

function byLayer({ seq, result }) {
  const height = (value) => percent(Math.max(0.02, Math.min(1, 1 + Math.log10(value || 1e-9) / LAYER_DECADES)));
  const last = largest(result.by_layer.flatMap((each) => each.layers));
  const width = 1 / (last + 1);
  const row = ({ module, line, layers, values }) => {
    const bar = (value, index) =>
      el(value >= line ? "i.off" : "i.cached", {
        title: `layer ${layers[index]}: ${value}`,
        style: { left: percent(layers[index] * width), width: percent(0.8 * width), height: height(value) },
      });
    return el(
      "div.positions-row",
      el("div", module, el("p.muted", `layers ${layers[0]} to ${layers.at(-1)}`)),
      el("div.bars", values.map(bar), el("i.limit", { style: { bottom: height(line) } })),
      el("b.value", largest(values).toExponential(0)),
    );
  };
  return el(
    "div.panel.plot.divergence.layers",
    el("h3", "Error by layer ", cite(seq)),
    el("p", result.summary),
    el("p.muted", "Each module was given the server's own input. The scale is logarithmic, from 1e-7 to all of the hidden state, and the figure is the largest."),
    el("p.legend", key("cached", "agrees"), key("off", "is off"), key("limit", "rounding stays under this")),
    result.by_layer.map(row),
  );
}
