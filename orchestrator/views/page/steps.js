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

// The same few rows are filled again, which is quicker than making new ones.
function drawRows(current) {
  const [{ scrollTop, clientHeight }, rows] = [byId("steps"), byId("rows")];
  const first = Math.max(0, Math.floor(scrollTop / ROW_HEIGHT) - 2);
  const inView = listed.slice(first, first + Math.ceil(clientHeight / ROW_HEIGHT) + 4);
  while (rows.childElementCount > inView.length) rows.lastChild.remove();
  while (rows.childElementCount < inView.length) rows.append(el("div", el("span.muted", " "), el("b", " "), el("span", " ")));
  const nearest = listed[lastUpTo(listed, current)];
  inView.forEach((step, at) => {
    const row = rows.children[at];
    row.className = step === current ? "row current" : step === nearest ? "row passed" : "row";
    row.style.top = `${(first + at) * ROW_HEIGHT}px`;
    if (row.step !== step) fillRow(row, step);
  });
}

function fillRow(row, step) {
  const { seq, lane } = run.events[step];
  const [verb, text, style] = run.lines[step][0];
  const cells = [`#${seq}`, verb, (lane === "main" ? "" : `[${lane}] `) + text.slice(0, 120)];
  cells.forEach((cell, at) => (row.children[at].firstChild.data = printable(cell)));
  row.children[1].className = TONES[style] ?? "";
  row.step = step;
}

function revealRow(step) {
  const list = byId("steps");
  const top = Math.max(0, lastUpTo(listed, step)) * ROW_HEIGHT;
  list.scrollTop = Math.min(top - ROW_HEIGHT, Math.max(list.scrollTop, top + 2 * ROW_HEIGHT - list.clientHeight));
}

const nextListed = (step) => listed[lastUpTo(listed, step) + 1] ?? step;
const previousListed = (step) => listed[lastUpTo(listed, step - 1)] ?? step;
