// The list of steps and its search. Only the rows in view exist, so its length costs nothing.

const ROW_HEIGHT = 28;
let listed = [];
let haystacks = null;

function words(value) {
  if (typeof value !== "object" || value === null) return String(value);
  return Object.entries(value).map(([name, item]) => `${Array.isArray(value) ? "" : name} ${words(item)}`).join("\n");
}

function listSteps() {
  const query = byId("search").value.trim().toLowerCase();
  const everything = byId("everything").checked;
  if (query) {
    const said = (step) => run.lines[step].map(([verb, text]) => `${verb} ${text}`).join("\n");
    haystacks ??= run.events.map((event, step) => `#${event.seq} ${said(step)}\n${words(event)}`.toLowerCase());
  }
  const wanted = (step) => (query ? haystacks[step].includes(query) : everything || !run.quiet[step]);
  listed = [...run.events.keys()].filter(wanted);
  byId("rows").style.height = `${listed.length * ROW_HEIGHT}px`;
  fill(byId("found"), `${listed.length} of ${run.events.length} steps${query ? " match" : ""}`);
}

function drawRows(current) {
  const { scrollTop, clientHeight } = byId("steps");
  const first = Math.max(0, Math.floor(scrollTop / ROW_HEIGHT) - 4);
  const inView = listed.slice(first, first + Math.ceil(clientHeight / ROW_HEIGHT) + 8);
  const nearest = listed[lastUpTo(listed, current)];
  const rows = inView.map((step, at) => {
    const { seq, lane } = run.events[step];
    const [verb, text, style] = run.lines[step][0];
    return el(
      `div.row${step === current ? ".current" : step === nearest ? ".passed" : ""}`,
      { style: { top: `${(first + at) * ROW_HEIGHT}px` }, step },
      el("span.muted", `#${seq}`),
      el(toned("b", style), verb),
      el("span", lane !== "main" && `[${lane}] `, text.slice(0, 200)),
    );
  });
  fill(byId("rows"), rows);
}

function revealRow(step) {
  const list = byId("steps");
  const top = Math.max(0, lastUpTo(listed, step)) * ROW_HEIGHT;
  list.scrollTop = Math.min(top - ROW_HEIGHT, Math.max(list.scrollTop, top + 2 * ROW_HEIGHT - list.clientHeight));
}

const nextListed = (step) => listed[lastUpTo(listed, step) + 1] ?? step;
const previousListed = (step) => listed[lastUpTo(listed, step - 1)] ?? step;
