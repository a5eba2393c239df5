// One step in full: its words, and every field that was recorded.

const ENVELOPE = new Set(["type", "seq", "time", "lane"]);
const TONES = { "bold green": "good", green: "good", yellow: "warn", red: "bad", magenta: "odd", dim: "muted" };
const MOST_FIELDS = 60;

const toned = (selector, style) => (style in TONES ? `${selector}.${TONES[style]}` : selector);
const isNested = (value) => typeof value === "object" && value !== null && Object.keys(value).length > 0;

function showDetail(step, inFull) {
  const event = run.events[step];
  fill(byId("step-title"), `#${event.seq} ${spaced(event.type)}`, el("span.muted", ` · ${timeOf(step)} · ${event.lane}`));
  const told = run.lines[step].map(([verb, text, style]) => el("p.told", el(toned("b", style), verb), " ", text));
  const change = typeof event.change === "string" && el("a", { href: `#change-${event.change}` }, "The whole change");
  const recorded = Object.entries(event).filter(([name]) => !ENVELOPE.has(name));
  fill(byId("detail"), told, change && el("p", change), inFull && fields(recorded, 0));
  markMatches(byId("step-title"));
  const [first] = markMatches(byId("detail"));
  if (first) revealMark(first, byId("detail"));
}

function fields(entries, depth) {
  const most = Math.max(MOST_FIELDS, entries.findIndex(holdsMatch) + 1);
  return el("div.fields", someOf(entries, ([name, value]) => field(name, value, depth), most));
}

function field(name, value, depth) {
  const row = (...content) => el("div.field", el("span.muted", name), el("span", content));
  if (typeof value === "string" && (value.includes("\n") || value.length > 200)) {
    return codeBlock(name, name === "diff" ? "diff" : "text", value);
  }
  if (!isNested(value)) return row(typeof value === "string" ? value : JSON.stringify(value));
  if (Array.isArray(value) && value.every((item) => typeof item === "number")) {
    return row(name === "evidence" ? value.map((seq) => [cite(seq), " "]) : value.join(", "));
  }
  // Deep parts are drawn when opened, which keeps scrubbing quick.
  const open = (depth < 2 && !(Array.isArray(value) && value.length > 4)) || holdsMatch(value);
  const hint = [value.id, value.tool, value.label].find((word) => word && typeof word === "string");
  const group = el("details", { open }, el("summary.muted", name, hint && ` ${hint}`));
  const draw = () => group.childElementCount === 1 && group.append(fields(Object.entries(value), depth + 1));
  if (open) draw();
  else group.ontoggle = draw;
  return group;
}
