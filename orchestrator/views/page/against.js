// A server beside its reference: the divergence at each position of the fixed texts, and what differs.

const WAYS = { cold: "a cold prompt", cached: "behind the cache", written: "while decoding" };
const MATTERS = { yes: "yes", maybe: "maybe", sampling: "sampling", no: "speed or rounding" };
const DECADES = 4; // of the plot, which ends at 1 nat

function drawAgainst() {
  const withList = (name) => run.events.filter((event) => Array.isArray(event.result?.[name]) && event.result[name].length);
  const plots = withList("curves");
  const [listed] = run.events.filter((event) => event.call?.tool === "server_compare" && event.result?.reference);
  const rows = [...(plots[0]?.result.differences ?? []), ...(listed?.result.differences ?? [])];
  const shown = plots.length > 2 ? [plots[0], plots.at(-1), ...plots.slice(1, -1)] : plots;
  fill(byId("against"), someOf(shown, byPosition, 2), someOf(withList("by_layer"), byLayer, 2), listed && differencesTable(listed, rows));
}

function byPosition({ seq, result }) {
  const height = (value) => percent(Math.max(0.02, Math.min(1, 1 + Math.log10(value || 1e-9) / DECADES)));
  const row = (text) => {
    const own = result.curves.filter((curve) => curve.text === text);
    const positions = own.flatMap((curve) => curve.positions);
    const [first, last] = [Math.min(...positions), Math.max(...positions)];
    const width = 1 / (last - first + 1);
    const bars = ({ way, positions: at, values }) =>
      values.map((value, index) =>
        el(`i.${way in WAYS ? way : "cached"}`, {
          title: `token ${at[index]}, ${WAYS[way]}: ${value}`,
          style: { left: percent((at[index] - first) * width), width: percent(0.8 * width), height: height(value) },
        }),
      );
    const showing = own.filter((curve) => curve.way !== "cold" || result.where !== "behind the cache");
    const values = (showing.length ? showing : own).flatMap((curve) => curve.values);
    const mean = values.reduce((sum, value) => sum + value, 0) / values.length;
    return el(
      "div.positions-row",
      el("div", text, el("p.muted", `tokens ${first} to ${last}`)),
      el("div.bars", own.toReversed().map(bars), el("i.limit", { style: { bottom: height(result.line) } })),
      el("b.value", mean.toFixed(4)),
    );
  };
  return el(
    "div.panel.plot.divergence",
    el("h3", `Divergence by position: ${result.divergence} ${result.where}, ${result.like} `, cite(seq)),
    el("p.muted", `${result.workload}. The scale is logarithmic, from 0.0001 to 1 nat.`),
    result.passage && el("p", result.passage),
    el("p.legend", Object.entries(WAYS).map(([way, words]) => key(way, words)), key("limit", `a real loss, from a mean of ${result.line}`)),
    [...new Set(result.curves.map((curve) => curve.text))].map(row),
  );
}

function differencesTable({ seq, result }, rows) {
  const cell = (value) => el("td", value === null ? "none" : value === true ? "given" : typeof value === "string" ? value : JSON.stringify(value));
  const row = (each) => el("tr", el("td", each.what), cell(each.server), cell(each.reference), el("td", MATTERS[each.matters]));
  const head = el("tr", ["what", "this server", "the reference", "can it change the answers?"].map((title) => el("th", title)));
  return el(
    "div.panel.plot.differences",
    el("h3", `What differs from ${result.reference} `, cite(seq)),
    rows.length ? el("div.sideways", el("table", head, rows.map(row))) : el("p", "Nothing, of all that was compared."),
    Object.entries(result.not_compared ?? {}).map(([what, why]) => el("p.muted", `Not compared: ${what}, since ${why}.`)),
  );
}
