// The list of steps and its search. Only the rows in view exist, so its length costs nothing.

const ROW_HEIGHT = 28;
let listed = [];

function listSteps() {
  const [sought, everything] = [query(), byId("everything").checked];
  const wanted = (step) => (sought ? textOf(step).lower.includes(sought) : everything || !run.quiet[step]);
  listed = [...run.events.keys()].filter(wanted);
  fill(byId("rows")).style.height = `${listed.length * ROW_HEIGHT}px`;
  const verb = !sought ? "" : listed.length === 1 ? " matches" : " match";
  fill(byId("found"), `${listed.length} of ${counted(run.events.length, "step")}${verb}`);
}

// The same few rows are filled again, which is quicker than making new ones.
function drawRows(current) {
  const [{ scrollTop, clientHeight }, rows] = [byId("steps"), byId("rows")];
  const first = Math.max(0, Math.floor(scrollTop / ROW_HEIGHT) - 2);
  const inView = listed.slice(first, first + Math.ceil(clientHeight / ROW_HEIGHT) + 4);
  while (rows.childElementCount > inView.length) rows.lastChild.remove();
  while (rows.childElementCount < inView.length) rows.append(el("div", el("span.muted"), el("b"), el("span")));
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
  const said = (lane === "main" ? "" : `[${lane}] `) + text.slice(0, 120);
  const showsMatch = `#${seq}\n${verb}\n${said.slice(0, SNIPPET_LEAD + query().length)}`.toLowerCase().includes(query());
  [`#${seq}`, verb, showsMatch ? said : snippet(step)].forEach((cell, at) => fill(row.children[at], cell));
  markMatches(row);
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
