// One step in full: its words, and every field that was recorded.

const ENVELOPE = new Set(["type", "seq", "time", "lane"]);
const TONES = { "bold green": "good", green: "good", yellow: "warn", red: "bad", magenta: "odd", dim: "muted" };
const MOST_FIELDS = 60;

const toned = (selector, style) => (style in TONES ? `${selector}.${TONES[style]}` : selector);
const isNested = (value) => typeof value === "object" && value !== null && Object.keys(value).length > 0;
const areNumbers = (value) => Array.isArray(value) && value.every((item) => typeof item === "number");

function showDetail(step, inFull) {
  if (cited.step !== step) cited = { step: -1, paths: [] };
  const event = run.events[step];
  fill(byId("step-title"), `#${event.seq} ${spaced(event.type)}`, el("span.muted", ` · ${timeOf(step)} · ${event.lane}`));
  const told = run.lines[step].map(([verb, text, style]) => el("p.told", el(toned("b", style), verb), " ", text));
  const change = typeof event.change === "string" && el("a", { href: `#change-${event.change}` }, "The whole change");
  const recorded = Object.entries(event).filter(([name]) => !ENVELOPE.has(name));
  fill(byId("detail"), told, change && el("p", change), inFull && fields(recorded, 0, ""));
  markMatches(byId("step-title"));
  const [match] = markMatches(byId("detail"));
  const first = byId("detail").querySelector(".deciding") ?? match;
  if (first) revealMark(first, byId("detail"));
}

function fields(entries, depth, path) {
  const lastDeciding = entries.findLastIndex(([name]) => holdsDeciding(`${path}/${name}`));
  const most = Math.max(MOST_FIELDS, entries.findIndex(holdsMatch) + 1, lastDeciding + 1);
  return el("div.fields", someOf(entries, ([name, value]) => field(name, value, depth, `${path}/${name}`), most));
}

function field(name, value, depth, path) {
  const row = (...content) => el("div.field", el("span.muted", name), el(isDeciding(path) ? "mark.deciding" : "span", content));
  if (typeof value === "string" && (value.includes("\n") || value.length > 200)) {
    return codeBlock(name, name === "diff" ? "diff" : "text", value);
  }
  if (!isNested(value)) return row(typeof value === "string" ? value : JSON.stringify(value));
  if (areNumbers(value)) {
    return row(name === "evidence" ? value.map((seq) => [cite(seq), " "]) : value.join(", "));
  }
  // Deep parts are drawn when opened, which keeps scrubbing quick.
  const open = (depth < 2 && !(Array.isArray(value) && value.length > 4)) || holdsMatch(value) || holdsDeciding(path);
  const hint = [value.id, value.tool, value.label].find((word) => word && typeof word === "string");
  const group = el("details", { open }, el("summary.muted", name, hint && ` ${hint}`));
  const draw = () => group.childElementCount === 1 && group.append(fields(Object.entries(value), depth + 1, path));
  if (open) draw();
  else group.ontoggle = draw;
  return group;
}
