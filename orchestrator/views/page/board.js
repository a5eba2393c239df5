// The hypotheses as they stood at one step. Each has a list of standings, in the order of their steps.

let boardShown = null;

function showBoard(step) {
  const standings = run.board
    .map(([id, history]) => [id, history[lastUpTo(history, step, (standing) => standing[0])]])
    .filter(([, standing]) => standing);
  const key = standings.map(([, [since]]) => since).join();
  if (key === boardShown) return;
  boardShown = key;
  const groups = run.statuses.map((status) => {
    const members = standings.filter(([, standing]) => standing[1] === status);
    return members.length > 0 && el("div.group", el("p", badge(status), ` ${members.length}`), members.map(hypothesis));
  });
  fill(byId("board"), standings.length ? groups : el("p.muted", "None yet."));
}

function hypothesis([id, [since, status, claim, reason, evidence]]) {
  const decided = el("a", { href: `#step-${run.events[since].seq}`, title: "Go to where this was decided" }, id);
  const why = el("p.muted", reason, " ", evidence.map((seq) => [cite(seq), " "]));
  return el(`div.hypothesis.is-${status}`, decided, el("p", claim), why);
}
